"""A bounded picture of an unbounded series: columns of time that double in width when they run out."""

import numpy as np

from neurocli.records.samples import Array


class Columns:
    """The least, greatest and mean value of each row in each column. NaN is no value."""

    def __init__(self, rows: int, origin: float, width: float, count: int = 2048) -> None:
        self.origin, self.width, self.used = origin, width, 0
        self._low, self._high = np.full((2, rows, count), np.nan)
        self._total, self._count = np.zeros((2, rows, count))

    def add(self, t: Array, values: Array) -> None:
        """`t` rises, and `values` is (rows, times)."""
        while (t[-1] - self.origin) / self.width >= self._low.shape[1]:
            self._widen()
        where = np.maximum((t - self.origin) / self.width, 0).astype(int)
        firsts = np.flatnonzero(np.diff(where, prepend=-1))
        at, known = where[firsts], np.isfinite(values)
        self._low[:, at] = np.fmin(self._low[:, at], np.fmin.reduceat(values, firsts, axis=1))
        self._high[:, at] = np.fmax(self._high[:, at], np.fmax.reduceat(values, firsts, axis=1))
        self._total[:, at] += np.add.reduceat(np.where(known, values, 0), firsts, axis=1)
        self._count[:, at] += np.add.reduceat(known, firsts, axis=1, dtype=float)
        self.used = max(self.used, int(at[-1]) + 1)

    def _widen(self) -> None:
        half = self._low.shape[1] // 2
        for table, join, empty in (
            (self._low, np.fmin, np.nan),
            (self._high, np.fmax, np.nan),
            (self._total, np.add, 0),
            (self._count, np.add, 0),
        ):
            table[:, :half] = join(table[:, ::2], table[:, 1::2])
            table[:, half:] = empty
        self.width, self.used = self.width * 2, (self.used + 1) // 2

    @property
    def t(self) -> Array:
        """The middle of each column."""
        return self.origin + (np.arange(self.used) + 0.5) * self.width

    @property
    def end(self) -> float:
        return self.origin + self.used * self.width

    @property
    def low(self) -> Array:
        return np.asarray(self._low[:, : self.used])

    @property
    def high(self) -> Array:
        return np.asarray(self._high[:, : self.used])

    @property
    def mean(self) -> Array:
        return ratio(self._total[:, : self.used], self._count[:, : self.used])


def ratio(total: Array, count: Array) -> Array:
    """NaN where nothing was counted."""
    return np.where(count > 0, total / np.maximum(count, 1), np.nan)
