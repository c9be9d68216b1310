"""Deleting sessions, or all of one subject. Each is planned first, so that a person can be asked."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from neurocli import config
from neurocli.api import sessions
from neurocli.api.forgetting.erasure import Erasure, copies_of
from neurocli.api.forgetting.inventory import HOME, TABLES, Holds, sids_with_traces_of
from neurocli.api.history import history_to_read
from neurocli.api.past_sessions import identity, running_sids
from neurocli.errors import NeuroError, UsageError, file_error
from neurocli.formats import captures
from neurocli.history import store
from neurocli.history.references import resolve
from neurocli.history.sessions import MADE_UP, Entry, entries
from neurocli.history.store import Store, ask_for_scrub, open_store, scrub, store_path, transaction
from neurocli.records.types import Record, sessions_of


def sessions_named(references: list[str], subject: str | None = None) -> list[Record]:
    """The whole sessions that would be deleted: those named, after their copies."""
    found: dict[str, Entry] = {}
    with store.lent(), history_to_read() as db:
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
        doomed = _with_copies(db, found.values())
    _require_ended({one["sid"] for one in doomed})
    return doomed


def sessions_with(subject: str) -> list[Record]:
    """The sessions that go with a subject: their own, and any without a subject in which they took part."""
    config.checked_name(subject, "subject")
    with store.lent(), history_to_read() as db:
        shared = sids_with_traces_of(db, subject)
        found = [
            entry
            for entry in entries(db)
            if entry.subject == subject or (entry.subject is None and entry.sid in shared)
        ]
        doomed = _with_copies(db, found)
    _require_ended({one["sid"] for one in doomed}, subject)
    return doomed


def _with_copies(db: Store, originals: Iterable[Entry]) -> list[Record]:
    """Copies come first, since a label counts as a session's own only once no other has it.

    A replay goes whoever ran it. A copy that was imported as another person's stays.
    """
    found: dict[str, Record] = {}
    for original in originals:
        for copy in copies_of(db, original):
            if copy.kind in MADE_UP or not original.subject or copy.subject in (None, original.subject):
                found[copy.sid] = {**identity(copy), "copy_of": original.sid}
        found.setdefault(original.sid, identity(original))
    return sorted(found.values(), key=lambda one: "copy_of" not in one)


def delete_sessions(
    sids: Iterable[str], progress: Callable[[int], object] = lambda done: None
) -> list[Record]:
    """Takes the ids from `sessions_named`, and gives a `deleted` record for each.

    Files outside the home, and imported ones anywhere, are named and left.
    """
    return _erase(list(sids), None, progress)


def delete_subject(subject: str, progress: Callable[[int], object] = lambda done: None) -> list[Record]:
    """A `deleted` record for each of `sessions_with` that subject, then a `subject_deleted` for all else."""
    records = _erase([session["sid"] for session in sessions_with(subject)], subject, progress)
    if not any(records[-1][key] for key in ("sessions", "rows", "removed", "edited", "left")):
        raise NeuroError("unknown-subject", f"the home holds nothing of {subject}", "See: neuro sessions")
    return records


def _require_ended(sids: set[str], subject: str | None = None) -> None:
    running = running_sids()
    for status in sessions.all_statuses():
        if status["sid"] in running and (status["sid"] in sids or (subject and status["subject"] == subject)):
            raise NeuroError(
                "session-running",
                f"{status['sid']} is still running",
                f"First: neuro stop -s {status['session']}",
            )
    for facts in map(Erasure.facts_of, captures.under_way()):
        if sids.intersection(sessions_of(facts)) or (subject and facts["subject"] == subject):
            raise NeuroError(
                "file-busy",
                f"a recording of {facts['sid'] or subject} is still being saved",
                "Try again once that has ended.",
            )


def _erase(sids: list[str], subject: str | None, progress: Callable[[int], object]) -> list[Record]:
    _require_ended(set(sids), subject)
    for status in sessions.all_statuses():
        if status["sid"] in sids:  # a file that has played to its end: the daemon still has its labels
            sessions.stop(status["session"])
    done: list[Erasure] = []
    with store.lent():
        try:
            for sid in [*sids, *([None] if subject else [])]:
                done.append(_erase_one(sid, subject))
                progress(len(done))
        finally:
            if done and not _is_scrubbed():
                done[-1].left.append(store_path())
    return [erasure.record(len(sids)) for erasure in done]


def _erase_one(sid: str | None, subject: str | None) -> Erasure:
    """Files go first. That makes room, and after a failure the session is still there to be named again."""
    with history_to_read() as db:
        if sid and not entries(db, "sid = ?", sid):
            raise NeuroError("unknown-reference", f"there is no session {sid}", "See: neuro sessions")
        erasure = Erasure(db, entries(db, "sid = ?", sid)[0] if sid else None, subject)
        for name, kind in HOME.items():
            if isinstance(kind, Holds):
                try:
                    kind.forget(erasure, config.home() / name)
                except OSError as error:
                    raise file_error(error.filename or config.home() / name, error, "remove") from error
        erasure.sweep_drafts()
    ask_for_scrub()
    with open_store() as db, transaction(db):
        if sid:
            spared = [(row["path"],) for row in erasure.spared]
            db.executemany("UPDATE recordings SET session = NULL WHERE path = ?", spared)
            db.execute("DELETE FROM sessions WHERE sid = ?", (sid,))
        for table in (name for name, how in TABLES.items() if how.by_subject and not sid):
            erasure.rows += db.execute(f"DELETE FROM {table} WHERE subject = ?", (subject,)).rowcount
        db.executemany("DELETE FROM recordings WHERE path = ?", [(r["path"],) for r in erasure.recordings])
    return erasure


def _is_scrubbed() -> bool:
    with suppress(NeuroError), open_store() as db:
        return scrub(db)
    return False
