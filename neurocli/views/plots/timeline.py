"""The axis of time, and the events and metrics along it."""

import math
import time
from collections import Counter

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from rich.cells import cell_len

from neurocli.api.plot_data import Material
from neurocli.errors import NeuroError, UsageError, suggest
from neurocli.records.formulas import CLASS_PREFIX
from neurocli.records.samples import Array
from neurocli.records.types import Record, is_dated, is_number
from neurocli.stages.metrics.registry import GROUPS
from neurocli.views.plots.canvas import (
    BAND_COLOURS,
    INK,
    MUTED,
    ORANGE,
    PALETTE,
    RED,
    RULE,
    TEAL,
    VIOLET,
    Chart,
    as_text,
    breadth,
)

_STEPS = (
    0.01,
    0.02,
    0.05,
    0.1,
    0.2,
    0.5,
    1,
    2,
    5,
    10,
    15,
    30,
    *(60 * m for m in (1, 2, 5, 10, 15, 30, 60, 120, 360)),
)
_TICKS = 8
_LETTERS_ACROSS = 135
_MOST_LANES, _LEAST_IN_A_LANE = 5, 4  # of labels that repeat
_LANE_COLOURS = {"stim": ORANGE, "gesture": TEAL, "label": VIOLET}
_PLACES = 1000  # marks nearer than one of these would be drawn on each other
HEADLINE = ("focus", "relaxation", "stress", "drowsiness", "hr")
UNITS = {metric.key: metric.unit for group in GROUPS.values() for metric in group}
_MOST_PANELS = 24
_SMOOTH_FROM = 120  # points


def day_and_time(t: float) -> str:
    return time.strftime("%d %b %H:%M", time.localtime(t)) if is_dated(t) else "undated"


def moment(t: float, step: float = 1.0, is_long: bool = True) -> str:
    """As exact as ticks `step` apart need."""
    if is_dated(t):
        form = "%d %b %H:%M" if step >= 6 * 3600 else "%H:%M" if step >= 60 else "%H:%M:%S"
        return time.strftime(form, time.localtime(round(t, 2))) + (
            f"{round(t, 2) % 1:.2f}"[1:] if step < 1 else ""
        )
    if not is_long or step < 1 or t < 0:
        return f"{round(t, 2):g} s"
    hours, seconds = divmod(round(t), 3600)
    return f"{hours}:{seconds // 60:02}:{seconds % 60:02}" if hours else f"{seconds // 60}:{seconds % 60:02}"


def time_axis(axes: Axes, begin: float, end: float, parts: list[tuple[float, str]]) -> None:
    axes.set_xlim(begin, end)
    most = round(_TICKS * breadth(axes) ** 0.7)
    if parts:
        named = {max(t, begin): as_text(name, 16) for t, name in parts if t < end}
        ticks = _spaced(list(named.items()), (end - begin) / breadth(axes))
        axes.set_xticks([t for t, _ in ticks], [name for _, name in ticks], ha="left")
        axes.set_xlabel("sessions, end to end")
        return
    length = end - begin
    step = next((step for step in _STEPS if length / step <= most), 86400 * math.ceil(length / 86400 / most))
    zone = time.localtime(begin).tm_gmtoff if is_dated(begin) else 0
    times = [
        i * step - zone for i in range(math.ceil((begin + zone) / step), math.floor((end + zone) / step) + 1)
    ]
    axes.set_xticks(times, [moment(t, step, end > 120) for t in times])
    axes.set_xlabel(
        time.strftime("%d %b %Y", time.localtime(begin)) if is_dated(begin) else "time from the start"
    )


def panels(figure: Figure, heights: list[float], material: Material, begin: float, end: float) -> list[Axes]:
    """Panels over one axis of time, with gaps hatched, under a strip of events if there are any."""
    events = [event for event in material.events if event["t"] <= end and _end_of(event) >= begin]
    lanes, texts = _lanes(events, begin, end, (end - begin) / breadth(figure))
    ratios = [0.17 * (len(lanes) + bool(texts))] * bool(lanes) + heights
    rows: list[Axes] = list(
        figure.subplots(len(ratios), sharex=True, squeeze=False, height_ratios=ratios)[:, 0]
    )
    time_axis(rows[-1], begin, end, material.parts)
    if lanes:
        _strip(rows.pop(0), lanes, texts, begin, end)
    gaps = [(e["t"], _end_of(e)) for e in events if e["type"] == "gap" and e.get("stream") in ("eeg", None)]
    labels = _distinct([e["t"] for e in events if e["type"] == "label"], begin, end)
    for axes in rows:
        across = axes.get_xaxis_transform()
        if gaps:
            style = {"facecolor": "none", "edgecolor": MUTED, "hatch": "////", "linewidth": 0, "alpha": 0.45}
            axes.broken_barh(_joined(gaps, begin, end), (0, 1), transform=across, **style)  # type: ignore[arg-type]
        if 0 < len(labels) <= 40:
            axes.vlines(labels, 0, 1, VIOLET, transform=across, linewidth=0.6, alpha=0.45)
        if 1 < len(material.parts) <= 100:
            axes.vlines([t for t, _ in material.parts[1:]], 0, 1, RULE, transform=across)
    return rows


def runs(t: Array, step: float, mask: Array) -> list[tuple[float, float]]:
    """The start and length of each run of true values."""
    edges = np.flatnonzero(np.diff(mask.astype(int), prepend=0, append=0)).reshape(-1, 2)
    return [(t[first] - step / 2, t[stop - 1] - t[first] + step) for first, stop in edges]


def _end_of(event: Record) -> float:
    return float(event["t"] + (max(event["duration"], 0) if is_number(event.get("duration")) else 0))


def _distinct(times: list[float], begin: float, end: float) -> list[float]:
    return list({round((t - begin) / (end - begin) * _PLACES): t for t in times if t >= begin}.values())


def _joined(ranges: list[tuple[float, float]], begin: float, end: float) -> list[tuple[float, float]]:
    """Each at least wide enough to see."""
    step, covered = (end - begin) / _PLACES, np.zeros(_PLACES + 1, bool)
    for first, last in ranges:
        covered[int((max(first, begin) - begin) / step) : int((min(last, end) - begin) / step) + 1] = True
    return runs(begin + (np.arange(_PLACES + 1) + 0.5) * step, step, covered)


def _spaced(texts: list[tuple[float, str]], length: float) -> list[tuple[float, str]]:
    """Those that run into none that is earlier in the list."""
    kept: list[tuple[float, float, str]] = []
    for t, text in texts:
        end = t + _room(text, length)
        if all(end <= first or last <= t for first, last, _ in kept):
            kept.append((t, end, text))
    return [(t, text) for t, _, text in kept]


def _room(text: str, length: float) -> float:
    """`length` is the time that a chart of full width would span."""
    return (cell_len(text) + 2) * length / _LETTERS_ACROSS


def _label_texts(labels: list[Record], begin: float, end: float, length: float) -> list[tuple[float, str]]:
    """Where they crowd, a person's own come first, and no text is repeated before the others have had a turn."""
    seen: Counter[str] = Counter()
    ranked = []
    for label in labels:
        seen[text := as_text(label.get("text"), 32)] += 1
        at = min(max(label["t"], begin), end - _room(text, length))
        ranked.append((label.get("by") != "user", seen[text], at, text))
    return _spaced([(at, text) for *_, at, text in sorted(ranked)], length)


def _lanes(
    events: list[Record], begin: float, end: float, length: float
) -> tuple[list[tuple[str, list[Record]]], list[tuple[float, str]]]:
    """Named rows of events from the bottom up, and the texts over the top one.

    Labels that repeat too closely to be written out get a row each, since a few of their texts would mislead.
    """
    pulses, gestures, labels = ([e for e in events if e["type"] == kind] for kind in _LANE_COLOURS)
    lanes = [("pulses", pulses), ("gestures", gestures)]
    if len(texts := _label_texts(labels, begin, end, length)) < len(labels):
        common = Counter(str(label.get("text")) for label in labels).most_common(_MOST_LANES)
        apart = {text: count for text, count in common if count >= _LEAST_IN_A_LANE}
        for text in sorted(apart, reverse=True):
            own = [label for label in labels if str(label.get("text")) == text]
            lanes.append((f"{as_text(text, 10)} (n = {len(own):,})", own))
        labels = [label for label in labels if str(label.get("text")) not in apart]
        texts = _label_texts(labels, begin, end, length)
    return [lane for lane in (*lanes, ("labels", labels)) if lane[1]], texts


def _strip(
    axes: Axes,
    lanes: list[tuple[str, list[Record]]],
    texts: list[tuple[float, str]],
    begin: float,
    end: float,
) -> None:
    axes.set_ylim(-0.5, len(lanes) - 0.5 + bool(texts))
    axes.set_yticks(range(len(lanes)), [name for name, _ in lanes], size=8)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    for y, (_, own) in enumerate(lanes):
        kind = own[0]["type"]
        refused = _distinct([e["t"] for e in own if kind == "stim" and not e.get("ok")], begin, end)
        done = _distinct([e["t"] for e in own if kind != "stim" or e.get("ok")], begin, end)
        axes.vlines(done, y - 0.35, y + 0.35, _LANE_COLOURS[kind], linewidth=1)
        axes.plot(refused, [y] * len(refused), "x", color=RED, markersize=4)
        if kind == "label":
            lasting = [(e["t"], _end_of(e)) for e in own if _end_of(e) > e["t"]]
            axes.broken_barh(
                _joined(lasting, begin, end), (y - 0.2, 0.4), color=VIOLET, alpha=0.25, linewidth=0
            )
    for t, text in texts:
        axes.text(t, len(lanes) - 0.45, text, size=8, color=INK, clip_on=True, in_layout=False)


def metrics(material: Material) -> Chart:
    if not material.courses or not material.courses.keys:
        raise NeuroError(
            "no-metrics", f"{material.name} has no metrics", "In a pipe, put this before it: neuro metrics |"
        )
    t, step, poor, values = material.courses.table()
    keys = _chosen(material, values)
    bands = [key for key in keys if key in BAND_COLOURS]
    groups = [bands] * bool(bands) + [[key] for key in keys if key not in bands]
    heights = [1.7 if len(group) > 1 or len(groups) == 1 else 0.85 for group in groups]
    width = 2 * (len(t) // _SMOOTH_FROM) + 1

    def draw(figure: Figure) -> None:
        rows = panels(figure, heights, material, t[0] - step / 2, t[-1] + step / 2)
        for index, (axes, group) in enumerate(zip(rows, groups, strict=True)):
            for key in group:
                _line(axes, t, values[key], BAND_COLOURS.get(key, PALETTE[index % len(PALETTE)]), key, width)
            axes.broken_barh(
                runs(t, step, poor >= 0.5),
                (0, 1),
                transform=axes.get_xaxis_transform(),
                color=RED,
                alpha=0.13,
                linewidth=0,
            )
            axes.grid(axis="y")
            axes.locator_params(axis="y", nbins=3)
            _name(axes, group, values)

    caption = "Lines break where there is no value; red is poor signal or an artefact, and hatching a gap."
    return Chart(
        "Metrics",
        sum(heights) + 0.2 * len(groups) + 0.9,
        draw,
        caption + f" Bold lines are means of {width} points." * (width > 1),
    )


def _chosen(material: Material, values: dict[str, Array]) -> list[str]:
    keys: list[str] = []
    for name in material.view.only:
        members = [name] if name in values else [m.key for m in GROUPS.get(name, ()) if m.key in values]
        if not members:
            raise UsageError(
                "unknown-metric", f"{material.name} has no metric {name!r}", suggest(name, values, "Metrics")
            )
        keys += [key for key in members if key not in keys]
    if len(keys) > _MOST_PANELS:
        raise UsageError(
            "usage", f"{len(keys)} metrics are too many for one plot", f"Choose up to {_MOST_PANELS}."
        )
    known = [key for key, row in values.items() if key != "quality" and np.isfinite(row).any()]
    usual = [key for key in (*BAND_COLOURS, *HEADLINE) if key in known]
    usual += [key for key in known if key.startswith(CLASS_PREFIX)][:3]
    return keys or (known if len(known) <= 10 else usual or known[:8]) or list(values)[:1]


def _line(axes: Axes, t: Array, y: Array, colour: str, key: str, width: int) -> None:
    known = np.isfinite(y)
    if width > 1:
        axes.plot(t, y, color=colour, linewidth=0.5, alpha=0.25)
        total, count = (np.convolve(a, np.ones(width), "same") for a in (np.where(known, y, 0), known))
        y = np.where(known, total / np.maximum(count, 1), np.nan)
    axes.plot(t, y, color=colour, label=as_text(key))
    alone = known & ~np.r_[False, known[:-1]] & ~np.r_[known[1:], False]
    axes.plot(t[alone], y[alone], ".", color=colour, markersize=3)


def _name(axes: Axes, group: list[str], values: dict[str, Array]) -> None:
    if len(group) > 1:
        axes.set_title("share of power", pad=4 if breadth(axes) == 1 else 17)  # on a phone, over the legend
        axes.legend(
            loc="lower right",
            bbox_to_anchor=(1, 1),
            ncols=5,
            borderpad=0,
            borderaxespad=0.3,
            handlelength=1.2,
            columnspacing=2 * breadth(axes) ** 2,
            handletextpad=0.8 * breadth(axes),
        )
        return
    unit = UNITS.get(group[0]) if np.isfinite(values[group[0]]).any() else "no value at any time"
    axes.set_title(as_text(group[0]) + (f"  ({unit})" if unit else ""), pad=3)
