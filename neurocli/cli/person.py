"""The person at the terminal, who can be asked even while stdin is a pipe."""

import contextlib
import os
import termios
import tty
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from neurocli.records.files import write_all
from neurocli.records.types import Record
from neurocli.views.reply import harmless


@dataclass
class TerminalPerson:
    terminal: int
    show: Callable[[Record], None]

    def approve(self, question: str, detail: str, by_gesture: bool = True) -> bool:
        with _single_keys(self.terminal):
            write_all(self.terminal, harmless(f"{detail}\n{question} [y/N] ").encode())
            is_yes = os.read(self.terminal, 1) in (b"y", b"Y")
        write_all(self.terminal, b"yes\n" if is_yes else b"no\n")
        return is_yes


def person_at_terminal(show: Callable[[Record], None]) -> TerminalPerson | None:
    """None under cron, in a script whose messages go to a file, and in the background."""
    with contextlib.suppress(OSError):
        if os.isatty(2) and os.tcgetpgrp(terminal := os.open("/dev/tty", os.O_RDWR)) == os.getpgrp():
            return TerminalPerson(terminal, show)
    return None


@contextlib.contextmanager
def _single_keys(terminal: int) -> Iterator[None]:
    """Whatever was typed ahead is dropped, so that it cannot answer a question that was not yet asked."""
    usual = termios.tcgetattr(terminal)
    try:
        tty.setcbreak(terminal, termios.TCSAFLUSH)
        yield
    finally:
        termios.tcsetattr(terminal, termios.TCSAFLUSH, usual)
