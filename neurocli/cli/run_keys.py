"""Lets keys and signals steer a protocol's run, so that it always ends in good order."""

import contextlib
import os
import select
import signal
import termios
import threading
import tty
from collections.abc import Iterator

from neurocli.api.protocol_world import Controls

_POLL_SECONDS = 0.1


@contextlib.contextmanager
def signals_stop(controls: Controls) -> Iterator[None]:
    """The signal takes its usual course once the run has been recorded, or at once if it comes twice."""
    caught: list[int] = []

    def stop(number: int, _frame: object) -> None:
        if number in caught:
            raise KeyboardInterrupt
        caught.append(number)
        controls.stop("interrupted")

    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    usual = {n: signal.signal(n, stop) for n in numbers if signal.getsignal(n) != signal.SIG_IGN}
    try:
        yield
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
    if caught:
        signal.raise_signal(caught[0])


@contextlib.contextmanager
def keys_steer(controls: Controls) -> Iterator[bool]:
    """Whether there is a keyboard. Stdin may have held the protocol, so stdout's terminal is read then."""
    fd = next((fd for fd in (0, 1) if os.isatty(fd)), None)
    if fd is None or is_in_background(fd):
        yield False
        return
    usual, done = termios.tcgetattr(fd), threading.Event()
    reader = threading.Thread(target=_read_keys, args=(fd, controls, done), daemon=True)
    try:
        tty.setcbreak(fd, termios.TCSANOW)
        reader.start()
        yield True
    finally:
        done.set()
        with contextlib.suppress(termios.error):  # the terminal has gone
            termios.tcsetattr(fd, termios.TCSANOW, usual)


def is_in_background(fd: int) -> bool:
    try:
        return os.tcgetpgrp(fd) != os.getpgrp()
    except OSError:  # it is not our controlling terminal, so reading it cannot suspend us
        return False


def _read_keys(fd: int, controls: Controls, done: threading.Event) -> None:
    with contextlib.suppress(OSError):
        while not done.is_set():
            if not select.select([fd], [], [], _POLL_SECONDS)[0] or done.is_set():
                continue
            if not (key := os.read(fd, 1)):
                return
            if key in b"\r\n":
                controls.next()
            elif key in b"qQ":
                controls.stop("you pressed q")
