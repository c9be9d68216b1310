"""Turns a stream's jittery timestamps into even runs of samples, with the holes between them."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from neurocli.records.samples import Array

_CERTAIN_BREAK_SECONDS = 1.0
_JITTER_SECONDS = (0.1, 0.25)  # the least and the most that an uneven clock is forgiven
_PIECE_SECONDS = 10.0
_SETTLING_SECONDS = 2.0


class Run(NamedTuple):
    first: int
    stop: int
    time: float
    period: float
    follows_break: bool

    @property
    def end(self) -> float:
        return self.time + (self.stop - self.first) * self.period


def fit_runs(stamps: Array, rate: float) -> list[Run]:
    """Straight pieces that follow the clock's drift. No run begins before the last has ended."""
    period = _usual_period(stamps, rate)
    runs: list[Run] = []
    for first, stop in pairwise([0, *_breaks(stamps, period), len(stamps)]):
        knots = _knots(stamps[first:stop], period)
        delay = max(0.0, runs[-1].end - knots[0][1]) if runs else 0.0
        for (a, begin), (b, end) in pairwise(knots):
            runs.append(
                Run(first + a, first + b, begin + delay, (end - begin) / (b - a), bool(runs) and a == 0)
            )
    return runs


def _knots(stamps: Array, period: float) -> list[tuple[int, float]]:
    """Rising pairs of index and time, each from the median of the timestamps around it."""
    span = max(1, round(_PIECE_SECONDS / period))
    knots: list[tuple[int, float]] = []
    for at in np.linspace(0, len(stamps), max(1, len(stamps) // span) + 1).round().astype(int).tolist():
        near = np.arange(max(0, at - span // 2 - 1), min(len(stamps), at + span // 2 + 1))
        slope = np.polyfit(near - at, stamps[near] - stamps[0], 1)[0] if len(stamps) > span > 1 else period
        time = float(np.median(stamps[near] - (near - at) * slope))
        knots.append((at, max(time, knots[-1][1] + (at - knots[-1][0]) * period / 2) if knots else time))
    return knots


def _usual_period(stamps: Array, rate: float) -> float:
    """The median over stretches, which neither bursts nor a few holes can move."""
    span = max(1, round(_SETTLING_SECONDS * rate))
    if len(stamps) < 4 * span:
        return 1 / rate
    period = float(np.median(stamps[span:] - stamps[:-span])) / span
    return period if period > 0 else 1 / rate


def _breaks(stamps: Array, period: float) -> list[int]:
    """Samples that come late in a burst catch up again. After a hole, they never do."""
    lateness = stamps - np.arange(len(stamps)) * period
    steps = np.diff(lateness)
    if not len(steps):
        return []
    jitter = float(np.percentile(np.abs(steps), 99.5, method="lower"))
    forgiven = 0.002 if jitter < 0.05 * period else float(np.clip(3 * jitter, *_JITTER_SECONDS))
    least = max(0.75 * period, forgiven)
    span = max(2, round(_SETTLING_SECONDS / period))
    breaks = [0]
    for at in (np.flatnonzero((steps > least) | (steps < -_CERTAIN_BREAK_SECONDS)) + 1).tolist():
        shift = lateness[at : at + span].min() - lateness[max(breaks[-1], at - span) : at].min()
        if shift > least or shift < -_CERTAIN_BREAK_SECONDS:
            breaks.append(at)
    return breaks[1:]
