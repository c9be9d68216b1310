"""One client's connection to the daemon."""

import asyncio
import logging
import os
import socket
import struct
import sys
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any, cast

from neurocli.daemon.reader import Reader
from neurocli.daemon.wire import READ_BYTES, LineBuffer
from neurocli.errors import NeuroError, unexpected
from neurocli.records.codec import decode, encode
from neurocli.records.types import Record

Reply = Record | None
Handler = Callable[["Peer", dict[str, Any]], Reply | Awaitable[Reply]]
_BACKLOG_LINES = 1000


class Peer(asyncio.Protocol):
    """Hands each line to `handler`, one at a time and in order, and sends back the reply or the error.

    A handler that needs no waiting is answered in the same turn of the loop, which keeps pulses quick.
    """

    def __init__(self, handler: Handler, peers: set["Peer"]) -> None:
        self.handler = handler
        self.reader: Reader | None = None
        self.on_close: list[Callable[[], object]] = []
        self._peers = peers
        self._buffer = LineBuffer()
        self._lines: deque[bytes] = deque()
        self._pending: asyncio.Future[Reply] | None = None
        self._congested = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        vars(transport)["max_size"] = READ_BYTES
        self._peers.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._peers.discard(self)
        for callback in self.on_close:
            callback()

    @property
    def gone(self) -> bool:
        return self.transport.is_closing()

    def process_group(self) -> int | None:
        """Of the program at the other end."""
        try:
            return os.getpgid(pid) if (pid := self.pid()) else None
        except OSError:
            return None

    def pid(self) -> int | None:
        """Of the program at the other end, if the system tells."""
        if sys.platform == "darwin":
            option = (0, 2, 4)  # SOL_LOCAL, LOCAL_PEERPID
        else:
            option = (socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        try:
            (pid,) = struct.unpack_from("i", self.transport.get_extra_info("socket").getsockopt(*option))
            return int(pid) or None
        except OSError:
            return None

    def pause_writing(self) -> None:
        self._congested = True
        if self.reader:
            self.reader.pause()

    def resume_writing(self) -> None:
        self._congested = False
        if self.reader:
            self.reader.resume_soon()
        self._work()

    def data_received(self, data: bytes) -> None:
        try:
            self._lines.extend(self._buffer.whole_lines(data).splitlines())
        except ValueError as error:
            self.fail(_bad_request(error))
        self._work()

    def send(self, record: Record) -> None:
        if not self.gone:
            self.transport.write(encode(record))

    def fail(self, error: NeuroError) -> None:
        self.send(error.to_record())
        self.transport.close()

    def _work(self) -> None:
        while self._lines and not (self._pending or self._congested or self.gone):
            try:
                reply = self.handler(self, decode(self._lines.popleft()))
            except Exception as error:
                self._refuse(error)
                continue
            if reply is None:
                continue
            if isinstance(reply, Awaitable):
                self._pending = asyncio.ensure_future(reply)
                self._pending.add_done_callback(self._answered)
            else:
                self.send(reply)
        if len(self._lines) > _BACKLOG_LINES:
            self.transport.pause_reading()
        else:
            self.transport.resume_reading()

    def _answered(self, pending: "asyncio.Future[Reply]") -> None:
        self._pending = None
        if pending.cancelled():
            return
        if error := pending.exception():
            self._refuse(error)
        elif (reply := pending.result()) is not None:
            self.send(reply)
        self._work()

    def _refuse(self, error: BaseException) -> None:
        if isinstance(error, NeuroError):
            self.send(error.to_record())
        elif isinstance(error, ValueError):
            self.fail(_bad_request(error))
        else:
            logging.error("a request failed", exc_info=error)
            self.fail(unexpected(error))


def _bad_request(error: Exception) -> NeuroError:
    return NeuroError("bad-record", f"the daemon cannot use that line: {error}", "See: neuro help records")
