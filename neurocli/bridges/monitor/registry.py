"""The running monitors. Each holds a lock on its own file, so a file without a lock is a dead one's."""

import contextlib
import fcntl
import os
import signal
import time
from collections.abc import Iterator
from pathlib import Path

from neurocli import config
from neurocli.errors import NeuroError, file_error
from neurocli.records.codec import decode, encode
from neurocli.records.types import Record

_POLITE_SECONDS = 10.0


def entry_path(monitor: Record) -> Path:
    return config.folder("monitors") / f"{monitor['port']}-{monitor['pid']}.json"


def private_file(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


@contextlib.contextmanager
def registered(monitor: Record) -> Iterator[None]:
    path = entry_path(monitor)
    draft = path.with_suffix(".new")  # so that nobody sees the entry unlocked or half written
    with contextlib.ExitStack() as held:
        try:
            file = held.enter_context(open(draft, "wb", buffering=0, opener=private_file))
            fcntl.flock(file, fcntl.LOCK_EX)
            file.write(encode(monitor))
            draft.replace(path)
        except OSError as error:
            raise file_error(path, error, "write") from error
        held.callback(_remove, path)
        yield


def list_monitors() -> list[Record]:
    """A `monitor` record for each one that is running, oldest first."""
    found = filter(None, map(_read, (config.home() / "monitors").glob("*.json")))
    return sorted(found, key=lambda monitor: monitor["started"])


def stop(port: int | None = None, session: str | None = None) -> list[Record]:
    """Ends the monitor on `port`, those of `session`, or all. Returns them once they have gone."""
    chosen = [m for m in list_monitors() if port in (None, m["port"]) and session in (None, m["session"])]
    if port is not None and not chosen:
        raise NeuroError("no-monitor", f"no monitor is running on port {port}", "See: neuro monitor list")
    for monitor in chosen:
        _end(monitor)
    return [{**monitor, "running": False, "url": None} for monitor in chosen]


def _end(monitor: Record) -> None:
    for number in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError):
            os.kill(monitor["pid"], number)
        deadline = time.monotonic() + _POLITE_SECONDS
        while time.monotonic() < deadline:
            if not _read(entry_path(monitor)):
                return
            time.sleep(0.02)


def _read(path: Path) -> Record | None:
    with contextlib.suppress(OSError, ValueError), path.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return decode(file.read())
        _remove(path)
    return None


def _remove(path: Path) -> None:
    path.with_suffix(".html").unlink(missing_ok=True)
    path.unlink(missing_ok=True)
