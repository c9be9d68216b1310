"""Trends on a calendar axis, above the minutes practised."""

from datetime import datetime, timedelta

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from neurocli.api.plot_data import Material
from neurocli.errors import NeuroError
from neurocli.records.types import Record
from neurocli.views.plots.canvas import BLUE, GREEN, MUTED, ORANGE, VIOLET, Chart, as_text, breadth
from neurocli.views.trend import finding, name_of, points_of, practice_facts, reading_note

_MOST_PANELS, _MOST_TICKS = 12, 9


def trend(material: Material) -> Chart:
    """A panel for each metric that has points."""
    points, trends, contrasts, summaries = (
        material.results.get(kind, []) for kind in ("trend_point", "trend", "trend_contrast", "trend_summary")
    )
    if not (every := [one for one in trends if points_of(points, one)]):
        why = f": {trends[0]['reason']}" if trends and "reason" in trends[0] else ""
        raise NeuroError("nothing-to-plot", f"{material.name} has no trend to plot{why}", "See: neuro trend")
    summary, shown = summaries[-1], every[:_MOST_PANELS]
    heights = [1.35 if len(shown) > 2 else 2.3] * len(shown) + [0.9] * bool(summary["practice"])

    def draw(figure: Figure) -> None:
        panels = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
        for axes, one in zip(panels, shown, strict=False):
            _draw_metric(axes, one, points_of(points, one), summary["by"])
        if practice := summary["practice"]:
            panels[-1].bar([*map(_noon, practice)], [*practice.values()], 0.8, color=GREEN)
            panels[-1].set_title("minutes practised: " + "; ".join(practice_facts(summary)), wrap=True)
        day = timedelta(days=1)
        ends = [*(_middle(point, summary["by"]) for point in points), *map(_noon, summary["practice"])]
        _calendar_axis(panels[-1], min(ends) - day, max(*ends, _noon(summary["last_day"])) + day)
        for axes in panels:
            axes.grid()

    said = [f"A point is the mean of a {summary['by']}."]
    said += ["Its bar is how far days scatter, at 95%.", reading_note(summary)] * bool(summary["tested"])
    said += [f"{len(every) - len(shown)} more metrics are left out."] * (len(every) > len(shown))
    said += [f"With '{one['label']}', {_judged(one)}." for one in contrasts[:_MOST_PANELS]]
    said += [one["note"] for one in contrasts[:1]] + [f"Note: {text}." for text in summary["warnings"]]
    return Chart("Trend", sum(heights) + 0.4, draw, " ".join(said))


def _calendar_axis(axes: Axes, begin: datetime, end: datetime) -> None:
    """Marks every day, or else Mondays."""
    days = [_noon(f"{begin:%Y-%m-%d}") + timedelta(days=n) for n in range(1, (end - begin).days + 1)]
    most = round(_MOST_TICKS * breadth(axes))
    ticks = days if len(days) <= most else [day for day in days if not day.weekday()]
    ticks, form = ticks[:: -(-len(ticks) // most)], "%a %d %b" if len(days) < 180 else "%d %b %Y"
    axes.set(xticks=ticks, xticklabels=[f"{tick:{form}}" for tick in ticks], xlim=(begin, end))


def _judged(record: Record) -> str:
    return f"{name_of(record)}: {', '.join(filter(None, [record['verdict'], finding(record)]))}"


def _noon(day: str) -> datetime:
    return datetime.fromisoformat(day) + timedelta(hours=12)


def _middle(point: Record, by: str) -> datetime:
    return datetime.fromtimestamp(point["start"] if by == "session" else (point["start"] + point["end"]) / 2)


def _draw_metric(axes: Axes, trend: Record, points: list[Record], by: str) -> None:
    when, colour = (
        np.array([_middle(one, by) for one in points]),
        VIOLET if trend["series"] == "night" else BLUE,
    )
    if trend["line"]:
        low, high = np.array([one["ci"] for one in points]).T
        axes.vlines(when, low, high, colour, alpha=0.3, linewidth=2)
        style = (MUTED, "--") if trend["verdict"] == "unclear" else (ORANGE, "-")
        axes.plot(
            np.array([*map(_noon, trend["line"])]),
            [*trend["line"].values()],
            color=style[0],
            linestyle=style[1],
        )
    axes.scatter(when, [one["mean"] for one in points], 14, colour, zorder=3)
    axes.set_title(as_text(_judged(trend), 150), wrap=True)
