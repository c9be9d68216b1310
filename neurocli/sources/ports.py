"""Serial ports: claiming one, and saying why that failed."""

import contextlib
import errno
import fcntl
import os
import time
from pathlib import Path

from neurocli.errors import NoSessionError


def claim_port(port: str, patience: float = 0.0) -> int:
    """Opens and locks `port`. The lock lasts until the descriptor closes, also through `kill -9`."""
    try:
        fd = os.open(port, os.O_RDWR | os.O_NOCTTY | os.O_NONBLOCK)
    except OSError as error:
        raise port_error(port, error) from error
    try:
        _lock(fd, time.monotonic() + patience)
    except OSError as error:
        os.close(fd)
        raise port_error(port, error) from error
    return fd


def _lock(fd: int, deadline: float) -> None:
    while time.monotonic() < deadline:
        with contextlib.suppress(BlockingIOError):
            return fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.05)
    return fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)


def port_error(port: str, error: OSError) -> NoSessionError:
    if error.errno in (errno.EBUSY, errno.EAGAIN):
        return NoSessionError(
            "port-busy",
            f"{port} is busy: it is held by {holders(port) or 'another program'}",
            "Close that program, or stop the session that uses the port (neuro status --all).",
        )
    if error.errno in (errno.EACCES, errno.EPERM):
        return NoSessionError(
            "port-denied",
            f"you have no permission to open {port}",
            "On Linux, join the port's group (sudo usermod -aG dialout $USER) and log in again.",
        )
    return NoSessionError(
        "no-device",
        f"cannot open {port}: {os.strerror(error.errno or errno.EIO).lower()}",
        "Check that it is plugged in, and the port's name.",
    )


def holders(port: str) -> str:
    """The other programs that have `port` open, where the system tells (Linux)."""
    device = Path(port).resolve()
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if int(process.name) != os.getpid() and any(
                fd.readlink() == device for fd in process.glob("fd/*")
            ):
                found.append(f"{(process / 'comm').read_text().strip()} (pid {process.name})")
    return ", ".join(found)
