"""Whose turn it is, what may be shared in it, and who can be asked."""

import threading
from dataclasses import dataclass, field
from typing import Protocol

from neurocli.records.types import Record


class Person(Protocol):
    """Someone at a terminal."""

    def approve(self, question: str, detail: str, by_gesture: bool = True, is_harmless: bool = False) -> bool:
        """`detail` is all that would be done: a whole command, or a diff."""

    def show(self, record: Record) -> None:
        """Progress from a tool that takes a while, such as a protocol's steps."""


@dataclass(frozen=True)
class Scope:
    session: str | None = None
    subject: str | None = None
    may_share: bool = False
    """Whether brain data, labels, history and memory may reach the model."""
    senses: bool = True
    """False if the person has switched the live signal off."""
    person: Person | None = None
    cancel: threading.Event = field(default_factory=threading.Event)
