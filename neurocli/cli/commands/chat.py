import os
from typing import Annotated

import typer

from neurocli import config
from neurocli.agent import conversation as conversations
from neurocli.agent.companion import model_for
from neurocli.agent.messages import Model
from neurocli.agent.scope import Scope
from neurocli.cli import options as opt
from neurocli.cli.output import Output
from neurocli.errors import NeuroError, UsageError
from neurocli.records.notices import tell
from neurocli.records.practice import Conversation
from neurocli.records.types import Record

app = opt.new_app()


@app.command()
def chat(
    model: opt.Model = None,
    base_url: opt.BaseUrl = None,
    share: opt.Share = None,
    go_on: opt.Continue = False,
    resume: opt.Resume = None,
    lists: Annotated[bool, typer.Option("--list", help="List the saved conversations.")] = False,
    session: opt.Session = None,
    subject: opt.Subject = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Talk with the companion, above a live footer of your scores. Type /help in it for its commands.

    It needs a terminal, and never speaks first. --resume takes any part of an id that fits only one
    conversation. A ? in the footer marks a value from poor signal.

    Examples:
      neuro chat
      neuro chat --continue
      neuro chat --list
    """
    whose = config.subject(subject)
    if lists:
        from neurocli.views.chat import conversation_table

        Output(json, text).emit_table(_saved(whose), conversation_table)
        return
    if json or not (os.isatty(0) and os.isatty(1)):
        raise UsageError(
            "no-terminal",
            "chat is for a person at a terminal, and neither reads a pipe nor writes to one",
            'In a pipe or a script, use: neuro ask "QUESTION" (with --continue to keep the thread)',
        )
    from neurocli.cli.chat import hold
    from neurocli.cli.chat.screen import Feed
    from neurocli.cli.chat.talk import Flags, Talk

    conversation = conversations.resume(whose, resume) if go_on or resume else conversations.begin(whose)
    feed = Feed(Scope(config.session_name(session), whose))
    talk = Talk(
        conversation, feed, Flags(model, base_url, share), _model_if_any(conversation, model, base_url)
    )
    hold(talk)
    if talk.conversation.turns:
        tell(
            f"To go on: neuro chat --resume {talk.conversation.id}{f' --subject {whose}' if subject else ''}"
        )


def _model_if_any(
    conversation: conversations.Conversation, flag: str | None, url: str | None
) -> Model | None:
    """A model that is missing, or lacks its key, can be seen to from within the chat."""
    try:
        return model_for(conversation, flag, url)
    except UsageError:
        raise
    except NeuroError as error:
        if error.code != "no-model":
            tell(f"neuro: {error.message}")
        return None


def _saved(subject: str | None) -> list[Record]:
    found: list[Record] = []
    for conversation in map(conversations.load, conversations.saved_paths(subject)):
        if turns := [turn for turn in conversation.turns if not turn.replaces]:
            found.append(
                Conversation(
                    type="conversation",
                    id=conversation.id,
                    time=turns[-1].time,
                    turns=len(turns),
                    model=turns[-1].model,
                    title=turns[0].prompt[:200],
                )
            )
    return found
