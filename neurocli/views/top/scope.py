"""The last seconds of one stream, and their picture in braille dots."""

import math

import numpy as np

from neurocli.records.samples import Array
from neurocli.records.types import Record

KEPT_SECONDS = 14.0
BANDS = {"eeg": (1.0, 40.0), "ecg": (0.5, 40.0), "eog": (0.3, 20.0), "ppg": (0.5, 8.0)}
_FASTEST = 1000  # a faster stream is averaged down
_JITTER_SECONDS = 0.1
_SETTLING_SECONDS = 2.0
_DOTS = np.array([[1, 8], [2, 16], [4, 32], [64, 128]])


class Scope:
    """A ring of samples. It filters only when drawn, so channels out of sight cost next to nothing."""

    def __init__(self, kind: str, info: Record) -> None:
        self.kind = kind
        self.names: list[str] = info["channels"]
        self._step = math.ceil(info["rate"] / _FASTEST)
        self.rate: float = info["rate"] / self._step
        low, high = BANDS.get(kind, (0.0, 0.0))
        self.band = (low, min(high, self.rate / 2)) if low and self.rate > 8 * low else None
        self._ring = np.full((len(self.names), math.ceil(KEPT_SECONDS * self.rate) + 2), np.nan, np.float32)
        self._left_over = np.empty((len(self.names), 0))
        self._count = 0
        self.end: float | None = None

    def add(self, t: float, samples: Array) -> None:
        late = 0.0 if self.end is None else t - self.end
        if abs(late) > max(_JITTER_SECONDS, 2 / self.rate):
            lost = round(late * self.rate) if 0 < late < KEPT_SECONDS else self._ring.shape[1]
            self._write(np.full((len(self.names), lost), np.nan))
        self.end = t + samples.shape[1] / self.rate / self._step
        if self._step > 1:
            samples = np.concatenate([self._left_over, samples], axis=1)
            whole = samples.shape[1] // self._step
            samples, self._left_over = np.split(samples, [whole * self._step], axis=1)
            samples = samples.reshape(len(samples), whole, self._step).mean(2)
        self._write(samples)

    def _write(self, samples: Array) -> None:
        size = self._ring.shape[1]
        self._count += samples.shape[1]
        kept = samples[:, -size:]
        self._ring[:, np.arange(self._count - kept.shape[1], self._count) % size] = kept

    def envelope(self, channels: slice, seconds: float, columns: int) -> tuple[Array, Array]:
        """The least and greatest value in each column, about the channel's middle; NaN where there is none."""
        length = min(self._ring.shape[1], math.ceil((seconds + _SETTLING_SECONDS) * self.rate) + 1)
        first = self._count - length
        x = self._ring[channels].take(np.arange(first, self._count), axis=1, mode="wrap").astype(float)
        x = for_display(x, self.rate, self.band)
        # Columns are tied to the sample count, so that a wave keeps its shape as it scrolls.
        each = seconds * self.rate / columns
        edges = (np.arange(-columns, 1) + self._count // each) * each - first
        starts = np.clip(edges.astype(int), 0, length - 1)
        low, high = (pick.reduceat(x, starts, axis=1)[:, :-1] for pick in (np.fmin, np.fmax))
        return low, high


def for_display(x: Array, rate: float, band: tuple[float, float] | None) -> Array:
    """Without its offset, and without what is outside `band`. Missing samples stay missing."""
    missing, places = np.isnan(x), np.arange(x.shape[1])
    filled = np.zeros_like(x)
    for row, values, there in zip(filled, x, ~missing, strict=True):
        if there.any():
            row[:] = np.interp(places, places[there], values[there] - values[there].mean())
    if band:
        mirrored = np.concatenate([filled, filled[:, ::-1]], axis=1)
        hz = np.fft.rfftfreq(mirrored.shape[1], 1 / rate)
        gain = hz**4 / (hz**4 + band[0] ** 4) * np.clip((1.15 - hz / band[1]) / 0.15, 0, 1)
        filled = np.fft.irfft(np.fft.rfft(mirrored) * gain)[:, : x.shape[1]]
    return np.where(missing, np.nan, filled)


def braille(low: Array, high: Array, limit: float, rows: int) -> list[str]:
    """One channel from +`limit` at the top to −`limit`. Two columns make a character."""
    dots = 4 * rows
    top, bottom = (np.clip(np.floor((1 - v / limit) * dots / 2), 0, dots - 1) for v in (high, low))
    there = ~np.isnan(top)
    # Each column reaches to the one before it, so a steep wave stays one line.
    top[1:], bottom[1:] = np.fmin(top[1:], bottom[:-1] + 1), np.fmax(bottom[1:], top[:-1] - 1)
    levels = np.arange(dots)[:, None]
    lit = ((levels >= top) & (levels <= bottom) & there).reshape(rows, 4, -1, 2)
    codes = (lit * _DOTS[:, None, :]).sum((1, 3))
    return [row.tobytes().decode("utf-32-le") for row in np.where(codes, codes + 0x2800, 32).astype("<u4")]
