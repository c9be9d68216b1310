"""The mean spectrum of each channel, and the channels' mean over time."""

import numpy as np

from neurocli.dsp.columns import Columns, ratio
from neurocli.records.samples import Array

_COLUMNS = 1024
_MOST_ROWS = 512


class Spectra:
    def __init__(self, names: list[str], freqs: Array, first: float, step: float, method: str) -> None:
        """`first` is the middle of the first window, and `step` the time from one to the next."""
        self.names, self.freqs, self.method = names, freqs, method
        self._total = np.zeros((len(names), len(freqs)))
        self.counts = np.zeros(len(names))
        self.windows = 0
        self._rows = np.arange(0, len(freqs), -(-len(freqs) // _MOST_ROWS))
        self._sizes = np.diff(self._rows, append=len(freqs))
        self.row_freqs = np.add.reduceat(freqs, self._rows) / self._sizes
        self.over_time = Columns(len(self._rows), first - step / 2, step, _COLUMNS)

    def add(self, t: Array, power: Array, usable: Array) -> None:
        """`power` is (channels, windows, frequencies) and `usable` (channels, windows)."""
        kept = np.where(usable[..., None], power, 0.0)
        self._total += kept.sum(1)
        self.counts += usable.sum(1)
        self.windows += len(t)
        mean = ratio(kept.sum(0), usable.sum(0)[:, None]).T
        self.over_time.add(t, np.add.reduceat(mean, self._rows) / self._sizes[:, None])

    @property
    def power(self) -> Array:
        """NaN for a channel that never was usable."""
        return ratio(self._total, self.counts[:, None])
