"""Asks before something that cannot be undone."""

import os
import sys
from typing import Annotated

import typer

from neurocli.errors import NeuroError, UsageError, printable

Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]


def confirm(question: str, yes: bool) -> None:
    """Returns only if the answer is yes."""
    if yes:
        return
    if not os.isatty(0):
        raise UsageError(
            "unconfirmed", f"nobody is at a terminal to answer: {question}", "To go ahead, add --yes."
        )
    print(f"{printable(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise NeuroError("declined", "nothing was changed", "Answer y to go ahead.")
