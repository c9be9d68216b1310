"""Talks to the daemon, and spawns it when asked to."""

import contextlib
import socket
import time
from collections.abc import Iterator
from typing import Any, Self

from neurocli import config
from neurocli.daemon.wire import END, ERROR_PREFIX, PROTOCOL, LineBuffer
from neurocli.errors import NeuroError, NoSessionError
from neurocli.records.codec import decode, encode

REPLY_SECONDS = 30.0
_LEAVING_SECONDS = 0.1  # for a daemon that is leaving to give up its socket


class DaemonGoneError(NoSessionError):
    def __init__(self) -> None:
        super().__init__(
            "daemon-gone",
            "the daemon ended unexpectedly, and its sessions with it",
            f"Start again with neuro start; recordings are whole up to here. Its log is {config.log_path()}",
        )


class Connection:
    def __init__(self, sock: socket.socket) -> None:
        self.socket = sock
        self._buffer = LineBuffer()
        self._unread = b""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.socket.close()

    def request(self, op: str, timeout: float | None = REPLY_SECONDS, **arguments: Any) -> dict[str, Any]:
        self.ask(op, **arguments)
        return self.receive(timeout)

    def ask(self, op: str, **arguments: Any) -> None:
        self.send(encode({"type": "request", "protocol": PROTOCOL, "op": op, **arguments}))

    def send(self, line: bytes) -> None:
        try:
            self.socket.sendall(line)
        except ConnectionError:
            while True:  # raises the daemon's last words, if it had any
                self.receive(REPLY_SECONDS)

    def receive(self, timeout: float | None = None) -> dict[str, Any]:
        line, _, self._unread = (self._unread or self._read(timeout)).partition(b"\n")
        record = decode(line)
        if record["type"] == "error":
            raise NeuroError.from_record(record)
        return record

    def blocks(self) -> Iterator[bytes]:
        """The rest of a subscription as runs of whole lines, the moment they arrive, and undecoded."""
        while True:
            block, self._unread = self._unread or self._read(None), b""
            last = block.rfind(b"\n", 0, -1) + 1
            if not block.startswith((END, ERROR_PREFIX), last):
                yield block
                continue
            if last:
                yield block[:last]
            self._unread = block[last:]
            self.receive()
            return

    def _read(self, timeout: float | None) -> bytes:
        if timeout != self.socket.gettimeout():
            self.socket.settimeout(timeout)
        while True:
            try:
                data = self.socket.recv(1 << 16)
            except TimeoutError:
                raise NeuroError(
                    "daemon-silent",
                    f"the daemon did not answer within {timeout:g} s",
                    f"It may be suspended; its process id is in {config.home() / 'run' / 'daemon.lock'}",
                ) from None
            except ConnectionError:
                data = b""
            if not data:
                raise DaemonGoneError
            if lines := self._buffer.whole_lines(data):
                return lines


def connect() -> Connection | None:
    """A connection to this home's daemon, or None if it is not running."""
    path = config.socket_path()
    sock = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
    try:
        sock.connect(str(path))
    except OSError as error:
        sock.close()
        if isinstance(error, FileNotFoundError | ConnectionRefusedError | NotADirectoryError):
            return None
        raise NeuroError(
            "no-socket",
            f"cannot reach the daemon at {path}: {error.strerror}",
            "Check whose NEURO_HOME this is.",
        ) from error
    return Connection(sock)


def connect_or_spawn() -> Connection:
    from neurocli.daemon.spawn import spawn_daemon, spawn_lock

    # The greeting keeps an idle daemon from leaving between the connection and the request.
    for _ in range(3):
        if (connection := connect()) is None:
            with spawn_lock():
                if (connection := connect()) is None:
                    spawn_daemon()
                    connection = connect()
        if connection is not None:
            with contextlib.suppress(DaemonGoneError):
                connection.request("hello")
                return connection
            connection.socket.close()
            time.sleep(_LEAVING_SECONDS)
    raise DaemonGoneError
