"""The daemon's process: detaches, takes the home's lock, and serves until it is idle."""

import asyncio
import fcntl
import logging
import os
import sys
import time
from logging.handlers import RotatingFileHandler

from neurocli import config
from neurocli.daemon.server import Server
from neurocli.errors import NeuroError

LOG_BYTES = 512 * 1024
_LOCK_SECONDS = 20.0


def _take_lock() -> int:
    """A daemon that is leaving holds it until its devices are free and its files are closed."""
    lock = os.open(config.folder("run") / "daemon.lock", os.O_RDWR | os.O_CREAT, 0o600)
    deadline = time.monotonic() + _LOCK_SECONDS
    while True:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        except BlockingIOError:
            if time.monotonic() > deadline:
                sys.exit(
                    f"another one (pid {os.read(lock, 20).decode().strip()}) has this home, but is not answering"
                )
            time.sleep(0.02)
    os.ftruncate(lock, 0)
    os.write(lock, f"{os.getpid()}\n".encode())
    return lock


def _start_log() -> None:
    handler = RotatingFileHandler(config.log_path(), maxBytes=LOG_BYTES, backupCount=1, encoding="utf-8")
    logging.basicConfig(
        handlers=[handler], level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s"
    )
    logging.raiseExceptions = False


def _release_spawner() -> None:
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    os.dup2(nowhere, 2)
    os.close(nowhere)


def main() -> None:
    if os.fork():  # orphaned at once, so that it is nobody's zombie later
        os._exit(0)
    os.umask(0o077)
    try:
        lock = _take_lock()
        _start_log()
        asyncio.run(Server().serve(_release_spawner, on_home_free=lambda: os.close(lock)))
    except (NeuroError, OSError) as error:
        logging.exception("the daemon failed")
        sys.exit(str(error))


if __name__ == "__main__":
    main()
