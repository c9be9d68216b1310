"""Talks to the daemon, and spawns it when asked to."""

import contextlib
import socket
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, Self

from neurocli import config
from neurocli.daemon.wire import END, ERROR_PREFIX, NOTICE_PREFIX, PROTOCOL, LineBuffer
from neurocli.errors import NeuroError, NoSessionError, printable
from neurocli.records.codec import decode, encode
from neurocli.records.notices import warn
from neurocli.records.types import Record

REPLY_SECONDS = 30.0
_LEAVING_SECONDS = 0.1  # for a daemon that is leaving to give up its socket


class DaemonGoneError(NoSessionError):
    def __init__(self) -> None:
        super().__init__(
            "daemon-gone",
            "the daemon ended unexpectedly, and its sessions with it",
            f"Start again with neuro start; neuro recover finishes any recording. Its log is {config.log_path()}",
        )


def _request_line(op: str, arguments: dict[str, Any]) -> bytes:
    return encode({"type": "request", "protocol": PROTOCOL, "op": op, **arguments})


class Connection:
    def __init__(self, sock: socket.socket) -> None:
        self.socket = sock
        self.on_converting: Callable[[Record], None] = self._show_conversion
        self._progress_shown = False
        self._buffer = LineBuffer()
        self._unread = b""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.socket.close()
        if self._progress_shown:
            print("\x1b[K", end="", file=sys.stderr, flush=True)

    def request(self, op: str, timeout: float | None = REPLY_SECONDS, **arguments: Any) -> dict[str, Any]:
        self.ask(op, **arguments)
        return self.receive(timeout)

    def ask(self, op: str, **arguments: Any) -> None:
        self.send(_request_line(op, arguments))

    def post(self, op: str, **arguments: Any) -> None:
        """Like `ask`, for when another thread reads the replies. Raises OSError if the daemon is gone."""
        self.socket.sendall(_request_line(op, arguments))

    def send(self, line: bytes) -> None:
        try:
            self.socket.sendall(line)
        except ConnectionError:
            while True:  # raises the daemon's last words, if it had any
                self.receive(REPLY_SECONDS)

    def receive(self, timeout: float | None = None) -> dict[str, Any]:
        """The next reply. Word of a conversion that holds it up goes to `on_converting`."""
        while True:
            line, _, self._unread = (self._unread or self._read(timeout)).partition(b"\n")
            if (record := decode(line))["type"] != "converting":
                break
            self.on_converting(record)
        if record["type"] == "error":
            raise NeuroError.from_record(record)
        return record

    def _show_conversion(self, state: Record) -> None:
        """One line on a terminal, for commands that have no progress bar of their own."""
        if sys.stderr.isatty():
            share = min(1.0, (state.get("converted") or 0) / (state["duration"] or 1))
            name = printable(state["path"].rpartition("/")[2])[-50:]
            print(f"\x1b[KSaving {name}: {share:.0%}\r", end="", file=sys.stderr, flush=True)
            self._progress_shown = True

    def blocks(self) -> Iterator[bytes]:
        """The rest of a subscription as runs of whole lines, the moment they arrive, and undecoded."""
        self._unread = self._unread or self._read(None)
        if self._unread.startswith(NOTICE_PREFIX):  # only ever before the header
            warn(self.receive()["text"])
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
