"""Reading a session's records as they arrive."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from neurocli import config
from neurocli.api.sessions import connect_to, require_own, session_filters
from neurocli.daemon import client
from neurocli.daemon.wire import RING_SECONDS
from neurocli.errors import UsageError, nearest
from neurocli.records.codec import decode, encode
from neurocli.records.notices import warn
from neurocli.records.types import DERIVED_TYPES, EVENT_TYPES, SAMPLE_TYPES, Record
from neurocli.stages.base import (
    FOR,
    PACKED,
    SESSION,
    SOURCE,
    SOURCE_OPTIONS,
    SUBJECT,
    Input,
    Option,
    Stage,
    duration,
)


def connect_for_reading(
    session: str, source: str | None, options: dict[str, str] | None = None, subject: str | None = None
) -> tuple[client.Connection, dict[str, Any] | None]:
    """A connection, and the source to start if the session is not running: the user's own choice, or none."""
    require_own(session, subject)
    chosen = source or config.default_source()
    if not chosen:
        return connect_to(session), None
    from neurocli.sources.spec import parse_source

    spec = parse_source(chosen, options).to_json() | {"measuring": session_filters()}
    return client.connect_or_spawn(), {
        "spec": spec,
        "insisted": bool(source),
        "subject": config.subject(subject),
    }


def selection(
    types: Sequence[str] = (), via: str | None = None, duration: float | None = None, packed: bool = False
) -> dict[str, Any]:
    return {"types": list(types), "via": via, "duration": duration, "packed": packed}


def subscribe_lines(
    wanted: dict[str, Any],
    session: str | None = None,
    last: float = 0.0,
    source: str | None = None,
    options: dict[str, str] | None = None,
    subject: str | None = None,
) -> Iterator[bytes]:
    """A subscription as runs of whole JSON lines, for those who only pass them on."""
    name = config.session_name(session)
    connection, to_start = connect_for_reading(name, source, options, subject)
    with connection:
        connection.ask("subscribe", session=name, selection=wanted, last=last, source=to_start)
        yield from connection.blocks()


def subscribe(
    *types: str,
    session: str | None = None,
    duration: float | None = None,
    last: float = 0.0,
    via: str | None = None,
    source: str | None = None,
    packed: bool = False,
    subject: str | None = None,
) -> Iterator[Record]:
    """A session's header, then its records of the given types, for `duration` seconds or until it ends.

    The `last` seconds before now come first. With no types: the source's records and the events.
    Another subject's session is refused.
    """
    wanted = selection(types, via, duration, packed)
    for block in subscribe_lines(wanted, session, last, source, subject=subject):
        yield from map(decode, block.splitlines())


def watch_lines(wanted: dict[str, Any], session: str | None = None, last: float = 0.0) -> Iterator[bytes]:
    """As `subscribe_lines`, but it never starts the default source: looking must not switch a headset on."""
    name = config.session_name(session)
    with connect_to(name) as connection:
        connection.ask("subscribe", session=name, selection=wanted, last=last, source=None)
        yield from connection.blocks()


def watch(
    *types: str, session: str | None, duration: float | None = None, last: float = 0.0, packed: bool = True
) -> Iterator[Record]:
    for block in watch_lines(selection(types, None, duration, packed), session, last):
        yield from map(decode, block.splitlines())


@dataclass
class Stream(Stage):
    """Write a session's records as they arrive. Saved to a file, they are a recording.

    Given -s twice, as in -s a -s b, it merges the sessions, and a condition can then say a.alpha and b.alpha.

    A session that it starts itself ends 2 s after its last reader.

    Examples:
      neuro stream --for 2s
      neuro stream metrics --for 5s | jq -c --unbuffered '.alpha // empty'
      neuro stream --last 10s | neuro metrics
    """

    types: Sequence[str] = Option(
        (),
        "Like eeg, metrics or label. By default, the samples and events.",
        "[TYPE]...",
        lambda given: [kind for text in given for kind in text.split(",") if kind],
        is_argument=True,
        repeated="listed",
    )
    seconds: float | None = FOR
    last: float | None = duration(None, "Give this much of the past (up to 60 s of signal), then end.")
    follow: bool = Option(False, "With --last, go on into the present.", flags="--follow -f")
    via: str | None = Option(None, "Read what was published under this name.", "NAME")
    source: str | None = SOURCE
    options: dict[str, str] | None = SOURCE_OPTIONS
    subject: str | None = replace(SUBJECT, repeated="joined")
    packed: bool = PACKED
    session: str | None = replace(SESSION, help=f"{SESSION.help} Several are merged.", repeated="joined")

    role = "source"
    takes: ClassVar = {}

    def run(self, source: Input) -> Iterator[Record]:
        with closing(self.lines()) as blocks:
            for block in blocks:
                yield from map(decode, block.splitlines())

    def lines(self) -> Generator[bytes, None, None]:
        """For whoever only passes them on."""
        known, past = (*SAMPLE_TYPES, *EVENT_TYPES, *DERIVED_TYPES), self.last or 0.0
        for kind in set(self.types) - set(known):
            guess = nearest(kind, known)
            warn(f"neuro itself makes no {kind!r} records" + (f"; did you mean {guess!r}?" if guess else ""))
        if past > RING_SECONDS and not (self.types and set(self.types) <= set(EVENT_TYPES)):
            warn(f"only the last {RING_SECONDS:g} s of signal are kept; events go back further")
        ends_now = self.last is not None and self.seconds is None and not self.follow
        wanted = selection(self.types, self.via, 0.0 if ends_now else self.seconds, self.packed)
        if "," in f"{self.session}{self.subject}":
            yield from self._merged(wanted, past)
        else:
            yield from subscribe_lines(wanted, self.session, past, self.source, self.options, self.subject)

    def _merged(self, wanted: dict[str, Any], past: float) -> Iterator[bytes]:
        from neurocli.api.merging import merged

        if self.source or self.options or self.via or set(self.types) - {*SAMPLE_TYPES, *EVENT_TYPES}:
            raise UsageError(
                "usage",
                "only the samples and events of running sessions can be merged",
                "Start each with neuro start -s NAME, and then: neuro stream -s a -s b | neuro metrics",
            )
        names = [
            config.checked_name(name, "session's name") for name in (self.session or "default").split(",")
        ]
        with closing(merged(names, self.subject.split(",") if self.subject else (), wanted, past)) as records:
            yield from map(encode, records)
