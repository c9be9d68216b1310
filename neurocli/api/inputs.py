"""Where a stage's records come from: an earlier stage, its FILE, a piped stdin, or the session."""

import os
import select
import stat
import sys
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any, Literal

from neurocli.errors import NeuroError, UsageError
from neurocli.records import checks
from neurocli.records.notices import tell, warn
from neurocli.records.reader import BadRecordError, RecordReader
from neurocli.records.types import SAMPLE_TYPES, Record

_SILENCE_SECONDS = 3.0
_STILL_WAITING = "neuro: still waiting for records on stdin (to read the session instead, add: < /dev/null)"


def stdin_is_piped() -> bool:
    try:
        mode = os.fstat(0).st_mode
    except OSError:
        return False
    return stat.S_ISFIFO(mode) or stat.S_ISREG(mode) or stat.S_ISSOCK(mode)


def stdin_is_file() -> bool:
    return stat.S_ISREG(os.fstat(0).st_mode)


def stdin_has_data(was_asked_for: bool = False, hint: str = _STILL_WAITING) -> bool:
    """Waits for the first byte, or for the end. Whoever asked for stdin by name needs no hint of the session."""
    if not was_asked_for and not select.select([0], [], [], _SILENCE_SECONDS)[0]:
        tell(hint)
    return bool(sys.stdin.buffer.peek(1))  # type: ignore[union-attr]


def marked_if_saved(record: Record) -> Record:
    """A session's trigger or gesture that comes out of a file is an old one, and must not act again."""
    is_old = record["type"] in ("trigger", "gesture") and ("sid" in record or "sessions" in record)
    return {**record, "replayed": True} if is_old else record


class StdinRecords:
    """The records on stdin. Having none at all is an error."""

    def __init__(self, needs_header: bool, was_asked_for: bool = True) -> None:
        self._was_asked_for = was_asked_for
        self.reader = RecordReader(sys.stdin.buffer, "stdin", warn, needs_header)

    def __iter__(self) -> Iterator[Record]:
        if stdin_has_data(self._was_asked_for):
            yield from map(marked_if_saved, self.reader) if stdin_is_file() else self.reader
        if not self.reader.count:
            raise NeuroError(
                "empty-input",
                "stdin closed without a single record",
                "Check the command before the pipe. Under cron, begin the pipeline with: neuro stream |",
            )


class Source:
    """The `Input` of a stage: `records` if there are any, else the file, else a piped stdin, else the session.

    `-` names stdin. Without `uses_stdin`, nothing else does.
    """

    def __init__(
        self,
        file: str | None = None,
        reading: Mapping[str, str] | None = None,
        session: str | None = None,
        subject: str | None = None,
        records: Iterable[Record] | None = None,
        uses_stdin: bool = True,
    ) -> None:
        self.file, self.reading = None if file == "-" else file, dict(reading or {})
        self.session, self._subject, self._records = session, subject, records
        self._names_stdin = file == "-"
        self.kind: Literal["file", "stdin", "records", "session"] = "session"
        if records is not None or self.file is not None:
            self.kind = "file" if records is None else "records"
        elif self._names_stdin or (uses_stdin and stdin_is_piped()):
            self.kind = "stdin"

    @contextmanager
    def open(
        self,
        types: Sequence[str] = (),
        needs_header: bool = True,
        last: float = 0,
        duration: float | None = None,
    ) -> Iterator[Iterable[Record]]:
        """A record found broken within is named by line. At the end, whatever makes the records is closed."""
        if self.reading and self.file is None:
            raise UsageError(
                "usage",
                f"--{next(iter(self.reading))} describes a file, and none was named",
                "Name the FILE, or give the option to the command that reads it.",
            )
        if self.kind == "stdin":
            piped = StdinRecords(needs_header, self._names_stdin)
            try:
                yield piped
            except BadRecordError as error:
                raise piped.reader.broken(error.reason) from error
            return
        records = self._records
        if self.file is not None:
            from neurocli.api.files import read

            records = read(self.file, **self.reading)
        elif records is None:
            from neurocli.api.streams import subscribe

            records = subscribe(
                *types, session=self.session, subject=self._subject, last=last, duration=duration
            )
        if isinstance(records, Generator):
            with closing(records):
                yield records
        else:
            yield records


def file_or_records(
    data: Any, subject: str | None, reading: dict[str, str]
) -> tuple[str | None, Iterable[Record] | None]:
    """What `run` was given, as one of the two: a file, a stretch, an MNE Raw, records, or nothing."""
    if data is None or isinstance(data, os.PathLike):
        return None if data is None else os.fsdecode(data), None
    if isinstance(data, str):
        is_path = ("/" in data or "." in data.replace("..", "")) and not any(
            mark in data for mark in ("#", "label:", "task:")
        )
        if data == "-" or is_path or ("." in data and os.path.exists(data)):  # noqa: PTH110 (never raises)
            return data, None
        return None, _of_stretch(data, subject, reading)
    if reading:
        raise UsageError(
            "usage", f"{next(iter(reading))} describes a file, and none was named", "Leave it out."
        )
    if "mne" in sys.modules and isinstance(data, sys.modules["mne"].io.BaseRaw):
        from neurocli.api.files import play
        from neurocli.formats.binary.mne_raw import RawRecording

        return None, play(RawRecording(data))
    is_table = hasattr(data, "ndim") or hasattr(
        data, "ch_names"
    )  # arrays and MNE's Epochs can be iterated too
    if is_table or isinstance(data, Mapping | bytes) or not isinstance(data, Iterable):
        hint = "Give a file, a stretch such as 'last', records, or an MNE Raw; for an array, mne.io.RawArray."
        raise UsageError("usage", f"cannot read records from a {type(data).__name__}", hint)
    # As with a file on stdin, what has been kept is old. An iterator, like a pipe, may be live.
    return None, _checked(data) if isinstance(data, Iterator) else map(marked_if_saved, _checked(data))


def _of_stretch(reference: str, subject: str | None, reading: dict[str, str]) -> Iterator[Record]:
    """The past, which like a file belongs to no session: so it arms and fires nothing."""
    from neurocli.api.history import stretch_of
    from neurocli.api.raw import labelled_signal
    from neurocli.sources.player import detached, played_header

    with stretch_of(reference, subject, reading) as stretch:
        for record in labelled_signal(stretch, reading):
            yield played_header(record) if record["type"] == "header" else detached(record)


def _checked(records: Iterable[Any]) -> Iterator[Record]:
    streams: Record = {}
    for number, record in enumerate(records, 1):
        try:
            if isinstance(record, str | os.PathLike) and number == 1:
                raise UsageError(
                    "usage", "cannot read records from a list of names", "For many files, use batch."
                )
            if not (isinstance(record, Mapping) and isinstance(kind := record.get("type"), str)):
                raise ValueError("it is not a dictionary with a 'type'")
            if kind == "header":
                checks.check_header(record)
                streams = record["streams"]
            elif kind in SAMPLE_TYPES:
                _check_samples(record, streams)
        except ValueError as error:
            hint = "For the format, see: neuro help records"
            raise NeuroError("bad-record", f"record {number} is broken: {error}", hint) from None
        yield record


def _check_samples(chunk: Record, streams: Record) -> None:
    if chunk["type"] not in streams:
        raise ValueError("no header describes its samples")
    channels, data = len(streams[chunk["type"]]["channels"]), chunk.get("data")
    checks.check_stamp(chunk)
    if (ndim := getattr(data, "ndim", None)) not in (None, 2):
        raise ValueError("its 'data' is not an array of channels × samples")
    checks.check_chunk({**chunk, "data": [[]] * len(chunk["data"])} if ndim else chunk, channels)
