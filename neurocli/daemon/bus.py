"""One session's records: numbered, kept for a while, and handed to each listener."""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from heapq import merge
from typing import Any

from neurocli.daemon.wire import RING_SECONDS
from neurocli.errors import NeuroError
from neurocli.records.codec import decode, encode, sample_count, samples_before, slice_chunk
from neurocli.records.types import EVENT_TYPES, SAMPLE_TYPES, Record, main_stream

RING_BYTES = 384 * 2**20
EVENTS_KEPT = 50_000
LOGGED_TYPES = (*EVENT_TYPES, "gesture")
_DERIVED_GRACE, _STREAM_GRACE = 1.0, 0.25
_PIPELINE_GRACE = 30.0


class Message:
    """A record, encoded once for all its readers."""

    __slots__ = ("_packed", "end", "info", "kind", "line", "posted", "record", "seq", "t", "via")

    def __init__(self, record: Record, info: Record | None = None, posted: float = 0.0) -> None:
        self.record: Record | None = record  # dropped after fan-out: the line is a quarter of the size
        self.line = encode(record)
        self.kind: str = record["type"]
        self.via: str | None = record.get("via")
        self.seq: int = record.get("seq", 0)
        self.t: float = record["t"]
        self.info = info
        self.end = self.t + (
            sample_count(record["data"], len(info["channels"])) / info["rate"] if info else 0
        )
        self.posted = posted
        self._packed: bytes | None = None

    def encoded(self, packed: bool) -> bytes:
        if not (packed and self.info):
            return self.line
        line = self._packed or encode(self.record or decode(self.line), packed=True)
        self._packed = line if self.record else None
        return line

    def release(self) -> None:
        self.record = self._packed = None
        self.line = bytes(memoryview(self.line))  # orjson's own takes at least 4 kB, however short it is

    def between(self, begin: float | None, end: float | None) -> "Message | None":
        """The part from `begin` up to `end`, if there is any."""
        if (begin is None or self.t >= begin) and (end is None or self.end < end):
            return self
        if self.info is None:
            return None
        rate = self.info["rate"]
        count = round((self.end - self.t) * rate)
        first = 0 if begin is None else samples_before(begin, self.t, rate)
        stop = count if end is None else min(count, samples_before(end, self.t, rate))
        if first >= stop:
            return None
        return Message(slice_chunk(self.record or decode(self.line), self.info, first, stop), self.info)


@dataclass
class Selection:
    """Which records a listener wants. With no types: the source's, or `via`'s, and the events."""

    types: list[str] = field(default_factory=list)
    via: str | None = None
    duration: float | None = None
    packed: bool = False
    with_decisions: bool = False
    """Also those of any pipeline."""

    def wants(self, message: Message) -> bool:
        kind = message.kind
        if kind in ("gap", "state"):
            return not self.types or kind in self.types or not set(self.types) <= set(EVENT_TYPES)
        if self.types and kind not in self.types:
            return False
        if kind in EVENT_TYPES or message.via == self.via or (self.with_decisions and kind == "decision"):
            return True
        return bool(self.types) and self.via is None and kind not in SAMPLE_TYPES

    @cached_property
    def wants_published(self) -> bool:
        return self.via is not None or not set(self.types) <= {*SAMPLE_TYPES, *EVENT_TYPES}


class Listener:
    """Takes a selection of the bus until its time is up."""

    keeps_session = True
    congested = False

    def __init__(self, selection: Selection) -> None:
        self.selection = selection
        self.since = -math.inf
        self.until: float | None = None
        self.waiting_since = 0.0
        self.overdue_since: float | None = None
        self.ended = False

    @property
    def holds_source(self) -> bool:
        """Whether a source that waits for its readers must wait for this one."""
        return self.congested

    def write(self, line: bytes) -> None:
        """Takes a line that is never dropped, such as a header."""
        raise NotImplementedError

    def catch_up(self, message: Message) -> None:
        """Takes a message from the past, which is never dropped either."""
        self.write(message.encoded(self.selection.packed))

    def deliver(self, message: Message) -> None:
        raise NotImplementedError

    def hold(self, is_held: bool) -> None:
        """While held, it may put by what it is given, to pass that on in one piece."""

    def end(self, error: NeuroError | None = None) -> None:
        raise NotImplementedError


class Bus:
    def __init__(self, header: Record) -> None:
        self.headers: dict[str | None, Record] = {None: header}
        self.listeners: list[Listener] = []
        self.stream_ends: dict[str, float] = {}
        self.now: float | None = None
        """Where the newest of the source's samples end."""
        self._published_until: dict[str, float] = {}
        self._seq = 0
        self._ring: deque[Message] = deque()
        self._ring_bytes = 0
        self._events: deque[Message] = deque(maxlen=EVENTS_KEPT)

    def set_header(self, header: Record, via: str | None = None) -> None:
        self.headers[via] = header
        for listener in self.listeners:
            if listener.selection.via == via:
                listener.write(encode(header))

    def post(self, record: dict[str, Any], at: float) -> Message:
        """`record` must have its `t`. `at` is the steady clock's time."""
        self._seq += 1
        record["seq"] = self._seq
        kind, via = record["type"], record.get("via")
        info = self.headers[via]["streams"][kind] if kind in SAMPLE_TYPES else None
        message = Message(record, info)
        if via is not None and kind not in EVENT_TYPES:
            self._published_until[via] = message.end
        if via is None and info:
            self.stream_ends[kind] = message.end
        if via is None and self._keeps_time(message):
            self.now = message.end
        for listener in list(self.listeners):
            self._offer(listener, message, at)
        self._keep(message)
        return message

    @contextmanager
    def together(self) -> Iterator[None]:
        """What is posted within wakes each reader once."""
        listeners = list(self.listeners)
        for listener in listeners:
            listener.hold(True)
        try:
            yield
        finally:
            for listener in listeners:
                listener.hold(False)

    def attach(self, listener: Listener, at: float, last: float = 0.0, from_start: bool = False) -> None:
        """`last` seconds of the past come first. `from_start` counts what the ring has as still to come."""
        selection = listener.selection
        listener.write(encode(self.headers.get(selection.via) or self.headers[None]))
        listener.waiting_since = at
        self.listeners.append(listener)
        if from_start:
            for message in self._history():
                self._offer(listener, message, at)
        elif self.now is not None:
            listener.since = self.now - last
            end = None if last or selection.duration is None else self.now + selection.duration
            for message in self._history() if last else self._samples_after(self.now):
                if selection.wants(message) and (part := message.between(listener.since, end)):
                    listener.catch_up(part)
        if selection.duration == 0:
            self.detach(listener)

    def detach(self, listener: Listener, error: NeuroError | None = None) -> None:
        if listener in self.listeners:
            self.listeners.remove(listener)
            listener.end(error)

    def end_via(self, via: str) -> None:
        """Nothing more will come under this name: its readers end, and its past is forgotten."""
        for listener in list(self.listeners):
            if listener.selection.via == via:
                self.detach(listener)
        self.headers.pop(via, None)
        self._published_until.pop(via, None)
        self._ring = deque(message for message in self._ring if message.via != via)
        self._ring_bytes = sum(len(message.line) for message in self._ring)

    def expire(self, at: float, outage: NeuroError | None, pipeline: str | None = None) -> None:
        """Ends listeners whose time is up though the last of their records never came.

        `outage` is given once a stall has lasted too long to wait out. It is the error of those it cuts short.
        `pipeline` names one that is running and publishes steadily, so that it is worth waiting for.
        """
        for listener in list(self.listeners):
            duration = listener.selection.duration
            grace = _DERIVED_GRACE if listener.selection.wants_published else _STREAM_GRACE
            if pipeline and self._is_behind(pipeline, listener):
                grace = _PIPELINE_GRACE
            if listener.overdue_since is not None:
                if outage or at - listener.overdue_since > grace:
                    self.detach(listener)
            elif outage and duration is not None and at - listener.waiting_since >= duration:
                self.detach(listener, outage)

    def _is_behind(self, pipeline: str, listener: Listener) -> bool:
        selection = listener.selection
        if listener.until is None or self.now is None:
            return False
        due = min(listener.until, self.now - _DERIVED_GRACE / 2)  # a paused source gives it no more
        reads_it = selection.wants_published and selection.via in (None, pipeline)
        return reads_it and self._published_until.get(pipeline, -math.inf) < due

    def _keeps_time(self, message: Message) -> bool:
        main = main_stream(self.headers[None]["streams"])
        return message.kind == main if main else message.kind not in EVENT_TYPES

    def _offer(self, listener: Listener, message: Message, at: float) -> None:
        selection = listener.selection
        if message.t < listener.since < message.end and message.via is None and not self._keeps_time(message):
            # Pulse and motion come in longer chunks, so the first may have begun before the EEG's.
            if not (rest := message.between(listener.since, None)):
                return
            message = rest
        if not listener.ended and (
            selection.duration is None or (listener.until is not None and message.end < listener.until - 2e-6)
        ):  # its end is not in sight, as for nearly every record
            if selection.wants(message):
                listener.deliver(message)
            return
        keeps_time = selection.duration is not None and message.via is None and self._keeps_time(message)
        if keeps_time and listener.until is None:
            listener.until = message.t + (selection.duration or 0)
        if listener.ended:
            self.detach(listener)
            return
        if selection.wants(message) and (part := message.between(None, listener.until)):
            listener.deliver(part)
        if listener.until is None or message.end < listener.until - 2e-6:
            return
        if keeps_time and listener.overdue_since is None:
            listener.overdue_since = at
        if selection.wants_published:
            complete = (
                message.via is not None and message.kind not in EVENT_TYPES and selection.wants(message)
            )
        else:
            complete = all(end >= listener.until - 2e-6 for end in self.stream_ends.values())
        if complete and listener.overdue_since is not None:
            self.detach(listener)

    def _keep(self, message: Message) -> None:
        message.release()
        if message.kind in LOGGED_TYPES:
            self._events.append(message)
            return
        message.posted = self.now if self.now is not None else message.t
        self._ring.append(message)
        self._ring_bytes += len(message.line)
        while self._ring_bytes > RING_BYTES or self._ring[0].posted < message.posted - RING_SECONDS - 1:
            self._ring_bytes -= len(self._ring.popleft().line)

    def _samples_after(self, t: float) -> list[Message]:
        """Pulse and motion may be posted just before the EEG of the same time."""
        return [message for message in self._ring if message.end > t and message.info and message.via is None]

    def _history(self) -> list[Message]:
        return list(merge(self._ring, self._events, key=lambda message: message.seq))
