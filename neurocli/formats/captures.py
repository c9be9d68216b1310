"""Recordings that are not finished yet.

Each is JSON Lines on disk, and a ticket in the home that says what it is to become. Whoever writes or
converts it holds a lock on the ticket, so a ticket that nobody holds marks an interrupted recording.
"""

import contextlib
import fcntl
import json
import os
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any, Self

from neurocli import config
from neurocli.errors import NeuroError
from neurocli.records.files import create_recording_file, write_all

_CAPTURE_NAME = re.compile(r"(.+)\.capture(?:-\d+)?\.jsonl")
_LOCK_SECONDS = 0.5  # a command that only looks holds a ticket for an instant


@dataclass
class Capture:
    """`path` is the target itself if that is JSON Lines. `options` are those of the export."""

    path: Path
    target: Path
    options: dict[str, Any] = field(default_factory=dict)
    lock: int | None = None

    @property
    def direct(self) -> bool:
        return self.path == self.target

    @property
    def ticket(self) -> Path:
        from hashlib import sha256

        digest = sha256(os.fsencode(os.path.realpath(self.path))).hexdigest()[:24]
        return config.home() / "captures" / f"{digest}.json"

    def to_json(self) -> str:
        return json.dumps({"path": str(self.path), "target": str(self.target), "options": self.options})

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        fields = json.loads(text)
        return cls(Path(fields["path"]), Path(fields["target"]), dict(fields["options"]))

    def begin(self) -> int:
        """Creates the file and takes out its ticket. Returns the descriptor to write to."""
        fd = create_recording_file(self.path, force=self.direct and bool(self.options.get("force")))
        # A full home must not cost a recording to another disk: the capture's name still tells its target.
        with contextlib.suppress(OSError, NeuroError):
            if self.path.is_file():
                config.folder("captures")
                self.lock = _locked(self.ticket, os.O_RDWR | os.O_CREAT)
            if self.lock is not None:
                os.ftruncate(self.lock, 0)
                write_all(self.lock, self.to_json().encode())
        return fd

    def sync(self) -> None:
        """Makes the ticket, and the names of both files, outlast a power cut. It can be slow."""
        for path in (self.ticket, self.ticket.parent, self.path.parent):
            sync_path(path)

    def claim(self) -> None:
        """Takes over an interrupted recording, so that no other command finishes it too."""
        with contextlib.suppress(FileNotFoundError):
            self.lock = _locked(self.ticket, os.O_RDWR)
            if self.lock is None:
                raise _still_written(self.path)
        if is_locked(self.path):
            self.release()
            raise _still_written(self.path)

    def release(self) -> None:
        if self.lock is not None:
            os.close(self.lock)
            self.lock = None

    def forget(self) -> None:
        """It needs no more finishing."""
        with contextlib.suppress(OSError):
            self.ticket.unlink()
        self.release()


def beside(target: Path, options: dict[str, Any]) -> Capture:
    """A new capture, on the disk that was chosen for `target`."""
    names = (target.parent / f"{target.name}.capture{f'-{i}' if i > 1 else ''}.jsonl" for i in count(1))
    return Capture(next(name for name in names if not os.path.lexists(name)), target, options)


def new_home_recording(name: str) -> Path:
    """A free name under the home, beginning with the time."""
    folder, stem = config.folder("recordings"), f"{time.strftime('%Y%m%d-%H%M%S')}-{name}"
    paths = (folder / f"{stem}{f'-{i}' if i > 1 else ''}.jsonl.gz" for i in count(1))
    return next(path for path in paths if not (path.exists() or Path(f"{path}.capture.jsonl").exists()))


def capture_at(path: Path) -> Capture:
    """What a file was to become, by its ticket, else by its name. Any other file is its own target."""
    plain = Capture(path, path)
    if known := _read_ticket(plain.ticket):
        return known
    named = _CAPTURE_NAME.fullmatch(path.name)
    return Capture(path, path.parent / named[1]) if named else plain


def interrupted() -> list[Capture]:
    """Those that wait to be finished, oldest first."""
    found = []
    for ticket, capture in _tickets():
        with contextlib.suppress(OSError):  # removed by hand, or on a disk that is not mounted
            if not is_locked(ticket) and not is_locked(capture.path):
                found.append((capture.path.stat().st_mtime, capture))
    return [capture for _, capture in sorted(found, key=lambda pair: pair[0])]


def under_way() -> list[Capture]:
    return [capture for ticket, capture in _tickets() if is_locked(ticket)]


def is_locked(path: Path) -> bool:
    try:
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return False
    try:
        return not _try_lock(fd, fcntl.LOCK_SH)
    finally:
        os.close(fd)


def sync_path(path: Path) -> None:
    with contextlib.suppress(OSError):
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            os.fsync(fd)
        finally:
            os.close(fd)


def _tickets() -> Iterator[tuple[Path, Capture]]:
    for ticket in (config.home() / "captures").glob("*.json"):
        if capture := _read_ticket(ticket):
            yield ticket, capture


def _read_ticket(ticket: Path) -> Capture | None:
    try:
        return Capture.from_json(ticket.read_bytes())
    except (OSError, ValueError, LookupError, TypeError):
        return None


def _try_lock(fd: int, kind: int) -> bool:
    try:
        fcntl.flock(fd, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        pass  # a file system without locks
    return True


def _locked(path: Path, flags: int) -> int | None:
    fd = os.open(path, flags, 0o600)
    deadline = time.monotonic() + _LOCK_SECONDS
    while not _try_lock(fd, fcntl.LOCK_EX):
        if time.monotonic() > deadline:
            os.close(fd)
            return None
        time.sleep(0.005)
    return fd


def _still_written(path: Path) -> NeuroError:
    return NeuroError(
        "file-busy", f"{path} is still being written", "To end a recording, run: neuro record --stop"
    )
