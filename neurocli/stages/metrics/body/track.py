"""The recent samples of one stream, to be read up to any time."""

import math

import numpy as np

from neurocli.records.codec import sample_count
from neurocli.records.samples import Array, to_array
from neurocli.records.types import Record
from neurocli.stages.metrics.metric import MissingError
from neurocli.stages.windows import Position

ROUNDING = 1e-5
_BREAK_SECONDS = 3.0
"""A shorter hole is bridged. A longer one is silence, and what follows it starts afresh."""
_MOST_PENDING = 512
_MOST_LEAD = 300.0
"""Samples wait this long for a clock that has stopped."""


class Track:
    def __init__(self, label: str, info: Record, span: float, lag: float) -> None:
        """Reads reach back at most `span` seconds, and end `lag` before the time asked for."""
        self.label, self.info, self.lag = label, info, lag
        self.rate: float = info["rate"]
        self.channels: list[str] = info["channels"]
        self.end: float | None = None
        """Just after the newest sample."""
        self.asked = -math.inf
        """No earlier time will be asked for."""
        self._kept_seconds = span + lag + 2 * _BREAK_SECONDS
        self._pending: list[Record] = []
        self._position = Position(self.rate)
        self._times, self._samples = np.empty(0), np.empty((len(self.channels), 0))

    def feed(self, chunk: Record) -> None:
        self._pending.append(chunk)
        self.end = chunk["t"] + sample_count(chunk["data"], len(self.channels)) / self.rate
        if len(self._pending) > _MOST_PENDING:
            self._settle()

    def mark_gap(self) -> None:
        self._pending.append({"type": "gap"})
        if len(self._pending) > _MOST_PENDING:
            self._settle()

    def recent(self, until: float, seconds: float) -> Array:
        """Up to `seconds` of samples since the last break, with NaN in short holes."""
        self._settle()
        stop = int(np.searchsorted(self._times, until + ROUNDING))
        first = max(0, stop - round((seconds + _BREAK_SECONDS) * self.rate))
        present = first + np.flatnonzero(~np.isnan(self._samples[:, first:stop]).all(0))
        if not present.size and self._times[:1].min(initial=math.inf) > until:
            raise MissingError(f"no {self.label} has come yet")
        if not present.size or until - self._times[present[-1]] > min(seconds, _BREAK_SECONDS) + ROUNDING:
            raise MissingError(f"the {self.label} has gone silent")
        breaks = np.flatnonzero(np.diff(present) > _BREAK_SECONDS * self.rate)
        start, stop = present[breaks[-1] + 1 if breaks.size else 0], present[-1] + 1
        return np.ascontiguousarray(self._samples[:, max(start, stop - round(seconds * self.rate)) : stop])

    def _settle(self) -> None:
        if not self._pending:
            return
        times, parts = [self._times], [self._samples]
        pending, self._pending = self._pending, []
        for chunk in pending:
            if chunk["type"] == "gap":
                self._position = Position(self.rate)
            elif (samples := to_array(chunk["data"], len(self.channels))).size:
                self._place(chunk, samples, times, parts)
        newest_start = times[-1][0] if len(times) > 1 else -math.inf
        all_times = np.concatenate(times)
        first = np.searchsorted(all_times, max(self.asked, newest_start - _MOST_LEAD) - self._kept_seconds)
        first = min(first, max(0, all_times.size - 1))
        self._times, self._samples = all_times[first:], np.concatenate(parts, axis=1)[:, first:]

    def _place(self, chunk: Record, samples: Array, times: list[Array], parts: list[Array]) -> None:
        count, afresh = samples.shape[1], self._position.next_n == 0
        follows = self._position.advance(chunk, count) and not afresh
        begins = self._position.time_of(self._position.next_n - count)
        last = times[-1][-1] if times[-1].size else begins
        if not follows and begins < last:  # time ran backwards, as after a seek
            times[:], parts[:] = [np.empty(0)], [samples[:, :0]]
            self.asked = min(self.asked, begins)
        elif not follows and (lost := round(min(begins - last, 2 * _BREAK_SECONDS) * self.rate) - 1) > 0:
            times.append(last + np.arange(1, lost + 1) / self.rate)
            parts.append(np.full((len(self.channels), lost), np.nan))
        times.append(begins + np.arange(count) / self.rate)
        parts.append(samples)
