"""Boils the EEG down to what a screen can show: each column's lowest and highest value, and a spectrum."""

import math
from base64 import b64encode

import numpy as np

from neurocli.dsp import filters, spectrum
from neurocli.records.samples import Array, as_array
from neurocli.records.types import Record

COLUMNS_PER_SECOND = 128
MAX_CHANNELS = 256
MAX_FRAME_BYTES = 48_000
STEP_UV = 0.25
MISSING = -32768
_LOW_HZ, _HIGH_HZ = 1.0, 40.0
_SPECTRUM_SECONDS, _SPECTRUM_HZ = 4, 65


class Reducer:
    def __init__(self, header: Record) -> None:
        self._header = header
        eeg = header["streams"]["eeg"]
        self.rate: float = eeg["rate"]
        self.channels: list[str] = eeg["channels"][:MAX_CHANNELS]
        self.band = [hz if hz < 0.45 * self.rate else None for hz in (_LOW_HZ, _HIGH_HZ)]
        notches = [hz for hz in filters.MAINS if hz < 0.49 * self.rate]
        self._sections = filters.design(self.rate, self.band[0], self.band[1], notches, 2, 1)
        self._per_column = math.ceil(self.rate / COLUMNS_PER_SECOND)
        self._bad: Record = {}
        self._end = 0.0
        self.restart()

    def restart(self) -> None:
        """After a gap."""
        count = len(self.channels)
        self._filter = filters.RunningFilter(self._sections, count)
        self._was_missing = np.ones((count, 1), bool)
        self._fresh: list[Array] = []
        self._raw, self._leftover = np.empty((count, 0)), np.empty((count, 0))

    def add(self, chunk: Record) -> None:
        samples = as_array(chunk, self._header)
        self._fresh.append(samples[:MAX_CHANNELS])
        self._end, self._bad = chunk["t"] + samples.shape[1] / self.rate, chunk.get("bad") or {}

    def frame(self, max_bytes: int = MAX_FRAME_BYTES) -> Record | None:
        """The columns since the last frame; the newest, if there are too many. `t` is the first one's."""
        if not (y := self._filtered()).shape[1]:
            return None
        count, spare = divmod(y.shape[1], self._per_column)
        self._leftover = y[:, y.shape[1] - spare :]
        columns = y[:, : y.shape[1] - spare].reshape(len(y), count, self._per_column)
        columns = columns[:, -max(1, max_bytes // (4 * len(y))) :]
        if not columns.size:
            return None
        extremes = np.stack([np.fmin.reduce(columns, 2).T, np.fmax.reduce(columns, 2).T], axis=-1)
        steps = np.nan_to_num(np.clip(np.round(extremes / STEP_UV), -32767, 32767), nan=MISSING)
        return {
            "type": "traces",
            "t": self._end - (spare + columns.shape[1] * self._per_column) / self.rate,
            "dt": self._per_column / self.rate,
            "data": b64encode(steps.astype("<i2").tobytes()).decode(),  # column, channel, low and high
        }

    def _filtered(self) -> Array:
        x, self._fresh = np.concatenate([self._raw[:, :0], *self._fresh], axis=1), []
        if not x.shape[1]:
            return x
        self._raw = np.concatenate([self._raw, x], axis=1)[:, -math.ceil(_SPECTRUM_SECONDS * self.rate) :]
        missing = np.concatenate([self._was_missing, np.isnan(x)], axis=1)
        self._was_missing = missing[:, -1:]
        y = self._filter.apply(x, missing[:, :-1] & ~missing[:, 1:])
        return np.concatenate([self._leftover, y], axis=1)

    def spectrum(self) -> Record:
        """Unfiltered, in dB: the median and the range of the channels that are whole and not faulty."""
        message: dict[str, object] = {"type": "spectrum", "channels": 0}
        x = self._raw[[name not in self._bad for name in self.channels]]
        if x.shape[1] < max(self.rate, 16) or not len(x := x[np.ptp(x, axis=1) > 0]):
            return message
        length = round(max(self.rate, 16))
        hz = spectrum.frequencies(length, self.rate)
        shown = (hz > 0) & (hz <= _SPECTRUM_HZ)
        decibels = 10 * np.log10(spectrum.welch(x, self.rate, length)[:, shown] + 1e-12)
        low, median, high = np.percentile(decibels, (0, 50, 100), axis=0).round(1).tolist()
        return message | {
            "channels": len(x),
            "hz": hz[shown].tolist(),
            "low": low,
            "median": median,
            "high": high,
        }
