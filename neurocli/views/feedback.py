"""The timer's countdown, the tone's meter, and what became of a notification."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.text import Text

from neurocli.records.durations import format_duration
from neurocli.records.types import Record
from neurocli.views.text import bar, number, plain

_BLOCK_STYLES = {"work": "green", "break": "cyan", "stopped": "yellow"}


@contextmanager
def live_line(console: Console) -> Iterator[Callable[[Text], None]]:
    """A last line that is redrawn in place, below whatever else is printed."""
    if not console.is_terminal:
        yield lambda line: None
        return
    from rich.live import Live

    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        yield lambda line: live.update(line, refresh=True)


def countdown(text: str, elapsed: float, seconds: float, width: int) -> Text:
    minutes, rest = divmod(math.ceil(seconds - elapsed), 60)
    style, left = _BLOCK_STYLES[text], f"  {minutes}:{rest:02d} left"
    filled = bar(elapsed / seconds, max(5, min(50, width - 22)), style)
    return Text.assemble((f"{text:<7}", f"bold {style}"), filled, left)


def timer_line(record: Record) -> Text:
    details = ""
    if "duration" in record:
        details = f" for {format_duration(record['duration'])}, round {record['round']} of {record['rounds']}"
        details += " (labelled)" if record["labelled"] else " (no session, so no label)"
    elif "worked" in record:
        details = f" after {format_duration(record['worked'])} of work"
    style = _BLOCK_STYLES.get(record["text"], "")
    return Text.assemble(plain(record["text"], f"bold {style}"), plain(details, "dim"))


def tone_line(record: Record) -> Text:
    name = plain(f"♪ {record['field']} {number(record['value']):<8} ")
    if record["level"] is None:
        return Text.assemble(name, bar(0, 24, "dim"), plain(f"  silent: {record['silent']}", "yellow"))
    return Text.assemble(name, bar(record["level"], 24, "green"), (f"  {record['hz']:.0f} Hz", "dim"))


def notification_line(record: Record) -> Text:
    if "reason" in record:
        return plain(f"Not shown on a desktop: {record['reason']}", "dim")
    return Text.assemble(("✓ ", "green"), plain(record["title"], "bold"), plain(f"  {record['body']}", "dim"))
