"""What guides a person: a timer's countdown, a tone's meter, a notification, and a calibration."""

import contextlib
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console, RenderableType
from rich.text import Text

from neurocli.records.durations import format_duration
from neurocli.records.notices import tell
from neurocli.records.types import Record
from neurocli.views.progress import progress_bar
from neurocli.views.text import bar, date, fact_table, number, plain

_BLOCK_STYLES = {"work": "green", "break": "cyan", "stopped": "yellow"}
_INSTRUCTIONS = {
    "open": "1 of 2: keep your eyes open for {}. Sit still, jaw loose, and look here.",
    "closed": "2 of 2: close your eyes now, for {}. Open them when the bell rings.",
}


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


# Guiding a person through a calibration, and showing what came of it.


@contextlib.contextmanager
def spoken_block(eyes: str, seconds: float) -> Iterator[Callable[[float], None]]:
    tell(_INSTRUCTIONS[eyes].format(format_duration(seconds)))
    try:
        with progress_bar(f"eyes {eyes}") as update:
            yield lambda done: update(done, seconds, f"{seconds - done:.0f} s left")
    finally:
        if eyes == "closed":  # also after a failure, which closed eyes would not see
            with contextlib.suppress(OSError):
                print("\aYou may open your eyes.", file=sys.stderr, flush=True)


@contextlib.contextmanager
def file_block(eyes: str) -> Iterator[Callable[[float], None]]:
    with progress_bar(f"measuring eyes {eyes}") as update:
        yield lambda done: update(done, None, f"{done:.0f} s read")


def baseline_summary(stored: Record) -> RenderableType:
    names, peak = stored.get("montage", []), stored.get("alpha_peak")
    verdict = plain("clear", "green") if stored.get("trusted") else plain("too weak to trust", "yellow")
    verdict.append(plain(f": {number(stored.get('alpha_ratio'))} × with eyes closed", "default"))
    clean = stored.get("clean_seconds", {})
    rows: list[tuple[str, Any]] = [
        ("baseline", plain(f"of {date(stored['created'])}", "bold")),
        ("subject", stored["subject"]),
        ("source", f"{stored.get('source')}{' (simulated)' if stored.get('simulated') else ''}"),
        ("channels", " ".join(names[:8]) + (f" … ({len(names)})" if len(names) > 8 else "")),
        ("alpha response", verdict),
        ("alpha peak", f"{peak} Hz" if peak else "none found"),
        ("clean signal", ", ".join(f"{number(seconds)} s {eyes}" for eyes, seconds in clean.items())),
    ]
    if stored.get("outdated"):
        rows.append(("not applied", plain("the formulas have changed since; run neuro calibrate", "yellow")))
    return fact_table(rows)


def reset_summary(reset: Record) -> RenderableType:
    whose = f" of {reset['subject']}" if reset["subject"] else ""
    return plain(f"Removed {reset['removed']} baseline(s){whose}.")
