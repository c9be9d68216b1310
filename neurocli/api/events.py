"""Putting labels and other records onto a session."""

from collections.abc import Iterable
from typing import Any

from neurocli import config
from neurocli.api.sessions import ask, connect_to
from neurocli.daemon.client import REPLY_SECONDS
from neurocli.daemon.wire import END, STANDARD
from neurocli.errors import NeuroError, UsageError
from neurocli.records.codec import encode
from neurocli.records.types import Record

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
) -> Record:
    """Marks now, `ago` seconds back, data-clock time `at`, or `offset` seconds into the session.

    When it returns, the label has been written to the event log and to any recording.
    """
    text = text.encode(errors="replace").decode()
    if not text.strip() or len(text) > MAX_LABEL_LENGTH:
        raise NeuroError(
            "bad-label",
            f"a label must have 1 to {MAX_LABEL_LENGTH} characters",
            "Like: neuro label 'eyes closed'",
        )
    given = {"text": text, "by": by, "duration": duration, "context": context}
    return ask("label", session, label=given, at=at, ago=ago, offset=offset)


def publish(records: Iterable[Record], session: str | None = None, via: str = "publish") -> Record:
    """Puts records on a session's bus, marked with `via`. Returns how many were published and dropped."""
    name = config.session_name(session)
    if config.checked_name(via, "name to publish under") == STANDARD:
        raise UsageError("bad-name", "'standard' is the session's own pipeline", "Choose another name.")
    with connect_to(name) as connection:
        connection.request("publish", session=name, via=via)
        for record in records:
            if record["type"] == "error":
                raise NeuroError.from_record(record)
            if record["type"] != "end":
                connection.send(encode(record))
        connection.send(END)
        return connection.receive(REPLY_SECONDS)
