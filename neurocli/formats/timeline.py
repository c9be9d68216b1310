"""Merges streams of chunks and a list of events into one order of time."""

import math
from collections.abc import Iterable, Iterator, Mapping

from neurocli.records.codec import sample_count, samples_before, slice_chunk
from neurocli.records.types import Record


class _Track:
    """The unread rest of one stream."""

    def __init__(self, chunks: Iterable[Record], info: Record) -> None:
        self._chunks = iter(chunks)
        self._info = info
        self._load()

    def _load(self) -> None:
        self._used = self._count = 0
        for chunk in self._chunks:
            self._chunk = chunk
            self._count = sample_count(chunk["data"], len(self._info["channels"]))
            if self._count:
                break

    @property
    def next_time(self) -> float:
        return float(self._chunk["t"] + self._used / self._info["rate"]) if self._count else math.inf

    def take_before(self, horizon: float) -> Iterator[Record]:
        while self._count:
            stop = min(self._count, samples_before(horizon, self._chunk["t"], self._info["rate"]))
            if stop <= self._used:
                return
            whole = stop - self._used == self._count
            yield self._chunk if whole else slice_chunk(self._chunk, self._info, self._used, stop)
            self._used = stop
            if stop == self._count:
                self._load()


def interleave(
    chunks: Mapping[str, Iterable[Record]],
    streams: Mapping[str, Record],
    events: Iterable[Record] = (),
    step: float = 1.0,
) -> Iterator[Record]:
    """Chunks of at most `step` seconds, cut so that each event follows exactly the samples before it.

    Each stream's chunks, and the events, must be in order already. All are read lazily.
    """
    tracks = [_Track(stream, streams[name]) for name, stream in chunks.items()]
    pending = iter(events)
    event = next(pending, None)
    while True:
        horizon = min((track.next_time for track in tracks), default=math.inf) + step
        event_is_due = event is not None and event["t"] < horizon
        if event is not None and event_is_due:
            horizon = event["t"]
        if horizon == math.inf:
            return
        for track in tracks:
            yield from track.take_before(horizon)
        if event is not None and event_is_due:
            yield event
            event = next(pending, None)
