"""Creates and replaces files, never at the cost of what another holds."""

import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from neurocli.errors import NeuroError, file_error


def create_recording_file(path: Path, force: bool) -> int:
    """A descriptor for a new, empty file, locked for as long as it stays open."""
    flags = os.O_WRONLY | os.O_CREAT | os.O_NONBLOCK | (0 if force else os.O_EXCL)
    try:
        fd = os.open(path, flags, 0o600)
    except OSError as error:
        raise file_error(path, error, "write") from error
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(fd)
        raise NeuroError("file-busy", f"{path} is being recorded to", "Choose another name.") from None
    except OSError:
        pass  # a file system without locks
    os.set_blocking(fd, True)
    if stat.S_ISREG(os.fstat(fd).st_mode):
        os.ftruncate(fd, 0)
    return fd


def write_all(fd: int, data: bytes) -> None:
    done = os.write(fd, data)
    while done < len(data):
        done += os.write(fd, memoryview(data)[done:])


def replace_file(path: Path, data: bytes, mode: int = 0o600) -> None:
    """Whole or not at all, and by default private to the user."""
    draft = path.with_name(f".neuro-{os.urandom(4).hex()}")
    try:
        fd = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            write_all(fd, data)
            if mode != 0o600:
                os.fchmod(fd, mode)
            os.fsync(fd)
        finally:
            os.close(fd)
        draft.replace(path)
    except OSError as error:
        raise file_error(path, error, "write") from error
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def turn_in(folder: Path) -> Iterator[None]:
    """Keeps two processes from checking and changing one folder at the same moment."""
    fd = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # a file system without locks
            fcntl.flock(fd, fcntl.LOCK_EX)
        yield
    finally:
        os.close(fd)
