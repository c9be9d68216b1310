"""Lets keys and signals steer a protocol's run, so that it always ends in good order."""

import contextlib
import os
import signal
from collections.abc import Iterator

from neurocli.api.protocols.world import Controls
from neurocli.cli.keyboard import is_in_background, reading_keys, single_keys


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

    def press(key: bytes) -> None:
        if key in (b"\r", b"\n"):
            controls.next()
        elif key in (b"q", b"Q"):
            controls.stop("you pressed q")

    with single_keys(fd, keep_typed=True), reading_keys(fd, press):
        yield True
