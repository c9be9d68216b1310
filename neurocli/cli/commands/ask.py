"""Asks the companion, and shows its turn: as records, as plain text, or as Markdown."""

import contextlib
import os
import re
import threading
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from neurocli import config
from neurocli.agent import conversation as conversations
from neurocli.agent.companion import companion_for, model_for
from neurocli.agent.context import meaning, state_summary
from neurocli.agent.gestures import until_clench
from neurocli.agent.providers import stand_in
from neurocli.agent.scope import Scope
from neurocli.cli import options as opt
from neurocli.cli.keyboard import person_at_terminal, single_keys
from neurocli.cli.output import Output, write_text
from neurocli.cli.piped import piped_text
from neurocli.cli.tree import PlainCommand
from neurocli.errors import NeuroError, UsageError
from neurocli.records.notices import tell
from neurocli.records.practice import Text
from neurocli.records.types import Record
from neurocli.views.reply import PlainReply, harmless, preview_text

if TYPE_CHECKING:
    from neurocli.views.markdown import MarkdownReply
    from neurocli.views.protocols import RunDrawing

_LOADING_DELAY = 0.1
app = opt.new_app()
_ABOUT_PIPED = "What do you make of this?"
_RECORDS = re.compile(r'[\s\[]*\{\s*"')


class ReplyScreen:
    def __init__(self, records: Output | None, is_drawn: bool) -> None:
        self._records, self._is_drawn = records, is_drawn
        self._view: PlainReply | MarkdownReply = PlainReply(write_text)
        self._loading: threading.Timer | None = None
        self._run: RunDrawing | None = None
        self._during_run = contextlib.ExitStack()

    def show(self, record: Record) -> None:
        self._end_run()
        if self._records:
            self._records.emit(record)
        elif self._is_drawn and record["type"] == "context":
            # Rich loads while the model thinks, so that the request does not wait for it.
            self._loading = threading.Timer(_LOADING_DELAY, self._draw, [record])
            self._loading.start()
        else:
            self._loaded().show(record)

    def show_run(self, record: Record) -> None:
        """A protocol that a tool guides. It is drawn on stderr, which is a terminal if anyone could agree."""
        if self._records and record["type"] != "progress":
            self._records.emit(record)
        if self._records and os.isatty(1):
            return
        if record["type"] == "protocol":
            from rich.console import Console

            from neurocli.views.protocols import RunDrawing

            self._end_run()
            self._run = RunDrawing(Console(stderr=True, highlight=False, markup=False, emoji=False), False)
            self._during_run.enter_context(single_keys(2))  # an echoed key would displace the panel
            self._during_run.callback(self._run.close)
        if self._run:
            self._run.show(record)

    def _end_run(self) -> None:
        self._during_run.close()
        self._run = None

    def close(self) -> None:
        self._end_run()
        self._loaded().finish()

    def _draw(self, context: Record) -> None:
        from neurocli.views.markdown import MarkdownReply
        from neurocli.views.terminal import Terminal

        self._view = MarkdownReply(Terminal().console)
        self._view.show(context)

    def _loaded(self) -> "PlainReply | MarkdownReply":
        if self._loading:
            self._loading.join()
        return self._view


@app.command(cls=PlainCommand)
def ask(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="PROMPT", help="Your question; - reads it from stdin.")
    ] = None,
    model: opt.Model = None,
    base_url: opt.BaseUrl = None,
    share: opt.Share = None,
    go_on: opt.Continue = False,
    resume: opt.Resume = None,
    show_context: Annotated[
        bool, typer.Option("--show-context", help="Print what would be sent, and call no model.")
    ] = False,
    download: Annotated[
        bool,
        typer.Option("--download", help="Fetch the model that reads prompts by meaning (480 MB), and end."),
    ] = False,
    session: opt.Session = None,
    subject: opt.Subject = None,
    json: Annotated[bool, typer.Option("--json", help="Write records instead of text.")] = False,
    text: Annotated[bool, typer.Option("--text", help="Write plain text even to a terminal.")] = False,
) -> None:
    """Ask a language model that is told how you are doing. Piped input is sent with the question.

    Piped input may be up to 32 MiB, and is summarised to fit. With -, JSON records on stdin still count as
    piped input, not as the prompt. With no model, it prints a summary of your state and exits 1.

    After a rate limit, an overloaded server or a lost connection, it tries twice more, unless text has been
    shown.

    Examples:
      neuro ask "why can't I focus?"
      neuro compare last~1 last | neuro ask "did the walk help?"
      neuro ask --show-context "how did I sleep?"
    """
    if download:
        tell(f"neuro: the sentence model is in {meaning.download()}")
        return
    output, whose = Output(json, text), config.subject(subject)
    prompt, piped = _prompt_and_piped(" ".join(words or ()))
    screen = ReplyScreen(output if json else None, is_drawn=os.isatty(1) and not (json or text))
    scope = Scope(config.session_name(session), whose)
    scope = replace(scope, person=person_at_terminal(screen.show_run, scope))
    conversation = conversations.resume(whose, resume) if go_on or resume else conversations.begin(whose)
    try:
        chosen = model_for(conversation, model, base_url)
    except NeuroError as error:
        if error.code != "no-model":
            raise
        if not show_context:
            _show_state(state_summary(scope), output if json else None)
            raise
        chosen = stand_in()
    companion = companion_for(chosen, conversation, scope, share, asks=not show_context)
    if show_context:
        preview = companion.preview(prompt, piped)
        for note in preview["notes"]:
            tell(f"neuro: {note}")
        output.emit(preview) if json else write_text(preview_text(preview))
        return
    with contextlib.closing(screen), contextlib.closing(companion.answer(prompt, piped)) as records:
        for record in until_clench(records, companion.scope):
            screen.show(record)


def _prompt_and_piped(prompt: str) -> tuple[str, str | None]:
    piped = piped_text()
    if prompt == "-" and _RECORDS.match(piped or ""):  # these need consent, which a prompt does not
        prompt = ""
    elif prompt == "-":
        prompt, piped = piped or "", None
    if not (prompt.strip() or piped):
        raise UsageError(
            "usage", "there is no question", 'Ask one, like: neuro ask "how am I doing?" Or talk: neuro chat'
        )
    return prompt.encode(errors="replace").decode().strip() or _ABOUT_PIPED, piped


def _show_state(summary: str, output: Output | None) -> None:
    output.emit(Text(type="state_summary", text=summary)) if output else write_text(f"{harmless(summary)}\n")
