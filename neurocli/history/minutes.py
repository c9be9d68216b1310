"""How metrics are stored: means over 2 s epochs, a minute of them to a row."""

import numpy as np
from numpy.typing import NDArray

from neurocli.dsp.spectrum import BANDS
from neurocli.history.epoch_layout import EPOCHS_PER_MINUTE, deflate, inflate, is_usable

Table = NDArray[np.floating]

SIGNAL_KEYS = ("clean", "good")
"""The first columns of every session: the share of windows with a clean channel, and of channels judged good.

`clean` is NaN only in an epoch that was not measured.
"""
CHANNEL_KEYS = ("good", *(f"{band}_abs" for band in BANDS))
"""Kept for each channel, once a minute."""


def pack(values: Table) -> bytes:
    """Little-endian float32."""
    with np.errstate(over="ignore"):
        return values.astype("<f4").tobytes()


def pack_epochs(epochs: Table) -> bytes:
    """Metric after metric, rounded to 12 bits of mantissa, which halves the store."""
    bits = np.frombuffer(pack(epochs.T), "<u4")
    return deflate(((bits + 0x400) & 0xFFFFF800).astype("<u4").tobytes())


def unpack_epochs(blob: bytes, width: int) -> Table:
    """(30, width). Columns that the session gained later are NaN."""
    return _widened(np.frombuffer(inflate(blob), "<f4").reshape(-1, EPOCHS_PER_MINUTE).T, width)


def unpack_means(blob: bytes, width: int) -> Table:
    """(1, width)."""
    return _widened(np.frombuffer(blob, "<f4")[None], width)


def unpack_channels(blob: bytes, count: int) -> Table:
    """(len(CHANNEL_KEYS), count)."""
    return _widened(np.frombuffer(blob, "<f4").reshape(len(CHANNEL_KEYS), -1), count)


def _widened(table: Table, width: int) -> Table:
    if table.shape[1] >= width:
        return table[:, :width]
    return np.pad(table, ((0, 0), (0, width - table.shape[1])), constant_values=np.nan)


def usable_epochs(epochs: Table) -> NDArray[np.bool_]:
    return np.asarray(is_usable(epochs[:, 0], epochs[:, 1]))


def column_means(table: Table, weights: Table | None = None) -> Table:
    """NaN for a column with no value, without NumPy's warning."""
    present = np.isfinite(table)
    weighed = present if weights is None else present * weights[:, None]
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.asarray((np.where(present, table, 0) * weighed).sum(0, dtype=float) / weighed.sum(0))


class Sums:
    """Running means in the cells of a table whose width is not known beforehand."""

    def __init__(self, rows: int) -> None:
        self._sums = np.zeros((2, rows, 0))

    def add(self, row: int, columns: list[int], values: list[float]) -> None:
        if (lacking := max(columns, default=-1) + 1 - self._sums.shape[2]) > 0:
            self._sums = np.pad(self._sums, ((0, 0), (0, 0), (0, lacking)))
        self._sums[0, row, columns] += values
        self._sums[1, row, columns] += 1

    def means(self, width: int) -> Table:
        with np.errstate(invalid="ignore"):
            return _widened(self._sums[0] / self._sums[1], width)
