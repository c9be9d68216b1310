"""Single keys from a terminal, which is left as it was found."""

import contextlib
import os
import select
import termios
import threading
import tty
from collections.abc import Callable, Iterator

_POLL_SECONDS = 0.1


def is_in_background(terminal: int) -> bool:
    try:
        return os.tcgetpgrp(terminal) != os.getpgrp()
    except OSError:  # it is not our controlling terminal, so reading it cannot suspend us
        return False


@contextlib.contextmanager
def single_keys(terminal: int, keep_typed: bool = False) -> Iterator[None]:
    """By default what was typed ahead is dropped, so that it cannot answer a question that was not yet asked."""
    when = termios.TCSANOW if keep_typed else termios.TCSAFLUSH
    usual = termios.tcgetattr(terminal)
    try:
        tty.setcbreak(terminal, when)
        yield
    finally:
        with contextlib.suppress(termios.error):  # the terminal has gone
            termios.tcsetattr(terminal, when, usual)


@contextlib.contextmanager
def reading_keys(terminal: int, press: Callable[[bytes], None], most: int = 1) -> Iterator[None]:
    """A thread calls `press` with up to `most` bytes at a time, and at last with none if the terminal goes."""
    done = threading.Event()

    def read() -> None:
        while not done.is_set():
            try:
                if not select.select([terminal], [], [], _POLL_SECONDS)[0] or done.is_set():
                    continue
                keys = os.read(terminal, most)
            except OSError:
                keys = b""
            press(keys)
            if not keys:
                return

    threading.Thread(target=read, daemon=True).start()
    try:
        yield
    finally:
        done.set()
