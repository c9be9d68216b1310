"""A few numbers for each channel, which tell whether two files hold the same signal but for rounding.

They are its extremes, and its steps from sample to sample summed with random signs into a few buckets. The
distance between two such sums estimates that between the whole signals (the CountSketch of Charikar, Chen and
Farach-Colton 2002). Neither changes where a format repeats a sample to fill a hole or its last block.
"""

from hashlib import shake_128

import numpy as np

from neurocli.history.minutes import pack
from neurocli.records.samples import Array

_BUCKETS = 8
_SIGNS = np.unpackbits(np.frombuffer(shake_128(b"outline").digest(8191), np.uint8)) * 2.0 - 1
_EDF_LEVELS = 2**16 - 1
_FLOAT32_ERROR = 2.0**-22


class Outline:
    def __init__(self, channels: int) -> None:
        self._last, self._low, self._high = np.full((3, channels), np.nan)
        self._sums = np.zeros((channels, _BUCKETS))
        self._origin: int | None = None
        self._length = 0

    def add(self, samples: Array, n: int) -> None:
        """`n` is the index of the first of them."""
        if len(samples) != len(self._last) or not samples.size:
            return
        self._origin = n if self._origin is None else self._origin
        places = n - self._origin + np.arange(samples.shape[1])
        held = _held(np.column_stack([self._last, samples]))
        steps = np.nan_to_num(np.diff(held)) * _SIGNS[places % len(_SIGNS)]
        self._sums += steps @ np.eye(_BUCKETS)[places % _BUCKETS]
        self._low = np.fmin(self._low, np.fmin.reduce(samples, axis=1))
        self._high = np.fmax(self._high, np.fmax.reduce(samples, axis=1))
        self._last, self._length = held[:, -1], int(places[-1]) + 1

    def packed(self) -> bytes | None:
        if self._origin is None:
            return None
        table = np.column_stack([self._low, self._high, self._sums / np.sqrt(max(self._length, 1))])
        return pack(np.nan_to_num(table))


def is_same_signal(one: bytes, other: bytes) -> bool:
    """Whether in every channel they differ by less than one step of 16 bits over its range."""
    if len(one) != len(other):
        return False
    a, b = (np.frombuffer(blob, "<f4").reshape(-1, 2 + _BUCKETS).astype(float) for blob in (one, other))
    step = (a[:, 1] - a[:, 0]) / _EDF_LEVELS + np.abs(a[:, :2]).max(1) * _FLOAT32_ERROR
    apart = np.maximum(np.abs(a - b)[:, :2].max(1), np.linalg.norm((a - b)[:, 2:], axis=1))
    return bool(a[:, 2:].any() and (apart <= step).all())


def _held(samples: Array) -> Array:
    """Each missing sample repeats the one before."""
    if not (missing := np.isnan(samples)).any():
        return samples
    known = np.where(missing, 0, np.arange(samples.shape[1]))
    return np.take_along_axis(samples, np.maximum.accumulate(known, axis=1), axis=1)
