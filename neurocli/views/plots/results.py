"""Evoked responses, hypnograms, comparisons and maps."""

import math
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from neurocli.api.plot_data import Material, spread_out
from neurocli.dsp.sleep_features import EPOCH_SECONDS
from neurocli.errors import NeuroError
from neurocli.records.types import Record
from neurocli.stages.choices import rows_of
from neurocli.views.compare import statistic_line
from neurocli.views.plots.canvas import (
    BLUE,
    GOLD,
    INK,
    MUTED,
    ORANGE,
    PALETTE,
    PINK,
    RED,
    TEAL,
    VIOLET,
    Chart,
    as_text,
    breadth,
    short_name,
)
from neurocli.views.plots.timeline import time_axis

STAGE_COLOURS = {"W": GOLD, "REM": PINK, "N1": TEAL, "N2": BLUE, "N3": VIOLET}
_VERDICT_COLOURS = {"higher": ORANGE, "lower": BLUE, "unclear": MUTED}
_MOST_ERP_PANELS = 16
_MOST_NIGHTS = 14
_MOST_ROWS = 120
_MOST_GROUP_PANELS = 9


def records_of(material: Material, kind: str, command: str) -> list[Record]:
    if not (records := material.results.get(kind)):
        raise NeuroError(
            "nothing-to-plot", f"{material.name} has no {kind} records", f"They come from: neuro {command}"
        )
    return records


def erp(material: Material) -> Chart:
    every = records_of(material, "erp", "epochs --average")
    averages, names = every[: len(PALETTE)], list(every[0]["channels"])
    rows = rows_of(material.view.pick or None, names)
    shown = [names[rows[i]] for i in spread_out(len(rows), _MOST_ERP_PANELS)]
    across = len(shown) if len(shown) < 4 else 2 if len(shown) == 4 else 4
    down = math.ceil(len(shown) / across)

    def draw(figure: Figure) -> None:
        grid = figure.subplots(down, across, sharex=True, sharey=True, squeeze=False).ravel()
        for axes, name in zip(grid, shown, strict=False):
            _draw_erp(axes, name, averages)
            for measured in material.results.get("amplitude", ())[:1]:
                axes.axvspan(*np.multiply(measured["span"], 1000), color=GOLD, alpha=0.12, linewidth=0)
        for axes in grid[len(shown) :]:
            axes.set_visible(False)
        grid[0].set_ylabel("µV")
        figure.axes[(down - 1) * across].set_xlabel("ms")
        labels = [f"{as_text(average['label'])} (n = {average['count']})" for average in averages]
        figure.legend(
            grid[0].lines[: len(labels)],
            labels,
            loc="outside upper right",
            ncols=min(round(4 * breadth(figure)), len(labels)),
        )

    caption = "Mean ± standard error in µV, against ms from the event; positive is up."
    caption += f" {len(shown)} of {len(rows)} channels are shown." * (len(shown) < len(rows))
    caption += f" {len(averages)} of {len(every)} labels are shown." * (len(averages) < len(every))
    return Chart("Evoked response", 1.2 + 1.7 * down, draw, caption)


def _draw_erp(axes: Axes, name: str, averages: list[Record]) -> None:
    for average, colour in zip(averages, PALETTE, strict=False):
        mean = np.array(average["channels"].get(name) or [], float)
        ms = 1000 * (average["from"] + np.arange(len(mean)) / average["rate"])
        colour = INK if "contrast" in average else colour
        axes.plot(ms, mean, color=colour)
        if error := (average.get("sem") or {}).get(name):
            spread = np.array(error, float)
            axes.fill_between(ms, mean - spread, mean + spread, color=colour, alpha=0.18, linewidth=0)
    has_any = any(average["channels"].get(name) for average in averages)
    axes.set_title(as_text(name, 16) + ("" if has_any else "  (no clean epoch)"))
    axes.axhline(0, color=MUTED, linewidth=0.5)
    axes.axvline(0, color=MUTED, linewidth=0.5)
    axes.set_xmargin(0)


def hypnogram(material: Material) -> Chart:
    nights: list[list[Record]] = []
    for epoch in records_of(material, "sleep_epoch", "sleep"):
        if not nights or not 0 < epoch["t"] - nights[-1][-1]["t"] < 2 * 3600:
            nights.append([])
        nights[-1].append(epoch)
    shown = nights[-_MOST_NIGHTS:]

    def draw(figure: Figure) -> None:
        for axes, night in zip(figure.subplots(len(shown), squeeze=False)[:, 0], shown, strict=True):
            _draw_night(axes, night)

    caption = "Stages of 30 s, estimated by a model. Red has no stage."
    return Chart(
        "Hypnogram",
        0.4 + 2.0 * len(shown),
        draw,
        caption + f" The last {len(shown)} nights." * (len(shown) < len(nights)),
    )


def _draw_night(axes: Axes, epochs: list[Record]) -> None:
    bouts: list[tuple[str | None, float, float]] = []
    for epoch in epochs:
        stage, begin = epoch["stage"] if epoch["stage"] in STAGE_COLOURS else None, epoch["t"]
        if bouts and bouts[-1][0] == stage and abs(bouts[-1][2] - begin) < 1:
            begin = bouts.pop()[1]
        bouts.append((stage, begin, epoch["t"] + epoch.get("duration", EPOCH_SECONDS)))
    levels: dict[str | None, int] = {stage: -row for row, stage in enumerate(STAGE_COLOURS)}
    for before, after in pairwise(bouts):
        if before[0] and after[0] and after[1] - before[2] < 1:
            axes.plot(
                [after[1]] * 2,
                [levels[before[0]], levels[after[0]]],
                color=MUTED,
                linewidth=0.4,
                alpha=0.5,
                zorder=0,
            )
    for name in (*STAGE_COLOURS, None):
        own = [(begin, end - begin) for stage, begin, end in bouts if stage == name]
        if name:
            axes.broken_barh(own, (levels[name] - 0.3, 0.6), color=STAGE_COLOURS[name], linewidth=0.3)
        else:
            axes.broken_barh(own, (-4.5, 5), color=RED, alpha=0.16, linewidth=0)
    axes.set_yticks(list(levels.values()), ["Wake", *list(STAGE_COLOURS)[1:]])
    axes.set_ylim(-4.5, 0.5)
    time_axis(axes, bouts[0][1], bouts[-1][2], [])


def comparison(material: Material) -> Chart:
    every = records_of(material, "comparison", "compare")
    rows = sorted(
        (row for row in every if row.get("ci") and row.get("effect")), key=lambda row: -abs(row["effect"])
    )
    rows = sorted(rows[:_MOST_ROWS], key=lambda row: (row["verdict"] == "unclear", -row["effect"]))
    if not rows:
        raise NeuroError(
            "nothing-to-plot", "no metric has a tested difference", "See why with: neuro compare"
        )
    if "people" in rows[0]:
        return _group(material, sorted(rows, key=lambda row: row["p"]))
    halves = [rows] if len(rows) <= 20 else [rows[: (len(rows) + 1) // 2], rows[(len(rows) + 1) // 2 :]]

    def draw(figure: Figure) -> None:
        columns = halves if breadth(figure) == 1 else [rows]
        for axes, column in zip(
            figure.subplots(1, len(columns), sharex=True, squeeze=False)[0], columns, strict=True
        ):
            _draw_intervals(axes, column, len(columns[0]))

    caption = "Orange is higher in B and blue lower; grey is unclear, since its interval holds zero."
    caption += f" {len(every) - len(rows)} untested or unchanged metric(s) are left out." * (
        len(rows) < len(every)
    )
    return Chart(
        "Comparison",
        0.8 + 0.2 * max(len(halves[0]), 4),
        draw,
        caption + _closing(material, "comparison_summary"),
        0.8 + 0.2 * max(len(rows), 4),
    )


def _group(material: Material, rows: list[Record]) -> Chart:
    """Each person, in the metrics that differ most surely."""
    shown, summaries = rows[:_MOST_GROUP_PANELS], material.results.get("comparison_summary")
    names = [as_text(summaries[-1][side]["name"], 16) if summaries else side.upper() for side in "ab"]
    across = min(len(shown), 3)
    down = math.ceil(len(shown) / across)

    def draw(figure: Figure) -> None:
        for index, row in enumerate(shown):
            grid = (down, across) if breadth(figure) == 1 else (len(shown), 1)
            axes, colour = figure.add_subplot(*grid, index + 1), _VERDICT_COLOURS[row["verdict"]]
            values = np.array([*row["people"].values()], float)
            for pair, shift in zip(values, np.linspace(-0.08, 0.08, len(values)), strict=True):
                axes.plot(
                    [shift, 1 + shift], pair, "o-", color=colour, alpha=0.5, linewidth=0.8, markersize=3.5
                )
            axes.hlines([row["a"], row["b"]], [-0.2, 0.8], [0.2, 1.2], INK, linewidth=2, zorder=3)
            axes.set_xticks([0, 1], [f"{name} (n = {n})" for name, n in zip(names, row["n"], strict=True)])
            axes.set_xlim(-0.5, 1.5)
            axes.set_title(f"{as_text(row['metric'], 24)}\n{statistic_line(row)}", fontsize=8)

    caption = (
        "Each dot is a person, and each bar a mean. Orange is higher in B and blue lower; grey is unclear."
    )
    caption += f" These are the {len(shown)} surest of {len(rows)} metrics." * (len(shown) < len(rows))
    return Chart(
        "Group comparison",
        0.8 + 2.4 * down,
        draw,
        caption + _closing(material, "comparison_summary"),
        2.4 * len(shown),
    )


def _draw_intervals(axes: Axes, rows: list[Record], room: int) -> None:
    colours = [_VERDICT_COLOURS[row["verdict"]] for row in rows]
    low, high = np.array([np.array(row["ci"]) * row["effect"] / (row["delta"] or 1) for row in rows]).T
    axes.hlines(range(len(rows)), low, high, colours, linewidth=2, alpha=0.55)
    axes.scatter([row["effect"] for row in rows], range(len(rows)), 18, colours, zorder=3)
    axes.axvline(0, color=INK, linewidth=0.7)
    axes.set_yticks(range(len(rows)), [as_text(row["metric"], 24) for row in rows])
    axes.set(ylim=(room - 0.4, -0.6), xlabel="B − A, in standard deviations")
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")


def _closing(material: Material, kind: str) -> str:
    if not (summaries := material.results.get(kind)):
        return ""
    summary = summaries[-1]
    warnings = "".join(f" Warning: {text}." for text in summary["warnings"])
    a, b = (short_name(summary[side]["name"]) for side in "ab")
    return f" A is {a} and B is {b}.{warnings} {summary['note']}"


def umap(material: Material) -> Chart:
    points = records_of(material, "umap_point", "umap")

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for side, colour, marker in zip("ab", PALETTE, "o^", strict=False):
            x, y = np.array([(p["x"], p["y"]) for p in points if p["side"] == side], float).reshape(-1, 2).T
            axes.scatter(
                x,
                y,
                22,
                colour,
                marker=marker,
                alpha=0.65,
                linewidths=0,
                label=f"{side.upper()}  {len(x)} epochs",
            )
        axes.set(xticks=[], yticks=[], xlabel="UMAP 1", ylabel="UMAP 2")
        figure.legend(loc="outside upper right", ncols=2)

    caption = "Each point is an epoch; near ones have like metrics." + " Seen along z." * ("z" in points[0])
    for summary in material.results.get("umap", ())[-1:]:
        caption += f" {summary['score']:.0%} of unseen epochs are told apart;"
        caption += f" luck and drift reach {summary['threshold']:.0%}."
    return Chart("UMAP", 5.4, draw, caption + _closing(material, "umap"))
