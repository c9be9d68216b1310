"""Appends to a file from a thread, so that a slow disk never holds up acquisition."""

import asyncio
import errno
import logging
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

FLUSH_SECONDS = 0.2
SYNC_SECONDS = 1.0
_HELD_BYTES = 16 * 2**20


class Appender:
    """Owns `fd`. After a failure, which `on_error` hears of once, the file ends at its last whole line."""

    def __init__(self, fd: int, on_error: Callable[[OSError], None]) -> None:
        self.size = 0
        self.unwritten = 0
        self._fd = fd
        self._on_error = on_error
        self._error: OSError | None = None
        self._reported = self._closed = False
        self._lines: list[bytes] = []
        self._timer: asyncio.TimerHandle | None = None
        self._synced = 0.0
        self._thread = ThreadPoolExecutor(1)

    def append(self, line: bytes, urgent: bool = False) -> None:
        if self._closed:
            return
        self._lines.append(line)
        self.unwritten += len(line)
        if urgent:
            self.flush()
        elif self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(FLUSH_SECONDS, self.flush)

    def flush(self) -> "asyncio.Future[None]":
        """Done once everything appended so far is with the operating system."""
        loop = asyncio.get_running_loop()
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        if self._closed:
            return loop.run_in_executor(None, self._thread.shutdown)
        block, self._lines = b"".join(self._lines), []
        written = loop.run_in_executor(self._thread, self._write, block)
        written.add_done_callback(lambda _: self._after_write(len(block)))
        self._thread.submit(self._sync_now_and_then)
        return written

    async def close(self) -> None:
        written = self.flush()
        self._closed = True
        closed = asyncio.get_running_loop().run_in_executor(self._thread, self._sync_and_close)
        self._thread.shutdown(wait=False)
        await asyncio.gather(written, closed)
        self._after_write(0)

    def _after_write(self, size: int) -> None:
        self.unwritten -= size
        if self._error and not self._reported:
            self._reported = True
            self._on_error(self._error)

    def _write(self, block: bytes) -> None:
        done = 0
        try:
            while done < len(block) and self._error is None:
                done += os.write(self._fd, memoryview(block)[done:])
            self.size += done
        except OSError as error:
            self._error = error
            self.size += block.rfind(b"\n", 0, done) + 1
            self._ignoring_devices(os.ftruncate, self.size)

    def _sync_now_and_then(self) -> None:
        if time.monotonic() - self._synced > SYNC_SECONDS:
            self._synced = time.monotonic()
            self._ignoring_devices(os.fsync)

    def _sync_and_close(self) -> None:
        self._ignoring_devices(os.fsync)
        os.close(self._fd)

    def _ignoring_devices(self, call: Callable[..., None], *arguments: int) -> None:
        try:
            call(self._fd, *arguments)
        except OSError as error:
            if error.errno != errno.EINVAL:
                self._error = self._error or error


class PatientAppender(Appender):
    """For a small file that outlasts a full disk: it holds what it cannot write, and keeps trying."""

    def __init__(self, fd: int) -> None:
        super().__init__(fd, lambda error: logging.error("a log may not be on the disk: %s", error))
        self.trouble: OSError | None = None
        """Why it is holding something back just now."""
        self._held = bytearray()

    def _write(self, block: bytes) -> None:
        self._held += block
        try:
            while self._held:
                del self._held[: os.write(self._fd, self._held)]
            self.trouble = None
        except OSError as error:
            self.trouble = error
            if (earlier := len(self._held) - len(block)) > _HELD_BYTES:
                del self._held[earlier:]

    def _after_write(self, size: int) -> None:
        super()._after_write(size)
        if self.trouble:
            self.append(b"")  # sets the timer for another try
