"""Weeks on a calendar axis in the terminal, and the sentences that its plot and report share."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import date
from statistics import fmean

from rich.console import Group, RenderableType
from rich.text import Text

from neurocli.records.types import Record
from neurocli.views.text import number, plain, sparkline

_STYLES = {"rising": "bold yellow", "higher": "bold yellow", "falling": "bold blue", "lower": "bold blue"}
_MARGIN, _ROWS, _WIDEST = 8, 6, 120
_TICK_COLUMNS = 14


def name_of(record: Record) -> str:
    """The metric, with its series unless that is the usual one."""
    series = {"waking": "", "night": " at night"}.get(record["series"], f" in {record['series']}s")
    return f"{record['metric']}{series}"


def finding(record: Record) -> str:
    """The figures behind the verdict of a `trend` or a `trend_contrast`, or why it has none."""
    if not record["verdict"]:
        return str(record["reason"])
    interval = " to ".join(f"{limit:+.2g}" for limit in record["ci"])
    if record["type"] == "trend":
        return f"{record['slope']:+.2g} a week ({interval}), {record['days']} days"
    return f"{record['delta']:+.2g} ({interval}), {record['days_with']} days against {record['days_without']}"


def practice_facts(summary: Record) -> list[str]:
    return [
        f"{summary['minutes']:,.0f} min on {len(summary['practice'])} day(s)",
        f"streak {summary['streak']} day(s), longest {summary['longest_streak']}",
    ]


def reading_note(summary: Record) -> str:
    return f"Slopes' intervals hold together at {summary['level']:.0%}. Unclear does not mean unchanged."


def points_of(records: Iterable[Record], trend: Record) -> list[Record]:
    return [one for one in records if one["type"] == "trend_point" and name_of(one) == name_of(trend)]


def day_number(text: str) -> int:
    return date.fromisoformat(text).toordinal()


def trend_page(records: list[Record], width: int = 80) -> RenderableType:
    """One or two metrics get a chart each. Of more, the first with a clear verdict does, and the rest a row."""
    summary, trends = records[-1], [one for one in records if one["type"] == "trend"]
    first, last = day_number(summary["first_day"]), day_number(summary["last_day"])
    room = max(min(width, _WIDEST) - _MARGIN - 1, _TICK_COLUMNS)
    columns = min(room, (last - first) * min(room // (last - first + 1) or 1, 6) + 1)

    def column(day: int) -> int:
        return round((min(max(day, first), last) - first) * (columns - 1) / max(last - first, 1))

    counts = [
        f"{summary['sessions']} session(s)",
        *[f"{summary['nights']} night(s)"] * bool(summary["nights"]),
    ]
    task = f" of {summary['task']}" if summary["task"] else ""
    lines = [
        plain(f"{summary['over']}: {' and '.join(counts)}{task}, a point for each {summary['by']}", "dim")
    ]
    drawn = [one for one in trends if one["sessions"]]
    tall = drawn if len(drawn) <= 2 else sorted(drawn, key=lambda one: one["verdict"] not in _STYLES)[:1]
    middle = 3 if summary["by"] == "week" else 0
    for trend in trends:
        lines.append(_heading(trend))
        if points := points_of(records, trend):
            cells = _gathered((column(day_number(point["date"]) + middle), point) for point in points)
            lines += _chart(cells, trend, column, columns) if trend in tall else [_row(cells, columns)]
    if practice := summary["practice"]:
        lines.append(_practice(practice, range(first, last + 1), column, columns))
    if drawn:
        lines.append(_axis(first, last, column, columns))
    if practice:
        lines.append(Text("Practised " + "; ".join(practice_facts(summary)) + "."))
    if summary["tested"]:
        lines.append(Text(reading_note(summary), "dim"))
    if contrasts := [one for one in records if one["type"] == "trend_contrast"]:
        lines.append(plain(f"Days with the label '{contrasts[0]['label']}', less those without:"))
        lines += [*map(_heading, contrasts), plain(contrasts[0]["note"], "dim")]
    return Group(*lines, *(plain(f"Note: {text}.", "yellow") for text in summary["warnings"]))


def _heading(record: Record) -> Text:
    verdict = Text(f"{record['verdict']}  ", _STYLES.get(record["verdict"], "")) if record["verdict"] else ""
    return Text.assemble(plain(name_of(record), "bold"), "  ", verdict, plain(finding(record), "dim"))


def _gathered(points: Iterable[tuple[int, Record]]) -> dict[int, list[float]]:
    """The low end, mean and high end in each column. Points that share a column are averaged."""
    groups: dict[int, list[list[float]]] = defaultdict(list)
    for column, point in points:
        low, high = point["ci"] or [point["mean"]] * 2
        groups[column].append([low, point["mean"], high])
    return {column: [*map(fmean, zip(*own, strict=True))] for column, own in groups.items()}


def _extent(cells: dict[int, list[float]]) -> tuple[float, float]:
    return min(cell[0] for cell in cells.values()), max(cell[2] for cell in cells.values())


def _chart(
    cells: dict[int, list[float]], trend: Record, column: Callable[[int], int], columns: int
) -> Iterator[Text]:
    low, high = _extent(cells)
    rows = _ROWS if high > low else 1
    grid = [[(" ", "")] * columns for _ in range(rows)]

    def row_of(value: float) -> int:
        return min(max(round((high - value) / (high - low or 1) * (rows - 1)), 0), rows - 1)

    if trend["line"]:
        (left, start), (right, end) = ((column(day_number(day)), at) for day, at in trend["line"].items())
        for at in range(left, right + 1):
            level = start + (end - start) * (at - left) / max(right - left, 1)
            grid[row_of(level)][at] = "·", _STYLES.get(trend["verdict"], "dim")
    for at, (bottom, mean, top) in cells.items():
        for row in range(row_of(top), row_of(bottom) + 1):
            grid[row][at] = ("●", "cyan") if row == row_of(mean) else ("│", "dim")
    for row, marks in enumerate(grid):
        yield Text.assemble(
            _label(number(high) if not row else number(low) if row == rows - 1 else ""), *marks
        )


def _label(text: str) -> Text:
    return Text(f"{text[: _MARGIN - 1]:>{_MARGIN - 1}} ", "dim")


def _row(cells: dict[int, list[float]], columns: int) -> Text:
    means = [cell[1] for cell in cells.values()]
    values = [cells[at][1] if at in cells else float("nan") for at in range(columns)]
    return _label(f"~{number(fmean(means))}") + Text(sparkline(values, *_extent(cells)), "not dim cyan")


def _practice(practice: dict[str, float], days: range, column: Callable[[int], int], columns: int) -> Text:
    minutes: list[list[float]] = [[] for _ in range(columns)]
    for day in days:
        minutes[column(day)].append(practice.get(date.fromordinal(day).isoformat(), 0.0))
    values = [fmean(own) if any(own) else float("nan") for own in minutes]
    most = max(fmean(own) for own in minutes if own)
    return _label("minutes") + Text(sparkline(values, 0, most), "not dim green")


def _axis(first: int, last: int, column: Callable[[int], int], columns: int) -> Text:
    """The first day, and as many Mondays as there is room for."""
    marks, form = "", "%d %b" if last - first < 366 else "%b %Y"
    for day in (first, *range(first + 7 - (first - 1) % 7, last + 1, 7)):
        mark = f"└{date.fromordinal(day):{form}}"
        if not marks or len(marks) < column(day) <= max(columns, 71) - len(mark):
            marks = marks.ljust(column(day)) + mark
    return _label("") + Text(marks)
