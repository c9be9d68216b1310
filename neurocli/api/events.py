"""Putting labels and other records onto a session."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any, ClassVar

from neurocli import config
from neurocli.api import sessions
from neurocli.api.sessions import ask, connect_to, require_own
from neurocli.daemon.client import REPLY_SECONDS
from neurocli.daemon.wire import END, STANDARD
from neurocli.errors import NeuroError, UsageError, refuse_merged, refuse_other_subject
from neurocli.records.codec import encode
from neurocli.records.types import Header, Record, is_a
from neurocli.stages.base import SESSION, Input, Option, Stage

MAX_LABEL_LENGTH = 10_000


def label(
    text: str,
    session: str | None = None,
    *,
    ago: float = 0.0,
    at: float | None = None,
    offset: float | None = None,
    duration: float | None = None,
    context: Any = None,
    by: str = "user",
    subject: str | None = None,
) -> Record:
    """Marks now, `ago` seconds back, data-clock time `at`, or `offset` seconds into the session.

    When it returns, the label has been written to the event log and to any recording.
    Another subject's session is refused.
    """
    given = {
        "text": checked_text(text),
        "by": by,
        "duration": duration,
        "context": context,
        "subject": config.subject(subject),
    }
    return ask("label", session, label=given, at=at, ago=ago, offset=offset)


def checked_text(text: str) -> str:
    """The text of a label, or an error if it cannot be one."""
    if not text.strip() or len(text) > MAX_LABEL_LENGTH:
        raise NeuroError(
            "bad-label",
            f"a label must have 1 to {MAX_LABEL_LENGTH} characters",
            "Like: neuro label 'eyes closed'",
        )
    return text.encode(errors="replace").decode()


def attend_block(text: str, ending: str, session: str | None = None) -> Callable[[], None]:
    """Has the daemon end the block `text`, with the label `ending`, should this process be killed.

    Returns what calls that off.
    """
    name = config.session_name(session)
    with suppress(NeuroError), ExitStack() as closing:  # its session has gone, and the block with it
        connection = closing.enter_context(connect_to(name))
        connection.request("attend_block", session=name, text=text, ending=ending)
        kept_open = closing.pop_all()

        def call_off() -> None:
            with kept_open, suppress(NeuroError, OSError):
                connection.send(END)

        return call_off
    return lambda: None


def publish(records: Iterable[Record], session: str | None = None, via: str = "publish") -> Record:
    """Puts records on a session's bus, marked with `via`. Returns how many were published and dropped."""
    name = config.session_name(session)
    if config.checked_name(via, "name to publish under") == STANDARD:
        raise UsageError("bad-name", "'standard' is the session's own pipeline", "Choose another name.")
    require_own(name)
    with connect_to(name) as connection:
        owner = connection.request("publish", session=name, via=via).get("subject")
        for record in records:
            refuse_merged(record)
            if is_a(record, Header) and "sid" in record:
                refuse_other_subject(name, owner, record.get("subject"))
            if record["type"] == "error":
                raise NeuroError.from_record(record)
            if record["type"] != "end":
                connection.send(encode(record))
        connection.send(END)
        return connection.receive(REPLY_SECONDS)


@dataclass
class Publish(Stage):
    """Put the records on stdin onto a session, for its other readers. The session's own are skipped.

    Examples:
      neuro stream --for 5s | neuro metrics --window 4 | neuro publish --via slow
      echo '{"type": "label", "text": "door", "by": "device"}' | neuro publish
    """

    via: str = Option(
        "publish", "The name that neuro stream --via reads them by.", "NAME", flags="--via --as"
    )

    role = "sink"
    writes = ("published",)
    takes: ClassVar = {"session": SESSION}

    def run(self, source: Input) -> Iterator[Record]:
        if source.kind == "session":
            raise UsageError(
                "usage", "publish reads records from a pipe", "Like: neuro metrics | neuro publish"
            )
        with source.open() as records:
            published = publish(records, source.session, self.via)
        yield published


class Instructions(contextlib.AbstractContextManager["Instructions"]):
    """Does nothing unless the session is simulated. On leaving, the person goes back to their routine."""

    def __init__(self, header: Record | None, session: str | None) -> None:
        self._is_simulated, self._session = bool(header and header.get("simulated")), session

    def give(self, text: str, seconds: float, gesture: str | None = None) -> None:
        """`seconds` bounds how long it is followed, in case its giver is killed."""
        if self._is_simulated:
            with contextlib.suppress(NeuroError):  # the caller hears of a lost session from its own stream
                sessions.ask("instruct", self._session, text=text, seconds=seconds, gesture=gesture)

    def __exit__(self, *_: object) -> None:
        self.give("", 0.0)
