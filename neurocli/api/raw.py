"""The raw EEG of a stretch: from its file, its sessions' recordings or played files, or the daemon's last minute."""

import math
import sqlite3
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from neurocli.api import files
from neurocli.api.history import reading_for
from neurocli.api.sessions import all_statuses
from neurocli.api.streams import watch
from neurocli.daemon.wire import RING_SECONDS
from neurocli.errors import NeuroError, UsageError
from neurocli.formats import captures
from neurocli.formats.finding import identified
from neurocli.formats.finished import header_of
from neurocli.history.recordings import catalogued, is_overwritten, reading_of, shift_of
from neurocli.history.sessions import Entry, Span, Stretch
from neurocli.records.codec import sample_count, samples_before, slice_chunk
from neurocli.records.notices import Warn, warn
from neurocli.records.types import Record

_NO_TIME = 1e-4  # seconds


def recordings_of(stretch: Stretch, session: Entry) -> list[sqlite3.Row]:
    """Oldest first."""
    return catalogued(stretch.db, "session = ?", session.id)[::-1]


def check_unchanged(row: sqlite3.Row) -> None:
    if is_overwritten(row):
        raise NeuroError("file-changed", f"{row['path']} has changed since it was catalogued")


def no_raw_signal(name: str, notes: Iterable[str] = ()) -> NeuroError:
    return NeuroError(
        "no-raw-signal",
        "; ".join([f"{name} has no raw EEG", *notes]),
        "Raw signal is kept only while recording: next time, run neuro record. Its metrics can be plotted.",
    )


def raw_signal(stretch: Stretch, session: Entry, reading: dict[str, str], note: Warn) -> Iterator[Record]:
    """Headers and `eeg` chunks within the session's spans, on its data clock, with no moment twice."""
    spans = [span for span in stretch.spans if span.session.id == session.id]
    running = next(
        (s for s in all_statuses() if s.get("sid") == session.sid and s["state"] != "stopped"), None
    )
    sources = _played(stretch, session, spans, note)
    if running and spans[-1].end >= session.last:  # the store is seconds behind
        spans = [*spans[:-1], replace(spans[-1], end=math.inf)]
    sources += [(source, spans) for source in _sources(stretch, session, reading, running)]
    done = -math.inf
    for source, wanted in sources:
        try:
            for record, end in _within(source, wanted, done):
                done = max(done, end)
                yield record
        except UsageError:
            raise
        except NeuroError as error:
            note(f"a recording was not used to its end: {error.message}")


def labelled_signal(stretch: Stretch, reading: dict[str, str]) -> Iterator[Record]:
    """One stream for a stage: a header, then each session's EEG and labels, in Unix time.

    Files often share a made-up date. A session that overlaps an earlier one is moved to a second after it,
    so that no label falls on another session's signal.
    """
    shifts, reached = dict[str, float](), -math.inf
    for span in stretch.spans:
        begin, end = map(span.session.unix_time, (span.begin, span.end))
        shift = shifts.setdefault(span.session.sid, reached + 1 - begin if begin < reached - _NO_TIME else 0)
        reached = end + shift
    labels = deque({**label, "t": label["time"] + shifts[label["sid"]]} for label in stretch.labels())
    first: Record | None = None
    for session in stretch.sessions:
        fits = False
        for record in raw_signal(stretch, session, reading, warn):
            if record["type"] == "header":
                if not first and (first := record["streams"].get("eeg")):
                    yield {**record, "streams": {"eeg": first}}
                own = record["streams"].get("eeg", {})
                if not (
                    fits := bool(first and all(own.get(key) == first[key] for key in ("channels", "rate")))
                ):
                    warn(f"a recording of {session.sid} has other channels or another rate, and is left out")
            elif fits:
                t = session.unix_time(record["t"]) + shifts[session.sid]
                while labels and labels[0]["t"] <= t:
                    yield labels.popleft()
                yield {**record, "t": t}
    if not first:
        raise no_raw_signal(stretch.name)
    yield from labels


def _played(
    stretch: Stretch, session: Entry, spans: list[Span], note: Warn
) -> list[tuple[Iterator[Record], list[Span]]]:
    """The file that a session played, and the parts of `spans` that were played at the file's own times."""
    played = session.header.get("played_file")
    if not played or stretch.file or session.kind == "imported":
        return []
    path, is_recorded = Path(played["path"]), bool(recordings_of(stretch, session))
    try:
        is_unchanged = identified(path)["stamp"] == played.get("stamp")
    except OSError:
        is_unchanged = False
    if not is_unchanged:
        if not is_recorded:
            note(f"the file that was played, {path.name}, has since been changed or moved")
        return []
    whole = replace(stretch, spans=[Span.whole(session)])
    for gap in whole.events("gap"):
        # Going back moves the clock off the file's, and leaves a gap of no length in the stream that was ahead.
        is_back = gap.get("duration", 0) < _NO_TIME
        if gap.get("reason") in ("seek", "loop") and (is_back or gap.get("stream") == "eeg"):
            kept = [(-math.inf, gap["t"])] + [(gap["t"] + gap.get("duration", 0), math.inf)] * (not is_back)
            spans = [part for span in spans for edges in kept if (part := span.cut(*edges))]
            if is_back and not is_recorded:
                note("the file that was played is used only up to where the player first went back")
    return [(files.read(path, **played["reading"]), spans)] if spans else []


def _sources(
    stretch: Stretch, session: Entry, reading: dict[str, str], running: Record | None
) -> Iterator[Iterator[Record]]:
    if stretch.file:
        yield files.read(stretch.file, **reading_for(stretch.file, reading))
        return
    for row in recordings_of(stretch, session):
        yield _catalogued(row, reading)
    for capture in [*captures.interrupted(), *captures.under_way()]:
        yield _unfinished(capture.path, session.sid)
    if running:
        yield watch("eeg", session=running["session"], duration=0, last=RING_SECONDS)


def _catalogued(row: sqlite3.Row, reading: dict[str, str]) -> Iterator[Record]:
    """EDF and the like lose the session's clock, which the catalogue remembers."""
    check_unchanged(row)
    shift = None
    for record in files.read(row["path"], **(reading_of(row) | reading)):
        if record["type"] == "eeg":
            shift = shift_of(row, record["t"]) if shift is None else shift
            yield {**record, "t": record["t"] + shift}
        else:
            yield record


def _unfinished(path: Path, sid: str) -> Iterator[Record]:
    if path.is_file() and header_of(path).get("sid") == sid:
        yield from files.read(path)


def _within(records: Iterable[Record], spans: list[Span], after: float) -> Iterator[tuple[Record, float]]:
    """Each record with the time at which it ends."""
    ranges = [(max(span.begin, after), span.end) for span in spans if span.end > after]
    info: Record | None = None
    for record in records if ranges else ():
        if record["type"] == "header":
            info = record["streams"].get("eeg")
            yield record, after
        elif record["type"] == "eeg" and info:
            t, rate = record["t"], info["rate"]
            while ranges and ranges[0][1] <= t:
                del ranges[0]
            if not ranges:
                return
            count = sample_count(record["data"], len(info["channels"]))
            for begin, end in ranges:
                first, stop = (
                    samples_before(min(max(edge, t), t + count / rate), t, rate) for edge in (begin, end)
                )
                if first < stop:
                    part = record if stop - first == count else slice_chunk(record, info, first, stop)
                    yield part, t + (stop - 0.5) / rate
                if stop == count:
                    break
