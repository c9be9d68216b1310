"""Turns the samples of one BrainFlow buffer into records."""

import time
from collections.abc import Iterator
from itertools import pairwise

from neurocli.records.samples import Array
from neurocli.records.types import Record
from neurocli.sources.board_layout import Layout, Tap
from neurocli.sources.live import device_note
from neurocli.sources.packet_loss import LossCount

_OLDEST_STAMP = 5.0  # a stamp further than this from now is on some other clock


def arrival(stamp: float) -> float:
    now = time.time()
    return stamp if 0 <= now - stamp < _OLDEST_STAMP else now


class Preset:
    def __init__(self, layout: Layout, number: int) -> None:
        rows = layout.rows(number)
        self.number, self.height, self.rate = number, rows["num_rows"], rows["sampling_rate"]
        self.stamp_row: int = rows["timestamp_channel"]
        self.lost = 0
        self._marker_row, self._counter_row = rows["marker_channel"], rows.get("package_num_channel")
        self._battery_row = None if layout.model == "synthetic" else rows.get("battery_channel")
        self._battery = 0
        self._first, *self._others = (tap for tap in layout.taps if tap.preset == number)
        counter = layout.counter(number)
        self._losses = LossCount(counter, self.rate) if counter else None
        self._n = 0

    def records(self, data: Array) -> Iterator[Record]:
        """`data` is the buffer's rows × samples. It is split wherever packets were lost."""
        stamps = data[self.stamp_row].tolist()
        breaks = self._losses and self._losses.breaks(data[self._counter_row].tolist(), stamps)
        if not breaks:
            yield from self._chunks(data, stamps)
        else:
            for (first, lost), (stop, _) in pairwise([(0, 0), *breaks, (len(stamps), 0)]):
                self._n += lost
                self.lost += lost
                if stop > first:
                    yield from self._chunks(data[:, first:stop], stamps[first:stop])
        if self._battery_row is not None:
            yield from self._battery_notes(float(data[self._battery_row, -1]))

    def _chunks(self, data: Array, stamps: list[float]) -> Iterator[Record]:
        tap = self._first
        chunk = {"type": tap.stream, "n": self._n, "rx": arrival(stamps[-1])}
        chunk["data"] = data.take(tap.rows, 0).tolist()
        if any(markers := data[self._marker_row].tolist()):
            chunk["marks"] = [(index, f"{value:.15g}") for index, value in enumerate(markers) if value]
        yield chunk
        for tap in self._others:
            if (first := -self._n % tap.every) < len(stamps):
                yield self._thinned(tap, first, data, stamps)
        self._n += len(stamps)

    def _thinned(self, tap: Tap, first: int, data: Array, stamps: list[float]) -> Record:
        taken = data[tap.rows, first :: tap.every]
        values = taken.astype(object)
        values[:, ~taken.any(axis=0)] = None  # the sensor has not reported yet
        n, rx = (self._n + first) // tap.every, arrival(stamps[first :: tap.every][-1])
        return {"type": tap.stream, "n": n, "rx": rx, "data": values.tolist()}

    def _battery_notes(self, level: float) -> Iterator[Record]:
        if 0 < level <= 100 and round(level) != self._battery:  # it is 0 until the first report
            self._battery = round(level)
            yield device_note(battery=self._battery)
