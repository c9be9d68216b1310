"""How the person is doing, as far as that can be said without a model."""

from neurocli import config
from neurocli.agent.context import lookups
from neurocli.agent.scope import Scope
from neurocli.agent.sensing import sense
from neurocli.errors import printable


def state_summary(scope: Scope) -> str:
    """For the user's own eyes, so it needs no consent."""
    from neurocli.agent.context.past import Past

    now, past = sense(scope), Past(config.subject(scope.subject))
    wanted = {"Latest sessions": past.session, "Latest labels": past.recent_labels}
    found, notes = lookups.run_all({name: (look, lookups.ASKED_FOR_SECONDS) for name, look in wanted.items()})
    lines = [now.line, *filter(None, [now.note]), *notes]
    for name, text in found.items():
        lines += ["", name, *(f"  {line}" for line in text.split("\n"))] if text else []
    return "\n".join(map(printable, lines))
