"""Deleting sessions, and pruning their raw signal. Each is planned first, so that a person can be asked."""

import time
from pathlib import Path

from neurocli import config
from neurocli.api.history import history
from neurocli.api.past_sessions import identity, running_sids
from neurocli.errors import NeuroError, UsageError, file_error
from neurocli.history.entry import Entry, entries
from neurocli.history.references import resolve
from neurocli.history.store import Store, transaction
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
    return [identity(entry) for entry in found.values()]


def delete_session(sid: str) -> Record:
    """Files outside the home are the user's own, and are left."""
    with history() as db:
        with transaction(db):
            if not (found := entries(db, "sid = ?", sid)):
                raise NeuroError("unknown-reference", f"there is no session {sid}", "See: neuro sessions")
            recordings = _paths(db, "SELECT path FROM recordings WHERE session = ?", found[0].id)
            logs = _paths(db, "SELECT file FROM journals WHERE session = ?", found[0].id)
            removed = [*filter(_is_in_home, recordings), *(config.folder("events") / log for log in logs)]
            for path in removed:
                _remove(path)
            pulses_kept = forget_session(sid)
            db.execute("DELETE FROM sessions WHERE id = ?", (found[0].id,))
            db.execute(
                "INSERT INTO label_words (label_words) VALUES ('optimize')"
            )  # else its words stay in the index
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    left = [str(path) for path in recordings if not _is_in_home(path)]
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
        paths = _paths(
            db, "SELECT path FROM recordings WHERE ?1 IS NULL OR subject = ?1 ORDER BY began", whose
        )
    found = [(path, path.stat()) for path in paths if _is_in_home(path) and path.is_file()]
    return [
        {"type": "pruned", "path": str(path), "bytes": info.st_size, "removed": False}
        for path, info in found
        if info.st_mtime < before
    ]


def prune(recording: Record) -> Record:
    """Takes one of `old_recordings`. Its session's metrics, labels and sleep stay."""
    with history() as db, transaction(db):
        _remove(Path(recording["path"]))
        db.execute("DELETE FROM recordings WHERE path = ?", (recording["path"],))
    return {**recording, "removed": True}


def _paths(db: Store, query: str, value: object) -> list[Path]:
    return [Path(row[0]) for row in db.execute(query, (value,))]


def _is_in_home(path: Path) -> bool:
    return path.parent.resolve() == (config.home() / "recordings").resolve()


def _remove(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise file_error(path, error, "remove") from error
