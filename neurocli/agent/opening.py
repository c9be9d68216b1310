"""Puts a companion together from what was asked for and what is stored."""

from dataclasses import replace

from neurocli.agent import consent
from neurocli.agent.companion import Companion
from neurocli.agent.conversation import Conversation
from neurocli.agent.messages import Model
from neurocli.agent.providers import choose_model
from neurocli.agent.scope import Scope


def model_for(conversation: Conversation, flag: str | None, base_url: str | None) -> Model:
    last = conversation.turns[-1] if conversation.turns else None
    return choose_model(flag, base_url, (last.model, last.base_url) if last else None)


def companion_for(
    model: Model, conversation: Conversation, scope: Scope, share: bool | None, asks: bool = True
) -> Companion:
    """`scope.may_share` is settled here, by asking `scope.person` if that has never been done."""
    if asks:
        model.check_key()  # before a question whose answer could not be used
    granted = consent.may_share(model, scope.subject, share, scope.person if asks else None)
    return Companion(model, conversation, replace(scope, may_share=granted))
