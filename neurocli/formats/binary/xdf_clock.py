"""Turns a stream's jittery timestamps into even runs of samples, with the holes between them."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from neurocli.records.samples import Array

_CERTAIN_BREAK_SECONDS = 1.0
_LARGEST_JITTER_SECONDS = 0.25
_SETTLING_SECONDS = 2.0


class Run(NamedTuple):
    first: int
    stop: int
    time: float
    period: float

    @property
    def end(self) -> float:
        return self.time + (self.stop - self.first) * self.period


def fit_runs(stamps: Array, rate: float) -> list[Run]:
    """A straight line through each stretch between breaks. No run begins before the last has ended."""
    period = _usual_period(stamps, rate)
    runs: list[Run] = []
    for first, stop in pairwise([0, *_breaks(stamps, period), len(stamps)]):
        part, index = stamps[first:stop] - stamps[first], np.arange(stop - first)
        slope = float(np.polyfit(index, part, 1)[0]) if part[-1] > 5 * _SETTLING_SECONDS else period
        slope = slope if slope > 0 else period
        time = float(stamps[first] + np.mean(part - slope * index))
        runs.append(Run(first, stop, max(time, runs[-1].end) if runs else time, slope))
    return runs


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
    least = max(0.75 * period, min(_LARGEST_JITTER_SECONDS, 3 * jitter), 0.002)
    span = max(2, round(_SETTLING_SECONDS / period))
    breaks = [0]
    for at in (np.flatnonzero((steps > least) | (steps < -_CERTAIN_BREAK_SECONDS)) + 1).tolist():
        shift = lateness[at : at + span].min() - lateness[max(breaks[-1], at - span) : at].min()
        if shift > least or shift < -_CERTAIN_BREAK_SECONDS:
            breaks.append(at)
    return breaks[1:]
