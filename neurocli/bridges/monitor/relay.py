"""Turns one subscription's records into the page's messages, at a bounded rate."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from neurocli.bridges.monitor import reduction
from neurocli.bridges.monitor.positions import positions
from neurocli.bridges.monitor.readings import EVENTS, event_message
from neurocli.records.types import Record

FRAME_SECONDS = 1 / 20
EVENTS_PER_SECOND = 50
"""Of each type. A fast train of pulses would drown the page."""
_SPECTRUM_SECONDS = 0.4
_PAST_OF_EACH = 20


class Relay:
    def __init__(self, send: Callable[[Record], None], past_events: Sequence[Record]) -> None:
        self._send, self._past_events = send, past_events
        self._reducer: reduction.Reducer | None = None
        self._frame_due = self._spectrum_due = 0.0
        self._filled_at = 0.0
        self._told: set[int] = set()
        self._second, self._counts = 0, Counter[str]()

    def take(self, records: Iterable[Record]) -> None:
        for record in records:
            if record["type"] == "header":
                self._begin(record)
            elif record["type"] == "eeg" and self._reducer:
                self._reducer.add(record)
            elif record["type"] in EVENTS:
                self._tell(record)

    def until_next_frame(self) -> float:
        return max(0.0, self._frame_due - time.monotonic())

    def send_frame(self) -> None:
        now = time.monotonic()
        self._frame_due = now + FRAME_SECONDS
        room = reduction.MAX_FRAME_BYTES * (8 if now < self._filled_at else 1)
        if self._reducer and (frame := self._reducer.frame(room)):
            self._send(frame)
            if now >= self._spectrum_due or now < self._filled_at:
                self._spectrum_due = now + _SPECTRUM_SECONDS
                self._send(self._reducer.spectrum())

    def _begin(self, header: Record) -> None:
        eeg = header["streams"].get("eeg")
        self._reducer = reducer = reduction.Reducer(header) if eeg else None
        self._filled_at = time.monotonic() + 1  # the seconds gone by come at once, and need larger frames
        self._send(
            {
                "type": "layout",
                "sid": header.get("sid"),
                "streams": list(header["streams"]),
                "all_channels": eeg["channels"] if eeg else [],
                "positions": positions(eeg["channels"] if eeg else []),
                "channels": reducer.channels if reducer else [],
                "rate": reducer and reducer.rate,
                "band": reducer and reducer.band,
                "step_uv": reduction.STEP_UV,
            }
        )
        past, self._past_events = self._past_events, []
        newest = {id(r) for kind in EVENTS for r in [r for r in past if r["type"] == kind][-_PAST_OF_EACH:]}
        for record in past:
            if id(record) in newest and _is_shown(record):
                self._send(event_message(record))
        self._told = {record["seq"] for record in past if "seq" in record}

    def _tell(self, record: Record) -> None:
        if not _is_shown(record):
            return
        if record["type"] == "gap" and self._reducer:
            self.send_frame()
            self._reducer.restart()
        if record.get("seq") in self._told:
            return
        if (second := int(time.monotonic())) != self._second:
            self._second, self._counts = second, Counter()
        self._counts[record["type"]] += 1
        if self._counts[record["type"]] <= EVENTS_PER_SECOND:
            self._send(event_message(record))


def _is_shown(event: Record) -> bool:
    return bool(event["type"] != "gap" or event.get("stream") == "eeg")
