"""Plays a recording as if it were a device: paced, and able to pause, seek and loop."""

import math
import time
from collections.abc import Callable, Iterator
from heapq import merge
from pathlib import Path
from typing import Any

from neurocli.errors import NeuroError
from neurocli.formats.options import ReadOptions
from neurocli.formats.readers import open_recording
from neurocli.formats.recording import Recording
from neurocli.formats.timeline import interleave
from neurocli.records.codec import sample_count, samples_before, slice_chunk
from neurocli.records.types import (
    EVENT_TYPES,
    SAMPLE_TYPES,
    Record,
    is_number,
    main_stream,
    make_gap,
    sessions_of,
)
from neurocli.sources.spec import SourceSpec

PACED_CHUNK_SECONDS = 1 / 32
_SIDE_CHUNK_STEPS = 3  # a headset also sends its pulse and motion less often than its EEG
_OF_THE_OLD_SESSION = ("session", "sid", "seq", "via", "sessions")


def _sleep(seconds: float) -> bool:
    if seconds > 0:
        time.sleep(seconds)
    return False


class Player:
    """Whatever is done to it, the `t` and `n` of the samples that come out only rise.

    `wait(seconds)` sleeps; it may call the controls meanwhile, and returns True if it did.
    """

    def __init__(
        self,
        recording: Recording,
        speed: float | None = 1.0,
        loop: bool = False,
        chunk: int | None = None,
        wait: Callable[[float], bool] = _sleep,
    ) -> None:
        self.recording = recording
        self.header = played_header(recording.header)
        self.speed = speed
        self.loop = loop
        self.paused = False
        self.position = 0.0
        self._chunk = chunk
        self._wait = wait
        self._seek_to: float | None = None
        self._pace_from: tuple[float, float] | None = None  # monotonic time, and data time then
        self._shift = 0.0  # added to the file's times
        self._n_shift: dict[str, int] = {}
        self._next: dict[str, tuple[float, int]] = {}  # t and n of each stream's next sample
        self._end = recording.start
        self._jumped = False

    def pause(self) -> None:
        self.paused = True

    def resume(self) -> None:
        self.paused = False
        self._pace_from = None

    def set_speed(self, speed: float | None) -> None:
        self.speed = speed
        self._pace_from = None

    def pace_from(self, monotonic: float, t: float) -> None:
        self._pace_from = monotonic, t

    def seek(self, position: float) -> None:
        self._seek_to = self.position = max(0.0, position)

    @property
    def seeking(self) -> bool:
        return self._seek_to is not None

    def play(self) -> Iterator[Record]:
        """The records after the header, up to the end. After a `seek` it can be called again."""
        while True:
            offset, self._seek_to = self._seek_to, None
            if offset is not None:
                yield from self._jump(self.recording.start + offset, "seek")
            began = self._end
            yield from self._play_from(offset or 0.0)
            if self.seeking:
                continue
            if not self.loop or (self._end == began and not offset):
                return
            yield from self._jump(self.recording.start, "loop")

    def _play_from(self, offset: float) -> Iterator[Record]:
        if self.header["streams"] != self.recording.header["streams"]:
            self.header = played_header(self.recording.header)
            yield self.header
        after_header = False
        for record in self._rechunked(self._from(offset)):
            if record["type"] == "header":
                after_header = True
                yield self.header
                continue
            if after_header and is_number(record.get("t")):
                after_header = False
                yield from self._jump(record["t"], "another recording follows")
            self._hold_until_due(record)
            if self.seeking:
                return
            yield self._restamped(record)

    def _from(self, offset: float) -> Iterator[Record]:
        begin = self.recording.start + offset
        streams = self.recording.header["streams"]
        for record in self.recording.records(offset):
            kind = record["type"]
            if kind == "header":
                streams = record["streams"]
            if not offset or not is_number(record.get("t")) or record["t"] >= begin:
                yield record
            elif kind in SAMPLE_TYPES:
                count = sample_count(record["data"], len(streams[kind]["channels"]))
                skip = samples_before(begin, record["t"], streams[kind]["rate"])
                if skip < count:
                    yield slice_chunk(record, streams[kind], skip, count)

    def _rechunked(self, records: Iterator[Record]) -> Iterator[Record]:
        """Splits long chunks, taking streams that cover the same stretch in turn."""
        together: dict[str, Record] = {}
        try:
            for record in records:
                kind = record["type"]
                if kind in together or kind not in SAMPLE_TYPES:
                    yield from self._split(together)
                    together = {}
                if kind in SAMPLE_TYPES:
                    together[kind] = record
                    continue
                if kind == "header":
                    self.header = played_header(record)
                yield record
        except NeuroError:
            yield from self._split(together)  # what came before the damage is good
            raise
        yield from self._split(together)

    def _split(self, chunks: dict[str, Record]) -> Iterator[Record]:
        streams = self.header["streams"]
        if not chunks or (self.speed is None and not self._chunk):
            return iter(chunks.values())
        rate = streams[main := main_stream(streams)]["rate"]
        step = (self._chunk or max(1, round(rate * PACED_CHUNK_SECONDS * (self.speed or 1)))) / rate
        side_step = step if self._chunk else _SIDE_CHUNK_STEPS * step
        steps = {kind: step if kind == main else side_step for kind in chunks}
        if not self._chunk and all(self._seconds(c) <= 2 * steps[kind] for kind, c in chunks.items()):
            return iter(chunks.values())
        pieces = [interleave({kind: [chunk]}, streams, step=steps[kind]) for kind, chunk in chunks.items()]
        return merge(*pieces, key=self._last_sample_time)

    def _seconds(self, chunk: Record) -> float:
        info = self.header["streams"][chunk["type"]]
        return float(sample_count(chunk["data"], len(info["channels"])) / info["rate"])

    def _last_sample_time(self, chunk: Record) -> float:
        return float(chunk["t"] + self._seconds(chunk) - 1 / self.header["streams"][chunk["type"]]["rate"])

    def _sets_the_pace(self, kind: str) -> bool:
        """Samples do, and an event goes where it lies among them. Saved metrics come without any."""
        if kind in SAMPLE_TYPES or not self.header["streams"]:
            return True
        return not self._next and kind not in EVENT_TYPES

    def _hold_until_due(self, record: Record) -> None:
        """Deadlines are absolute, so lateness never adds up."""
        kind, due = record["type"], record.get("t")
        if kind in SAMPLE_TYPES:
            due = self._last_sample_time(record)
        elif kind == "gap":
            self._pace_from = None  # nobody wants to sit through a hole
        if not self._sets_the_pace(kind):
            due = None
        while not self.seeking:
            if self.paused:
                self._wait(math.inf)
                continue
            delay = 0.0
            if self.speed is not None and is_number(due):
                self._pace_from = self._pace_from or (time.monotonic(), record["t"])
                delay = self._pace_from[0] + (due - self._pace_from[1]) / self.speed - time.monotonic()
            if not self._wait(max(delay, 0.0)):
                return

    def _jump(self, file_time: float, reason: str) -> Iterator[Record]:
        """Goes on at `file_time`, moved later if the clock would otherwise run back."""
        self._shift = max(self._shift, self._end - file_time)
        self._n_shift.clear()
        self._jumped = True
        self._pace_from = None
        for stream, (t, _) in self._next.items():
            yield self._with_index(make_gap(t, stream, file_time + self._shift - t, reason))

    def _restamped(self, record: Record) -> Record:
        out = detached(record)
        kind = out["type"]
        if kind in ("trigger", "gesture", "feedback"):
            out["replayed"] = True
        elif kind == "stim":
            out.pop("latency_ms", None)  # it went with the old `rx`
        if kind in ("stim", "gesture") and is_number(out.get("onset")):
            out["onset"] += self._shift
        if not is_number(out.get("t")):
            return out
        out["t"] += self._shift
        if kind not in SAMPLE_TYPES:
            if self._sets_the_pace(kind):
                self._advance(out["t"])
            return self._with_index(out) if self._jumped or "n" not in out else {**out, "rx": time.time()}
        info = self.header["streams"][kind]
        if kind not in self._n_shift:
            self._n_shift[kind] = self._index_at(kind, out["t"]) - out["n"] if kind in self._next else 0
        out["n"] += self._n_shift[kind]
        count = sample_count(out["data"], len(info["channels"]))
        self._next[kind] = (out["t"] + count / info["rate"], out["n"] + count)
        self._advance(self._next[kind][0])
        out["rx"] = time.time()
        return out

    def _advance(self, t: float) -> None:
        self._end = max(self._end, t)
        self.position = t - self._shift - self.recording.start

    def _index_at(self, stream: str, t: float) -> int:
        next_t, next_n = self._next.get(stream, (self.recording.start, 0))
        return int(next_n + round((t - next_t) * self.header["streams"][stream]["rate"]))

    def _with_index(self, event: Record) -> Record:
        stream = main_stream(self.header["streams"])
        index = {"n": max(0, self._index_at(stream, event["t"]))} if stream else {}
        return {**event, **index, "rx": time.time()}


def played_header(header: Record) -> Record:
    """`copy_of` is how whatever is made from it is found when one of those sessions is deleted."""
    kept = {
        key: value for key, value in detached(header).items() if key not in ("played", "played_file", "until")
    }
    return {**kept, "live": False, **({"copy_of": sids} if (sids := sessions_of(header)) else {})}


def detached(record: Record) -> dict[str, Any]:
    return {key: value for key, value in record.items() if key not in _OF_THE_OLD_SESSION}


def open_playable(spec: SourceSpec) -> Recording:
    if spec.kind == "sim":
        from neurocli.sources.sim import SimRecording

        return SimRecording(spec.name, spec.options)
    return open_recording(Path(spec.name), ReadOptions.parse(spec.options))
