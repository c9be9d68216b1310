"""A night as a hypnogram with its figures, and a line for each epoch of the causal estimate."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from rich.console import Group, RenderableType
from rich.text import Text

from neurocli.records.types import Record, is_dated
from neurocli.views.text import bar, clock, date, fact_table, plain

STAGE_STYLES = {"W": "yellow", "REM": "magenta", "N1": "cyan", "N2": "bright_blue", "N3": "blue"}
_LABEL_WIDTH = 5
_WIDEST_EPOCH = 6
_TICK_COLUMNS = 7
_TICK_MINUTES = (1, 2, 5, 10, 15, 30, 60, 120, 240, 480)


def sleep_epoch_line(epoch: Record) -> Text:
    if (stage := epoch["stage"]) is None:
        return plain(f"?    not staged: {epoch.get('reason')}", "dim")
    style = STAGE_STYLES[stage]
    return Text.assemble(
        (f"{stage:<5}", f"bold {style}"),
        bar(epoch["confidence"], 10, style),
        plain(f" {epoch['confidence']:.2f}  {epoch.get('derivation') or ''}", "dim"),
    )


def sleep_pages(records: Sequence[Record], width: int) -> RenderableType:
    parts: list[RenderableType] = []
    epochs: list[Record] = []
    for record in records:
        if record["type"] == "sleep":
            parts += [*([Text()] if parts else []), _title(record), Text()]
            parts += [*hypnogram(epochs, width), Text(), sleep_summary(record)]
            epochs = []
        else:
            epochs.append(record)
    return Group(*parts)


def _title(night: Record) -> Text:
    began = f"  from {date(night['t'])[:-3]}" if is_dated(night["t"]) else ""
    return Text.assemble(plain(night["ref"], "bold"), plain(f"{began}  {_length(night['duration'])}", "dim"))


def hypnogram(epochs: Sequence[Record], width: int) -> Iterator[Text]:
    """A column's commonest stage is a full block, and any other that it holds is a thin one."""
    count = len(epochs)
    columns = max(1, min(width - _LABEL_WIDTH, count * _WIDEST_EPOCH))
    firsts = [column * count // columns for column in range(columns + 1)]
    tallies = [
        Counter(epoch["stage"] for epoch in epochs[firsts[i] : max(firsts[i + 1], firsts[i] + 1)])
        for i in range(columns)
    ]
    rows: dict[str | None, str] = dict(STAGE_STYLES.items())
    rows |= {None: "red"} if any(None in tally for tally in tallies) else {}
    for stage, style in rows.items():
        marks = ("█" if t.most_common(1)[0][0] == stage else "─" if stage in t else " " for t in tallies)
        yield Text.assemble((f"{stage or '?':<{_LABEL_WIDTH - 1}}│", "dim"), ("".join(marks), style))
    ticks = _ticks(epochs, columns)
    rule = "".join("┬" if column in ticks else "─" for column in range(columns))
    yield Text("└".rjust(_LABEL_WIDTH) + rule, "dim")
    times = ""
    for column, t in ticks.items():
        times = times.ljust(column) + _moment(t)
    yield Text(" " * _LABEL_WIDTH + times, "dim")


def _ticks(epochs: Sequence[Record], columns: int) -> dict[int, float]:
    """Round times, by column."""
    begin, end = epochs[0]["t"], epochs[-1]["t"] + epochs[-1]["duration"]
    per_column = (end - begin) / columns
    step = next((60 * m for m in _TICK_MINUTES if 60 * m >= _TICK_COLUMNS * per_column), end - begin)
    times = (step * i for i in range(math.ceil(begin / step), math.ceil(end / step)))
    return {column: t for t in times if (column := int((t - begin) / per_column)) <= columns - len("00:00")}


def sleep_summary(night: Record) -> RenderableType:
    channels = ", ".join(filter(None, (night["derivation"], night["eog"], night["emg"])))
    stored = (
        " (no raw signal: from the features that the session stored)" if night["from"] == "stored" else ""
    )
    unusable = f"{_length(night['unusable'])}, shown as ?" if night["unusable"] else None
    rows = [*_sleep_rows(night), ("unusable", unusable), ("staged from", channels + stored)]
    return fact_table([*rows, *(("note", plain(text, "yellow")) for text in night["warnings"])])


def _sleep_rows(night: Record) -> Iterator[tuple[str, Any]]:
    if not night["total_sleep"]:
        yield "total sleep", "unknown" if night["total_sleep"] is None else "none"
        return
    yield "total sleep", f"{_length(night['total_sleep'])}, efficiency {night['efficiency']:.0%}"
    later = [f"{s} {_length(at)}" for s in ("N3", "REM") if (at := night["latencies"][s]) is not None]
    yield "latency", _length(night["sleep_latency"]) + (f"; from then to {', '.join(later)}" if later else "")
    yield "WASO", f"{_length(night['waso'])} in {night['awakenings']} awakening(s)"
    for stage, share in night["shares"].items():
        figures = f" {share:4.0%}  {_length(night['seconds'][stage])}"
        yield stage, Text.assemble(bar(share, 20, STAGE_STYLES[stage]), figures)


def _length(seconds: float) -> str:
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes:02} min" if hours else f"{seconds / 60:g} min"


def _moment(t: float) -> str:
    return clock(t)[:5] if is_dated(t) else "{}:{:02}".format(*divmod(int(t // 60), 60))
