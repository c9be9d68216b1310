"""An embedding as a scatter of the letters A and B."""

from collections import Counter

from rich import box
from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.text import Text

from neurocli.records.types import Record
from neurocli.views.compare import SIDE_STYLES, closing_lines, sides_table

_ROWS = 13


def umap_page(records: list[Record], width: int = 80) -> RenderableType:
    *points, summary = records
    title = f"{summary['points']} epochs; * is both" + (
        "; seen along z" if summary["dimensions"] == 3 else ""
    )
    picture = Panel(scatter(points, max(min(width, 100) - 4, 10)), box.ROUNDED, title=title, expand=False)
    verdict = "A and B separate" if summary["separated"] else "No clear separation"
    score = Text.assemble(
        (verdict, "bold"),
        f": {summary['score']:.0%} of the epochs in unseen time blocks are told apart.\n"
        f"Chance is {summary['chance']:.0%}; luck and drift reach {summary['threshold']:.0%}.",
    )
    return Group(picture, sides_table(summary), score, *closing_lines(summary))


def scatter(points: list[Record], columns: int) -> Text:
    cells = zip(_cells(points, "y", _ROWS), _cells(points, "x", columns), strict=True)
    counts = Counter((*cell, point["side"]) for cell, point in zip(cells, points, strict=True))
    lines = []
    for row in reversed(range(_ROWS)):
        lines.append(line := Text(no_wrap=True))
        for column in range(columns):
            here = [side for side in SIDE_STYLES if counts[row, column, side]]
            if len(here) == 1:
                line.append(here[0].upper(), SIDE_STYLES[here[0]])
            else:
                line.append("*" if here else " ")
    return Text("\n").join(lines)


def _cells(points: list[Record], axis: str, count: int) -> list[int]:
    values = [point[axis] for point in points]
    low, span = min(values), max(values) - min(values) or 1
    return [round((value - low) / span * (count - 1)) for value in values]
