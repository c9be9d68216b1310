"""Warnings for the person at the terminal, from code that does not know where they go."""

import contextlib
import sys
from collections.abc import Callable

from neurocli.errors import printable

Warn = Callable[[str], None]


def tell(message: str) -> None:
    if sys.stderr is None:  # closed; `print` would then write among the records
        return
    with contextlib.suppress(OSError):
        print(printable(message), file=sys.stderr, flush=True)


def warn(message: str) -> None:
    tell(f"neuro: warning: {message}")
