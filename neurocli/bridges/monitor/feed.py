"""Follows the session while a page is open, through its stops and starts, and never starts one."""

import contextlib
import socket
import threading
import time
from collections.abc import Callable, Iterable

from neurocli.api import sessions
from neurocli.api.streams import selection
from neurocli.bridges.monitor import reduction
from neurocli.bridges.monitor.positions import positions
from neurocli.bridges.monitor.readings import EVENTS, event_message, status_message
from neurocli.bridges.monitor.settings import Settings
from neurocli.daemon.client import Connection
from neurocli.daemon.wire import absent_status
from neurocli.errors import NeuroError, NoSessionError
from neurocli.records.codec import decode
from neurocli.records.types import Record

FRAME_SECONDS = 1 / 20
_STATUS_SECONDS = _SPECTRUM_SECONDS = 0.4
_SILENT_SECONDS = 2.0
_SIGNAL_BACK, _EVENTS_BACK = 10.0, 3600.0
_BACKLOG_BYTES = 2**15


class Feed:
    def __init__(self, settings: Settings, publish: Callable[[Record], None]) -> None:
        self._settings, self._publish = settings, publish
        self._closed, self._due = threading.Event(), threading.Event()
        self._connection: Connection | None = None
        threading.Thread(target=self._poll, daemon=True).start()

    def refresh(self) -> None:
        self._due.set()

    def close(self) -> None:
        self._closed.set()
        if self._connection:
            with contextlib.suppress(OSError):
                self._connection.socket.shutdown(socket.SHUT_RDWR)

    def _send(self, message: Record) -> None:
        if not self._closed.is_set():
            self._publish(message)

    def _poll(self) -> None:
        reader, followed = None, None
        while not self._closed.is_set():
            status = self._status()
            self._send(status_message(status, self._settings.subject))
            has_more = "streams" in status and (status["state"] != "stopped" or status["sid"] != followed)
            if has_more and not (reader and reader.is_alive()):
                reader, followed = threading.Thread(target=self._follow, daemon=True), status["sid"]
                reader.start()
            self._due.wait(_STATUS_SECONDS)
            self._due.clear()

    def _status(self) -> Record:
        name = self._settings.session
        try:
            return sessions.ask("status", name, timeout=_SILENT_SECONDS)
        except NoSessionError:
            return absent_status(name)
        except NeuroError as error:
            return {
                **absent_status(name),
                "state": "stalled",
                "reason": error.message,
                "subject": self._settings.subject,
            }

    def _follow(self) -> None:
        """When it ends, for whatever reason, the next status says why and whether to begin again."""
        with contextlib.suppress(NeuroError, OSError):
            past = self._blocks(selection(EVENTS, duration=0), _EVENTS_BACK)
            relay = Relay(self._send, [decode(line) for block in past for line in block.splitlines()][1:])
            try:
                for block in self._blocks(selection(("eeg", *EVENTS), packed=True), _SIGNAL_BACK):
                    relay.take(map(decode, block.splitlines()))
                    if len(block) < _BACKLOG_BYTES:  # waking for every chunk would vie with a closed loop
                        time.sleep(relay.until_next_frame())
                    if not relay.until_next_frame():
                        relay.send_frame()
            finally:
                relay.send_frame()

    def _blocks(self, wanted: Record, last: float) -> Iterable[bytes]:
        name = self._settings.session
        with sessions.connect_to(name) as self._connection:
            if not self._closed.is_set():
                self._connection.ask("subscribe", session=name, selection=wanted, last=last, source=None)
                yield from self._connection.blocks()


class Relay:
    """Turns one subscription's records into the page's messages, at a bounded rate."""

    def __init__(self, send: Callable[[Record], None], past_events: list[Record]) -> None:
        self._send, self._past_events = send, past_events
        self._reducer: reduction.Reducer | None = None
        self._frame_due = self._spectrum_due = 0.0
        self._filled_at = 0.0
        self._told: set[int] = set()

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
        for record in past:
            self._tell(record)
        self._told = {record["seq"] for record in past if "seq" in record}

    def _tell(self, record: Record) -> None:
        if record["type"] == "gap":
            if record.get("stream") != "eeg" or not self._reducer:
                return
            self.send_frame()
            self._reducer.restart()
        if record["type"] in EVENTS and record.get("seq") not in self._told:
            self._send(event_message(record))
