"""Deleting sessions, and pruning their raw signal. Each is planned first, so that a person can be asked."""

import sqlite3
import time
from contextlib import suppress
from pathlib import Path

from neurocli import config
from neurocli.api.history import history
from neurocli.api.past_sessions import identity, running_sids
from neurocli.api.reports import plots_of, reports_of
from neurocli.errors import NeuroError, UsageError, file_error
from neurocli.formats import captures
from neurocli.formats.finished import header_of
from neurocli.history.entry import Entry, entries
from neurocli.history.recordings import catalogued, facts_of
from neurocli.history.references import resolve
from neurocli.history.store import transaction
from neurocli.records.types import Record
from neurocli.stim.ledger import forget_session


def sessions_named(references: list[str], subject: str | None = None) -> list[Record]:
    """The whole sessions that would be deleted."""
    found: dict[str, Entry] = {}
    with history() as db:
        for reference in references:
            stretch = resolve(db, reference, config.subject(subject))
            if (
                reference.startswith("label:")
                or stretch.duration < sum(e.duration for e in stretch.sessions) - 1e-3
            ):
                raise UsageError(
                    "bad-reference",
                    f"{reference!r} names only part of a session, and sessions are deleted whole",
                    f"Name them by id: {' '.join(entry.sid for entry in stretch.sessions[:10])}",
                )
            found |= {entry.sid: entry for entry in stretch.sessions}
    for sid in found.keys() & running_sids():
        raise NeuroError(
            "session-running", f"{sid} is still running", f"First: neuro stop -s {found[sid].name}"
        )
    for sid in found.keys() & set(map(_sid_of, captures.under_way())):
        raise NeuroError(
            "file-busy", f"a recording of {sid} is still being saved", "Try again once that has ended."
        )
    return [identity(entry) for entry in found.values()]


def delete_session(sid: str) -> Record:
    """Files outside the home, and imported ones wherever they are, are the user's own and are left."""
    unfinished = [capture for capture in captures.interrupted() if _sid_of(capture) == sid]
    with history() as db:
        with transaction(db):
            if not (found := entries(db, "sid = ?", sid)):
                raise NeuroError("unknown-reference", f"there is no session {sid}", "See: neuro sessions")
            recordings = catalogued(db, "session = ?", found[0].id)
            logs = db.execute("SELECT file FROM journals WHERE session = ?", (found[0].id,))
            removed = [
                *(path for row in recordings for path in _removable(row)),
                *(capture.path for capture in unfinished if _is_in_home(capture.path)),
                *(config.folder("events") / log for (log,) in logs),
                *reports_of(sid),
                *plots_of(sid),
            ]
            for path in removed:
                _remove(path)
            pulses_kept = forget_session(sid)
            db.execute("DELETE FROM sessions WHERE id = ?", (found[0].id,))
            db.execute(
                "INSERT INTO label_words (label_words) VALUES ('optimize')"
            )  # else its words stay in the index
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    for capture in unfinished:
        if capture.path in removed:
            capture.forget()
    known = [*(Path(row["path"]) for row in recordings), *(capture.path for capture in unfinished)]
    left = [str(path) for path in known if path not in removed and path.exists()]
    return {
        "type": "deleted",
        "sid": sid,
        "removed": list(map(str, removed)),
        "left": left,
        "pulses_kept": pulses_kept,
    }


def old_recordings(age: float, subject: str | None = None) -> list[Record]:
    """The home's recordings that were finished over `age` seconds ago."""
    whose, before = config.subject(subject), time.time() - age
    with history() as db:
        rows = catalogued(db, "?1 IS NULL OR recordings.subject = ?1", whose)
    found = [(row, [path.stat() for path in _removable(row)]) for row in reversed(rows)]
    return [
        {"type": "pruned", "path": row["path"], "bytes": sum(i.st_size for i in infos), "removed": False}
        for row, infos in found
        if infos and max(info.st_mtime for info in infos) < before
    ]


def prune(recording: Record) -> Record:
    """Takes one of `old_recordings`. Its session's metrics, labels and sleep stay."""
    with history() as db, transaction(db):
        for row in catalogued(db, "path = ?", recording["path"]):
            for path in _removable(row):
                _remove(path)
            db.execute("DELETE FROM recordings WHERE id = ?", (row["id"],))
    return {**recording, "removed": True}


def _removable(row: sqlite3.Row) -> list[Path]:
    """Every file of a recording, such as BrainVision's three, if neuro itself put it in the home."""
    names = dict.fromkeys([row["path"], *facts_of(row)["files"]]) if row["origin"] == "recorded" else ()
    return [path for path in map(Path, names) if _is_in_home(path) and path.is_file()]


def _sid_of(capture: captures.Capture) -> str | None:
    with suppress(OSError):
        return header_of(capture.path).get("sid")
    return None


def _is_in_home(path: Path) -> bool:
    return path.parent.resolve() == (config.home() / "recordings").resolve()


def _remove(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise file_error(path, error, "remove") from error
