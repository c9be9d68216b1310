"""Follows the session while a page is open, through its stops and starts, and never starts one."""

import contextlib
import select
import socket
import threading
import time
from collections.abc import Callable, Iterable

from neurocli.api import sessions, stim
from neurocli.api.streams import selection
from neurocli.bridges.monitor.readings import EVENTS, status_message
from neurocli.bridges.monitor.relay import Relay
from neurocli.bridges.monitor.settings import Settings
from neurocli.daemon.client import Connection
from neurocli.daemon.wire import absent_status
from neurocli.errors import NeuroError, NoSessionError
from neurocli.records.codec import decode
from neurocli.records.types import Record

_STATUS_SECONDS = 0.4
_SILENT_SECONDS = 2.0
_SIGNAL_BACK, _EVENTS_BACK = 10.0, 3600.0


def _session_status(name: str) -> Record:
    try:
        return sessions.ask("status", name, timeout=_SILENT_SECONDS)
    except NoSessionError:
        return absent_status(name)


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
        """With every session's arms, since the page disarms them all. Null means that they are unknown."""
        name = self._settings.session
        try:
            return {**_session_status(name), "stim": stim.status()}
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
                    if self._has_caught_up():  # waking for every chunk would vie with a closed loop
                        time.sleep(relay.until_next_frame())
                    if not relay.until_next_frame():
                        relay.send_frame()
            finally:
                relay.send_frame()

    def _has_caught_up(self) -> bool:
        return not (self._connection and select.select([self._connection.socket], [], [], 0)[0])

    def _blocks(self, wanted: Record, last: float) -> Iterable[bytes]:
        name = self._settings.session
        with sessions.connect_to(name) as self._connection:
            if not self._closed.is_set():
                self._connection.ask("subscribe", session=name, selection=wanted, last=last, source=None)
                yield from self._connection.blocks()
