"""What a chat prints above its footer."""

import time
from collections.abc import Callable, Iterable

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from neurocli.agent.conversation import Conversation
from neurocli.errors import NeuroError
from neurocli.records.types import Record
from neurocli.views.chat_footer import Reading
from neurocli.views.markdown import SafeMarkdown, finished_blocks
from neurocli.views.metrics import bar_rows
from neurocli.views.reply import aside, harmless
from neurocli.views.text import date, fact_table, plain

_TURNS_SHOWN = 3
_GET_A_MODEL = "Store a provider's key with /key, or name a model with /model."


def prompt(line: str) -> Text:
    return Text(f"› {harmless(line)}", "bold")


def note(text: str) -> RenderableType:
    grid = Table.grid(padding=(0, 1))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for line in text.split("\n"):
        grid.add_row(Text("·", "dim"), plain(line, "dim"))
    return grid


def detail(text: str) -> Text:
    return Text(harmless(text), overflow="fold")


def question(text: str, hint: str) -> Text:
    return Text.assemble(plain(f"{text} [y/N]", "bold yellow"), (f"\n{hint}" if hint else "", "dim"))


def failure(error: NeuroError) -> RenderableType:
    if error.code == "cancelled":
        return note(error.message)
    hint = error.hint.replace("neuro key add", "/key").replace("--model", "/model")
    if "--continue" in hint:
        hint = "The conversation is kept: ask again, or try another /model."
    hint = _GET_A_MODEL if error.code == "no-model" else hint
    return Group(plain(f"! {error.message}", "red"), *(plain(line) for line in hint.splitlines()))


def given(snapshot: str, is_shared: bool) -> RenderableType:
    """What the model was told of the signal."""
    why = "the signal is off" if is_shared else "not shared"
    return plain(snapshot, "cyan") if snapshot else Text(f"[no snapshot sent: {why}]", "dim")


def snapshot(reading: Reading) -> RenderableType:
    if not reading.is_on:
        return note("the signal is off; to switch it on: /exg on")
    parts: list[RenderableType] = [plain(f"{time.strftime('%H:%M:%S')} {reading.sense.line}", "cyan")]
    parts += [note(reading.sense.note)] if reading.sense.note else []
    return Group(*parts, *([fact_table(list(bar_rows(reading.metrics, 16)))] if reading.metrics else []))


def opening(conversation: Conversation, has_model: bool) -> RenderableType:
    turns = [turn for turn in conversation.turns if not turn.replaces]
    parts: list[RenderableType] = [Text("neuro chat · /help · Ctrl-T: snapshot · Ctrl-D: leave", "dim")]
    if turns:
        parts += [note(f"going on with {conversation.id}, {len(turns)} turn(s) so far"), ""]
    for turn in turns[-_TURNS_SHOWN:]:
        parts += [prompt(turn.prompt), given(turn.snapshot, turn.private), SafeMarkdown(turn.answer), ""]
    if not has_model:
        parts.append(Text(f"There is no model yet. {_GET_A_MODEL}", "yellow"))
    return Group(*parts)


def pairs(rows: Iterable[tuple[str, str]]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", overflow="fold")
    table.add_column(overflow="fold")
    for name, text in rows:
        table.add_row(plain(name), plain(text))
    return table


def conversation_table(records: list[Record]) -> RenderableType:
    table = Table(box=None, pad_edge=False, header_style="dim", expand=True)
    for title in ("id", "last turn", "turns"):
        table.add_column(title, no_wrap=True)
    table.add_column("began with", no_wrap=True, ratio=1)
    for record in records:
        cells = (record["id"], date(record["time"])[:16], record["turns"], " ".join(record["title"].split()))
        table.add_row(*map(plain, cells))
    return table if records else Text("There are no conversations yet. Begin one with: neuro chat")


class ChatReply:
    """Finished blocks of Markdown are said for good; the last stays `pending`."""

    def __init__(self, say: Callable[[RenderableType], None]) -> None:
        self._say = say
        self._text = ""

    @property
    def pending(self) -> RenderableType:
        return SafeMarkdown(self._text) if self._text.strip() else Text("… (Ctrl-C cancels)", "dim")

    def show(self, record: Record) -> None:
        if record["type"] == "text":
            done, self._text = finished_blocks(self._text + record["text"])
            if done.strip():
                self._say(Group(SafeMarkdown(done), ""))
            return
        self.finish()
        if record["type"] == "context":
            self._say(given(record["snapshot"], record["shared"]))
        if told := aside(record):
            self._say(note(told))

    def finish(self) -> None:
        if self._text.strip():
            self._say(SafeMarkdown(self._text))
        self._text = ""
