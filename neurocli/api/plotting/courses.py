"""Metrics over time."""

from collections.abc import Sequence

import numpy as np

from neurocli.dsp.columns import Columns
from neurocli.records.samples import Array

_COLUMNS = 1024
_FINEST_SECONDS = 1 / 64
_BREAK_STEPS = 1.9  # of the usual distance between points


class Courses:
    def __init__(self, keys: Sequence[str], first: float) -> None:
        self.keys = list(keys)
        self._columns = Columns(len(keys) + 2, first, _FINEST_SECONDS, _COLUMNS)

    def add(self, t: Array, poor: Array, values: Array) -> None:
        """`poor` is the share of each time that was poor signal, and `values` is (keys, times)."""
        self._columns.add(t, np.vstack([t - self._columns.origin, poor, values]))

    def table(self) -> tuple[Array, float, Array, dict[str, Array]]:
        """Times, their usual step, the poor share and each metric. A NaN stands wherever time is missing."""
        table = self._columns.mean
        table = table[:, np.isfinite(table[0])]
        steps = np.diff(table[0])
        step = float(np.median(steps)) if len(steps) else 1.0
        breaks = np.flatnonzero(steps > _BREAK_STEPS * max(step, self._columns.width)) + 1
        t = np.insert(table[0], breaks, table[0, breaks - 1] + step) + self._columns.origin
        poor, *rows = np.insert(table[1:], breaks, np.nan, axis=1)
        return t, step, poor, dict(zip(self.keys, rows, strict=True))
