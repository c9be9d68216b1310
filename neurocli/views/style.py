"""What the companion has learnt of a person: its memory, and the style that suits them."""

from rich.console import Group, RenderableType
from rich.text import Text

from neurocli.records.types import Record
from neurocli.views.text import column_table, fact_table, plain

_HALF_WIDTH = 6


def memory_page(records: list[Record]) -> RenderableType:
    if not (text := records[0]["text"].strip()):
        return plain("The memory is empty. Add to it with: neuro memory add TEXT", "dim")
    return Text("\n").join(plain(line) for line in text.expandtabs(4).split("\n"))


def style_page(records: list[Record]) -> RenderableType:
    *effects, summary = records
    reach = max((abs(end) for effect in effects for end in effect["ci"] or ()), default=0.0)
    table = column_table(("style", "metric", "replies", "difference", ""), [_row(e, reach) for e in effects])
    note = (
        f"The change in the 2 s after a reply, first style minus second. Together the intervals hold with "
        f"{summary['level']:.0%} confidence, however often you look."
    )
    return Group(fact_table(_facts(summary)), Text(), table, Text(), plain(note, "dim"))


def _facts(summary: Record) -> list[tuple[str, object]]:
    words, listed = summary["words"], summary["listed"]
    lengths = [f"{style} {count:.0f}" for style, count in words.items() if count is not None]
    lists = [f"{share:.0%} when asked for {style}" for style, share in listed.items() if share is not None]
    return [
        ("fit", "on" if summary["on"] else plain("off (neuro style on)", "yellow")),
        ("replies", f"{summary['replies']} on {'simulated' if summary['simulated'] else 'live'} signal"),
        ("adopted", plain(", ".join(summary["adopted"].values()), "green") or "nothing"),
        ("mean words", ", ".join(lengths) or None),
        ("had a list", ", ".join(lists) or None),
    ]


def _row(effect: Record, reach: float) -> tuple[object, ...]:
    named = f"{effect['b']} − {effect['a']}", effect["metric"], "{1}/{0}".format(*effect["replies"])
    if not effect["ci"]:
        return *named, plain(effect["verdict"], "dim"), None
    (low, high), style = effect["ci"], "green" if effect["favours"] else "dim"
    return (
        *named,
        plain(f"{effect['delta']:+.3f} ±{(high - low) / 2:.3f} {effect['verdict']}", style),
        _span(low, high, reach, style),
    )


def _span(low: float, high: float, reach: float, style: str) -> Text:
    first, last = (round(end / reach * _HALF_WIDTH) for end in (low, high))
    cells = range(-_HALF_WIDTH, _HALF_WIDTH + 1)
    zero = "┿" if low <= 0 <= high else "│"
    return plain(
        "".join(zero if cell == 0 else "━" if first <= cell <= last else " " for cell in cells), style
    )
