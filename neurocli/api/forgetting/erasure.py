"""One deletion: how to recognise what belongs to its session or subject, and the means of erasing it."""

import os
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import orjson

from neurocli import config
from neurocli.formats.captures import Capture
from neurocli.formats.finished import header_of
from neurocli.formats.provenance import note_of
from neurocli.formats.writers.staging import abandoned_workspaces, holds_replaced_files
from neurocli.history.recordings import catalogued, facts_of
from neurocli.history.sessions import Entry, entries
from neurocli.history.store import Store
from neurocli.records.blocks import folded
from neurocli.records.files import DRAFT_PREFIX, is_abandoned
from neurocli.records.types import Record, is_dated, sessions_of

_QUOTED_LETTERS = 80  # a long label is shortened wherever it is quoted
_CLOSING_SECONDS = 5.0


class Erasure:
    """Of one `session`; or, with none, of what is left of `subject` once their sessions have gone."""

    def __init__(self, db: Store, session: Entry | None, subject: str | None) -> None:
        self.db, self.session, self.subject = db, session, subject
        self.removed: list[Path] = []
        self.edited: list[Path] = []
        self.left: list[Path] = []
        """Files that may hold some of it, and are not neuro's to remove."""
        self.rows = 0
        self.pulses_kept = False
        where, value = ("session = ?", session.id) if session else ("recordings.subject = ?", subject)
        rows = catalogued(db, where, value)
        if session:
            rows += [r for r in catalogued(db, "session ISNULL") if session.sid in _sessions_in(r["path"])]
        self.recordings = [row for row in rows if self.owns(session and session.sid, row["subject"])]
        self.spared = [row for row in rows if not self.owns(session and session.sid, row["subject"])]
        """Recordings from the session that are someone else's."""
        logs = db.execute("SELECT file FROM journals WHERE session = ?", (session and session.id,))
        self.event_logs = [config.home() / "events" / name for (name,) in logs]
        self._last_written = max((log.stat().st_mtime for log in self.event_logs if log.exists()), default=0)
        self._replays = [copy.sid for copy in copies_of(db, session)] if session else []
        self._folders = {Path(row["path"]).parent for row in self.recordings}

    def owns(self, sid: object, subject: object) -> bool:
        """Whether data of that session and subject is to go."""
        if not self.session:
            return subject == self.subject
        if sid != self.session.sid:
            return False
        if self.session.subject:
            return subject in (None, self.session.subject)
        return self.subject in (None, subject)

    def owns_stream(self, header: Record) -> bool:
        """As `owns`, for what may be a copy of the session."""
        return any(self.owns(sid, header.get("subject")) for sid in (None, *sessions_of(header)))

    def was_running(self, subject: str | None, time: float) -> bool:
        """For data that names no session: whether this one ran then, for that person."""
        session = self.session
        if not session or session.subject != subject:
            return False
        return session.began <= time <= self._last_written + _CLOSING_SECONDS

    @cached_property
    def paths(self) -> set[str]:
        """Every file of its recordings."""
        return {name for row in self.recordings for name in (row["path"], *facts_of(row)["files"])}

    def phrases(self, subject: str | None) -> list[str]:
        """What was written in its labels and in no other session of `subject`, folded."""
        if not self.session:
            return []
        own = "session = ? AND author NOT IN ('sim', 'protocol')"  # those are neuro's words, not a person's
        others = "session IN (SELECT id FROM sessions WHERE id != ? AND subject IS ?)"
        return sorted(self._phrases(own, self.session.id) - self._phrases(others, self.session.id, subject))

    def _phrases(self, where: str, *values: object) -> set[str]:
        found = set()
        for text, context in self.db.execute(
            f"SELECT DISTINCT folded, context FROM labels WHERE {where}", values
        ):
            note = context and orjson.loads(context)
            found |= {text, folded(note) if isinstance(note, str) else ""}
        return {phrase for phrase in found if _is_telling(phrase)}

    def mentions(self, subject: str | None) -> re.Pattern[str]:
        """Finds any of `phrases` as whole words in folded text."""
        return re.compile("|".join(map(_as_words, self.phrases(subject))) or "(?!)")

    def quotations(self, subject: str | None) -> re.Pattern[str]:
        """As `mentions`, but a word or two, which any text may have, count only between quotation marks."""
        choices = (
            _as_words(phrase) if len(phrase.split()) > 2 else f"[\"'“‘]{re.escape(phrase)}[\"'”’]"
            for phrase in self.phrases(subject)
        )
        return re.compile("|".join(choices) or "(?!)")

    @staticmethod
    def facts_of(capture: Capture) -> Record:
        """The `sid`, `copy_of` and `subject` of an unfinished recording."""
        header: Record = {}
        with suppress(OSError):
            header = header_of(capture.path)
        subject = header.get("subject") or capture.options.get("subject")
        return {"sid": header.get("sid"), "copy_of": header.get("copy_of"), "subject": subject}

    def remove(self, paths: Iterable[Path]) -> None:
        """Files, or whole folders. One that is not there is passed over."""
        for path in list(paths):
            with suppress(FileNotFoundError):
                if path.is_symlink():
                    self.left.append(path.resolve())
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
                self.removed.append(path)

    def look_beside(self, path: Path) -> None:
        """A conversion that was killed may have left a copy there."""
        self._folders.add(path.parent)

    def sweep_drafts(self) -> None:
        """What killed commands left half written cannot be told apart, so all of it goes."""
        home = config.home()
        for folder in {home, *(path.parent for path in home.rglob(f"{DRAFT_PREFIX}*"))}:
            self.remove(abandoned_workspaces(folder))
        self.remove(path for path in home.rglob(f"{DRAFT_PREFIX}*") if path.is_file() and is_abandoned(path))
        for work in (work for folder in self._folders for work in abandoned_workspaces(folder)):
            self.left.append(work) if holds_replaced_files(work) else self.remove([work])

    def piped_copies(self) -> list[Path]:
        """Recordings that name no session but begin within this one. They may be of someone who sat beside."""
        if not self.session or not is_dated(self.session.first):
            return []
        where, span = "session ISNULL AND clock BETWEEN ? AND ?", (self.session.first - 1, self.session.last)
        return [Path(r["path"]) for r in catalogued(self.db, where, *span) if not _sessions_in(r["path"])]

    def record(self, sessions: int) -> Record:
        """Its `deleted` record, or the `subject_deleted` that follows so many."""
        left = [path for path in self.left if os.path.lexists(path)]
        lists = {"removed": self.removed, "edited": self.edited, "left": left}
        paths = {key: list(dict.fromkeys(map(str, found))) for key, found in lists.items()}
        if not self.session:
            return {
                "type": "subject_deleted",
                "subject": self.subject,
                "sessions": sessions,
                "rows": self.rows,
                **paths,
            }
        others = {"replays": self._replays, "pulses_kept": self.pulses_kept}
        return {"type": "deleted", "sid": self.session.sid, **paths, **others}


def copies_of(db: Store, session: Entry) -> list[Entry]:
    """The sessions that played its recording, or were imported from a piped copy of it."""
    named = entries(db, "id != ? AND instr(header, ?)", session.id, f'"{session.sid}"')
    found = {entry.sid: entry for entry in named if session.sid in sessions_of(entry.header)}
    if session.kind in (
        "live",
        "imported",
    ):  # a replay that names no session has its labels, at the same times
        alike = (
            "kind = 'replayed' AND source = ?2 AND id IN (SELECT copy.session FROM labels AS own"
            " JOIN labels AS copy USING (folded, t) WHERE own.session = ?1)"
        )
        found |= {entry.sid: entry for entry in entries(db, alike, session.id, session.source)}
    return list(found.values())


def _sessions_in(recording: str) -> list[str]:
    path = Path(recording)
    with suppress(OSError):
        if path.is_file():
            return sessions_of(header_of(path) or note_of(path))
    return []


def _as_words(phrase: str) -> str:
    end = "(?![a-z0-9])" * (len(phrase) <= _QUOTED_LETTERS)
    return f"(?<![a-z0-9]){re.escape(phrase[:_QUOTED_LETTERS])}{end}"


def _is_telling(phrase: str) -> bool:
    """A number, or a letter or two, turns up in any text."""
    return any(not letter.isascii() for letter in phrase) or sum(map(str.isalpha, phrase)) >= 3
