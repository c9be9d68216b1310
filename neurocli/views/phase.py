"""How close the triggers of `phase` came to the phase that was asked for."""

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from neurocli.records.durations import format_duration
from neurocli.records.types import Record
from neurocli.views.text import bar, plain

_KINDS = {"gated": "green", "ungated": "cyan"}
_ROWS = (
    ("triggers", "triggers", "{:,}"),
    ("a second", "per_second", "{:.2f}"),
    ("mean absolute error", "mean_abs_error", "{:.1f}°"),
    ("circular mean (+ is late)", "circular_mean", "{:+.1f}°"),
    ("circular spread", "circular_sd", "{:.1f}°"),
)
_BAR_WIDTH = 20


def phase_score_page(score: Record) -> RenderableType:
    low, high = score["band"]
    title = Text.assemble(
        plain(f"{score['channel']} {low:g}–{high:g} Hz at {score['at']:g}°", "bold"),
        plain(f"  {score['lead'] * 1000:g} ms ahead, over {format_duration(score['seconds'])}", "dim"),
    )
    table = Table("", *_KINDS, box=None, header_style="dim", pad_edge=False)
    for name, key, form in _ROWS:
        values = (score[kind][key] for kind in _KINDS)
        table.add_row(plain(name, "dim"), *("–" if value is None else form.format(value) for value in values))
    table.add_row()
    counts = [score[kind]["histogram"] for kind in _KINDS]
    tallest, width = max(1, *map(max, counts)), 360 // len(counts[0])
    for index, row in enumerate(zip(*counts, strict=True)):
        begin = index * width - 180
        bars = (bar(n / tallest, _BAR_WIDTH, style) for n, style in zip(row, _KINDS.values(), strict=True))
        table.add_row(plain(f"{begin:+4d}° to {begin + width:+4d}°", "dim"), *bars)
    return Group(title, table)
