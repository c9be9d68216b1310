"""Adds recordings to the history, each once."""

import contextlib
import io
import math
import multiprocessing
import os
import signal
import sqlite3
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from multiprocessing import forkserver
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from neurocli import config
from neurocli.api.history import began_at, history
from neurocli.daemon.spawn import core_count
from neurocli.errors import NeuroError, UsageError, file_error, unexpected
from neurocli.formats.captures import capture_at, is_locked
from neurocli.formats.entities import ENTITIES, entities_of
from neurocli.formats.finding import find_recordings, identified
from neurocli.formats.options import ReadOptions
from neurocli.history.admission import Arrival, admit, relocate, rename
from neurocli.history.fingerprint import Content
from neurocli.history.measuring import Measured, measure_file, open_file, outline_of
from neurocli.history.recordings import (
    catalogued,
    facts_of,
    is_overwritten,
    is_storable,
    reading_of,
    shift_of,
    unchanged,
)
from neurocli.history.sessions import entries
from neurocli.history.store import Store, transaction
from neurocli.history.upgrading import check_old_scores, renew, stale_recordings
from neurocli.records.results import Imported, Remeasured, Upgraded
from neurocli.records.types import FILE_FAILED, Record, is_number, unchecked
from neurocli.sources.spec import checked_file

NEW_OUTCOMES = ("imported", "replaced", "completed")
_REPORT_SECONDS = 0.2
_LOADED_ONCE = [__name__, "neurocli.formats.binary.edf", "neurocli.formats.text.reader"]
Progress = Callable[[float, int], None]
"""Told how many files are done, counting parts of those under way, and how many there are."""


@dataclass(frozen=True)
class Job:
    given: dict[str, str]
    """Subject, task and run, where the user named them."""
    usual_subject: str | None
    reading: dict[str, str]


def recognise(db: Store, path: Path, job: Job) -> Record | None:
    """The answer for a file that need not be read again."""
    with contextlib.suppress(OSError, NeuroError):  # importing it will say what is wrong
        file = identified(_checked(path))
        with transaction(db):
            if (row := unchanged(db, file, job.reading)) and not _is_outdated(db, row):
                outcome = "known" if row["path"] == file["path"] else "moved"
                row = relocate(db, row, file) if outcome == "moved" else row
                return _imported(db, path, outcome, rename(db, row, job.given), [])
    return None


def _is_outdated(db: Store, row: sqlite3.Row) -> bool:
    return any(entry.is_outdated for entry in entries(db, "id = ?", row["session"]))


def import_file(path: Path, job: Job, progress: Callable[[float], object]) -> Record:
    """`progress` is told the share that is done, if the file's length is known."""
    try:
        arrival, warnings = _read(_checked(path), job, progress)
        _outline_possible_originals(arrival.facts)
        with history() as db, transaction(db):
            outcome, row = admit(db, arrival)
            return _imported(db, path, outcome, rename(db, row, job.given), warnings)
    except NeuroError as error:
        return _skipped(path, error.message) if error.code == "no-signal" else failure(path, error)
    except BrokenPipeError:
        raise
    except OSError as error:
        return failure(path, file_error(path, error))
    except Exception as error:
        return failure(path, unexpected(error))


def failure(path: Path, error: NeuroError) -> Record:
    name = str(path).encode(errors="backslashreplace").decode()
    return {**error.to_record(), "type": FILE_FAILED, "file": name}


def _skipped(path: Path, why: str) -> Imported:
    """Archives keep such files beside their recordings, so they are no failure."""
    unknown = dict.fromkeys(("sid", "path", *ENTITIES, "began", "duration"))
    return {
        "type": "imported",
        "file": str(path),
        "outcome": "skipped",
        **unchecked(unknown),
        "labels": 0,
        "warnings": [why],
    }


def _checked(path: Path) -> Path:
    path = checked_file(path)
    if not is_storable(str(path.resolve())):
        raise NeuroError("bad-name", "its path is not UTF-8", "Rename the file or its folder.")
    if is_locked(path):
        raise NeuroError("file-busy", f"{path} is being recorded to", "Import it once that has ended.")
    if (capture := capture_at(path)).ticket.exists() and not capture.direct:
        raise NeuroError("unfinished", f"{path} is an unfinished recording", "Finish it with: neuro recover")
    return path


def _read(path: Path, job: Job, progress: Callable[[float], object]) -> tuple[Arrival, list[str]]:
    file, content = identified(path), Content()
    member = job.reading.get("member", "")
    with history() as db:
        rows = catalogued(db, "path = ? AND member = ?", file["path"], member)
    earlier = facts_of(rows[0]) if rows else {}
    reading = job.reading if job.reading.keys() - {"member"} else earlier.get("reading") or job.reading
    recording = open_file(path, reading)
    if reading != job.reading:
        recording.warn("read as at its earlier import: " + " ".join(f"--{k} {v}" for k, v in reading.items()))
    is_again = earlier.get("stamp") == file["stamp"] and earlier["first"] is not None
    measured = measure_file(
        recording,
        lambda done, total: progress(min(done / total, 1.0) if total else 0.0),
        (lambda records: _on_clock(rows[0], content.watching(records))) if is_again else content.watching,
        needs_metrics=False,
        subject=job.given.get("subject")
        or earlier.get("subject")
        or entities_of(path, recording.header)["subject"],
    )
    if measured.last < measured.first:
        raise NeuroError(
            "nothing-to-import",
            f"{path} holds no signal, metrics or labels",
            "Look at it with: neuro inspect FILE",
        )
    noted: dict[str, Any] = entities_of(path, recording.header)
    if content.opening == earlier.get("opening") or file["stamp"] == earlier.get("stamp"):
        noted |= {name: earlier[name] for name in ENTITIES if earlier.get(name)}
    facts = {
        **file,
        **noted,
        "subject": noted["subject"] or job.usual_subject,
        **job.given,
        "origin": "imported",
        "member": member,
        "reading": reading,
        "began": began_at(path, measured.first, measured.last),
        "duration": round(measured.last - measured.first, 6),
        "digest": content.digest,
        "opening": content.opening,
        "outline": content.outline,
    }
    return Arrival(facts, recording.header, measured), [*recording.warnings, *_what_is_lacking(measured)]


def _outline_possible_originals(facts: dict[str, Any]) -> None:
    """What neuro recorded is catalogued unread. A file as long as one of those may be its conversion."""
    where = "outline ISNULL AND session NOTNULL AND path != ? AND abs(duration - ?) < 1"
    with history() as db:
        for row in catalogued(db, where, facts["path"], facts["duration"]) if facts["outline"] else ():
            with contextlib.suppress(OSError, NeuroError):  # gone or spoiled
                outline = None if is_overwritten(row) else outline_of(Path(row["path"]), reading_of(row))
                db.execute("UPDATE recordings SET outline = ? WHERE id = ?", (outline or b"", row["id"]))


def _what_is_lacking(measured: Measured) -> list[str]:
    if measured.has_samples and "eeg" in measured.header["streams"]:
        return [] if measured.keeper.has_news else ["its EEG is too short or too slow to measure"]
    if not measured.keeper.has_news:
        return ["it has no EEG and no metrics, so only its labels and events are kept"]
    if measured.has_samples:
        return ["it has no EEG, so only the metrics that it brings or its other sensors give are kept"]
    return ["it has no raw signal, so its own metrics are kept as they are"]


def _imported(db: Store, path: Path, outcome: str, row: sqlite3.Row, warnings: list[str]) -> Imported:
    (labels,) = db.execute("SELECT count(*) FROM labels WHERE session = ?", (row["session"],)).fetchone()
    facts = {name: row[name] for name in ("sid", "path", *ENTITIES, "began", "duration")}
    told = warnings if outcome in NEW_OUTCOMES else []
    return {
        "type": "imported",
        "file": str(path),
        "outcome": outcome,
        **unchecked(facts),
        "labels": labels,
        "warnings": told,
    }


# Several files at once, each in a process of its own, so that one that crashes takes no other with it.


def in_parallel(
    paths: list[Path], job: Job, jobs: int, advance: Callable[[Path, float], None]
) -> Iterator[Record]:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_LOADED_ONCE)
    _start_server()
    waiting = paths[::-1]
    running: dict[Any, tuple[Path, Any]] = {}
    try:
        while waiting or running:
            while waiting and len(running) < jobs:
                ours, theirs = context.Pipe(duplex=False)
                worker = context.Process(target=_work, args=(waiting[-1], job, theirs), daemon=True)
                worker.start()
                theirs.close()
                running[ours] = waiting.pop(), worker
            for pipe in wait(list(running)):
                path, worker = running[pipe]
                if isinstance(news := _receive(pipe, path), float):
                    advance(path, news)
                    continue
                worker.join()
                del running[pipe]
                advance(path, 1.0)
                yield news
    finally:
        for _, worker in running.values():
            worker.kill()
            worker.join()


def _start_server() -> None:
    """It inherits that Ctrl-C is ignored; otherwise one that came while it loads would print a traceback."""
    with contextlib.suppress(ValueError):  # not the main thread
        before = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            forkserver.ensure_running()
        finally:
            signal.signal(signal.SIGINT, before)


def _receive(pipe: Any, path: Path) -> Record | float:
    try:
        news: Record | float = pipe.recv()
    except (EOFError, OSError):
        return failure(path, NeuroError("crashed", "its worker died", "Import that file alone to see why."))
    return news


def _work(path: Path, job: Job, pipe: Connection) -> None:
    """If the command is killed, the next report fails, and that ends the worker."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    reported = 0.0

    def report(share: float) -> None:
        nonlocal reported
        if time.monotonic() - reported > _REPORT_SECONDS:
            reported = time.monotonic()
            pipe.send(float(share))

    # What the stages warn of goes with the result: on stderr, nobody could tell which file it is about.
    with contextlib.suppress(BrokenPipeError), contextlib.redirect_stderr(io.StringIO()) as said:
        result = import_file(path, job, report)
        if result.get("outcome") in NEW_OUTCOMES:
            lines = [line.removeprefix("neuro: warning: ") for line in said.getvalue().splitlines()]
            result = {**result, "warnings": list(dict.fromkeys([*result["warnings"], *lines]))}
        pipe.send(result)


def import_files(
    files: Iterable[str | os.PathLike[str]],
    subject: str | None = None,
    task: str | None = None,
    run: str | None = None,
    reading: dict[str, str] | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Generator[Record, None, None]:
    """An `imported` or a `file_failed` record for each recording, as it is finished. Folders are searched."""
    if jobs is not None and jobs < 1:
        raise UsageError("usage", "--jobs must be at least 1", "Leave it out to use all cores.")
    ReadOptions.parse(reading or {})
    given = {name: value for name, value in (("subject", subject), ("task", task), ("run", run)) if value}
    job = Job(given, config.subject(subject), reading or {})
    paths = find_recordings(files)
    shares = dict.fromkeys(paths, 0.0)

    def advance(path: Path, share: float) -> None:
        shares[path] = share
        if progress:
            progress(sum(shares.values()), len(paths))

    advance(paths[0], 0.0)
    with history() as db:
        known = {path: recognise(db, path, job) for path in paths}
    shares.update({path: 1.0 for path in paths if known[path]})
    yield from filter(None, known.values())
    yield from _import_all([path for path in paths if not known[path]], job, jobs or core_count(), advance)


def upgrade_history(progress: Progress | None = None) -> Iterator[Record]:
    """Measures again what an earlier neuro measured: `remeasured` or `file_failed` records, then `upgraded`.

    Each file is saved as it is finished, and the store is not locked while one is measured.
    """
    report, count = progress or (lambda *_: None), 0
    with history() as db:
        rows = stale_recordings(db)
        report(0, len(rows))
        check_old_scores(db)
    for done, row in enumerate(rows):
        path = Path(row["path"])
        try:
            if _remeasure(row, partial(lambda done, share: report(done + share, len(rows)), done)):
                count += 1
                yield Remeasured(type="remeasured", sid=row["sid"], file=row["path"])
        except NeuroError as error:
            yield failure(path, error)
        except OSError as error:
            yield failure(path, file_error(path, error))
        report(done + 1, len(rows))
    with history() as db:
        yield Upgraded(type="upgraded", remeasured=count, apart=sum(e.is_outdated for e in entries(db)))


def _remeasure(row: sqlite3.Row, progress: Callable[[float], object]) -> bool:
    """False for a file that has none of its session's EEG, which is then not tried again."""
    measured = None
    if not is_overwritten(row):
        measured = measure_file(
            open_file(Path(row["path"]), reading_of(row)),
            lambda done, _: progress(min(done / (row["duration"] or math.inf), 1.0)),
            partial(_on_clock, row),
            needs_metrics=False,
            subject=row["subject"],
        )
    with history() as db, transaction(db):
        db.execute("UPDATE recordings SET remeasured = 1 WHERE id = ?", (row["id"],))
        session = entries(db, "id = ?", row["session"])  # it may have been deleted meanwhile
        return bool(session and measured and renew(db, session[0], measured))


def _on_clock(row: sqlite3.Row, records: Iterable[Record]) -> Iterator[Record]:
    """The records of a catalogued file, on the clock of its session."""
    opening, records, shift = [], iter(records), 0.0
    for record in islice(records, None if row["clock"] is not None else 1000):
        opening.append(record)
        if record["type"] == "eeg":
            shift = shift_of(row, record["t"])
            break
    for record in chain(opening, records):
        yield {**record, "t": record["t"] + shift} if shift and is_number(record.get("t")) else record


def _import_all(
    paths: list[Path], job: Job, jobs: int, advance: Callable[[Path, float], None]
) -> Generator[Record, None, None]:
    if min(jobs, len(paths)) > 1:
        yield from in_parallel(paths, job, jobs, advance)
        return
    for path in paths:
        yield import_file(path, job, partial(advance, path))
        advance(path, 1.0)
