"""A copy of the catalogue that neuro-mcp opens: its database, and an annotated FIF file for each recording.

Its server has never opened a copy: the published 0.1.4 lacks its own module `neuro_mcp.bids`, and does not start.
Called from Python, `load_neuro` of 0.1.3 and 0.1.4 opens every file.
"""

import json
import os
import re
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import Any

from neurocli.errors import NeuroError, file_error
from neurocli.formats.finished import identify
from neurocli.formats.options import ReadOptions
from neurocli.formats.readers import open_recording
from neurocli.formats.writers import ExportOptions, export
from neurocli.history.store import transaction
from neurocli.records.notices import Warn

_VERSIONED = {
    "logical_id": "VARCHAR(64) *",
    "version": "INTEGER",
    "status": "VARCHAR(32) *",
    "author": "VARCHAR(128)",
    "note": "TEXT ?",
}
_TABLES = {
    "subjects": {"external_id": "VARCHAR(128) !", "demographics": "JSON"},
    "datasets": {
        "name": "VARCHAR(256) !",
        "source": "VARCHAR(128) ?",
        "bids_root": "TEXT ?",
        "dataset_metadata": "JSON",
    },
    "recordings": {
        "dataset_id": "INTEGER ? * >datasets",
        "subject_id": "INTEGER ? * >subjects",
        "bids_path": "TEXT ?",
        "source_path": "TEXT ?",
        "modality": "VARCHAR(32)",
        "sfreq": "FLOAT ?",
        "n_channels": "INTEGER ?",
        "duration_sec": "FLOAT ?",
        "provenance": "JSON",
    },
    "annotations": {
        **_VERSIONED,
        "supersedes_id": "INTEGER ? >annotations",
        "recording_id": "INTEGER * >recordings",
        "onset": "FLOAT",
        "duration": "FLOAT",
        "label": "VARCHAR(256)",
        "channels": "JSON",
        "payload": "JSON",
        "source": "VARCHAR(32)",
    },
    "ehr_records": {
        **_VERSIONED,
        "supersedes_id": "INTEGER ? >ehr_records",
        "subject_id": "INTEGER * >subjects",
        "resource_type": "VARCHAR(64)",
        "fhir": "JSON",
    },
    "derivatives": {
        "recording_id": "INTEGER * >recordings",
        "kind": "VARCHAR(32)",
        "params": "JSON",
        "uri": "TEXT ?",
    },
    "audit_log": {
        "actor": "VARCHAR(128) *",
        "action": "VARCHAR(32)",
        "target_table": "VARCHAR(64) *",
        "target_id": "INTEGER *",
        "before": "JSON ?",
        "after": "JSON ?",
    },
}
_ACTOR = "neuro"
Facts = dict[str, Any]


# The tables that neuro-mcp 0.1.4 reads. Each also has `id` and `created_at`.
#
# After a column's type, `?` allows null, `*` asks for an index, `!` for a unique one, and `>` names a parent table.


def statements() -> Iterator[str]:
    for table, columns in _TABLES.items():
        own = ", ".join(_column(name, *spec.split()) for name, spec in columns.items())
        every = f"id INTEGER NOT NULL PRIMARY KEY, {own}, created_at DATETIME NOT NULL"
        yield f"CREATE TABLE IF NOT EXISTS {table} ({every})"
        for name, spec in columns.items():
            if "*" in spec or "!" in spec:
                yield f"CREATE {'UNIQUE ' * ('!' in spec)}INDEX IF NOT EXISTS ix_{table}_{name} ON {table} ({name})"


def _column(name: str, kind: str, *marks: str) -> str:
    parents = "".join(f" REFERENCES {mark[1:]} (id)" for mark in marks if mark.startswith(">"))
    return f'"{name}" {kind}{" NOT NULL" * ("?" not in marks)}{parents}'


@contextmanager
def open_copy(folder: Path) -> Iterator["Copy"]:
    database = folder / "neuro_mcp.db"
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        (folder / "recordings").mkdir(mode=0o700, exist_ok=True)
        database.touch(0o600)
    except OSError as error:
        raise file_error(folder, error, "write") from error
    try:
        with closing(sqlite3.connect(database, timeout=20, isolation_level=None)) as db:
            with transaction(db):
                for statement in statements():
                    db.execute(statement)
            yield Copy(db, database)
    except sqlite3.DatabaseError as error:
        raise NeuroError(
            "cannot-write", f"cannot use {database}: {error}", "Choose another folder."
        ) from error


class Copy:
    """It only adds, and updates its own recordings, so what was noted in neuro-mcp survives the next export."""

    def __init__(self, db: sqlite3.Connection, database: Path) -> None:
        self._db, self.database = db, database

    def add(self, facts: Facts, warn: Warn) -> str:
        """`written`, `unchanged` or `skipped`."""
        source = Path(facts["path"])
        key = _short(facts["fingerprint"], facts["member"])
        number, earlier = self._find(key)
        name = (
            earlier.get("neuro_file")
            or f"{re.sub(r'[^A-Za-z0-9_-]', '', source.name.partition('.')[0])[:80]}-{key}_raw.fif"
        )
        fif = self.database.parent / "recordings" / Path(name).name
        is_here = os.path.exists(source)  # noqa: PTH110 (never raises)
        parts = [part for part in map(Path, facts["files"]) if part.is_file()] if is_here else []
        version = _short(identify(parts or [source])["stamp"], facts["reading"]) if is_here else None
        is_current = number and fif.exists() and version in (None, earlier.get("neuro_version"))
        if not (is_current or is_here):
            warn(f"{source} is gone, and was left out")
            return "skipped"
        if not (is_current or _write_fif(facts, fif, warn)):
            return "skipped"
        own = {"neuro_key": key, "neuro_file": fif.name, "neuro_version": version or earlier["neuro_version"]}
        with transaction(self._db):
            number = self._save_recording(facts, fif, own)
            if not is_current:
                self._save_contents(number, key, fif)
        return "unchanged" if is_current else "written"

    def _find(self, key: str) -> tuple[int | None, Facts]:
        query = "SELECT id, provenance FROM recordings WHERE json_extract(provenance, '$.neuro_key') = ?"
        row = self._db.execute(query, (key,)).fetchone()
        return (row[0], json.loads(row[1])) if row else (None, {})

    def _save_recording(self, facts: Facts, fif: Path, own: Facts) -> int:
        number, earlier = self._find(own["neuro_key"])  # again, under the lock
        if number is None:
            number = self._insert("recordings", modality="eeg", provenance={})
            audit = {"actor": _ACTOR, "action": "create", "target_table": "recordings", "target_id": number}
            self._insert("audit_log", **audit, after={"source_path": str(fif)})
        subject = facts["subject"] and self._named(
            "subjects", "external_id", facts["subject"], demographics={}
        )
        dataset = self._named("datasets", "name", _ACTOR, source=_ACTOR, dataset_metadata={})
        self._db.execute(
            "UPDATE recordings SET dataset_id = ?, subject_id = ?, source_path = ?, provenance = ? WHERE id = ?",
            (dataset, subject, str(fif), json.dumps(earlier | _provenance(facts) | own), number),
        )
        return number

    def _save_contents(self, number: int, key: str, fif: Path) -> None:
        """As MNE reads them from the FIF, so that the two cannot disagree."""
        import mne

        raw = mne.io.read_raw_fif(fif, verbose="ERROR")
        rate, notes = float(raw.info["sfreq"]), raw.annotations
        self._db.execute(
            "UPDATE recordings SET sfreq = ?, n_channels = ?, duration_sec = ? WHERE id = ?",
            (rate, len(raw.ch_names), int(raw.n_times) / rate, number),
        )
        seen: Counter[object] = Counter()
        fixed = {
            "version": 1,
            "status": "active",
            "author": _ACTOR,
            "source": "auto",
            "channels": [],
            "payload": {},
        }
        for onset, lasting, text, extras in zip(
            notes.onset - raw.first_time, notes.duration, notes.description, notes.extras, strict=True
        ):
            note = {
                "onset": round(float(onset), 6),
                "duration": float(lasting),
                "label": str(extras.get("text", text)),
            }
            seen[same := tuple(note.values())] += 1
            logical_id = _short(key, same, seen[same])
            self._named("annotations", "logical_id", logical_id, recording_id=number, **note, **fixed)

    def _named(self, table: str, column: str, name: str, **others: Any) -> int:
        row = self._db.execute(f"SELECT id FROM {table} WHERE {column} = ?", (name,)).fetchone()
        return int(row[0]) if row else self._insert(table, **{column: name}, **others)

    def _insert(self, table: str, **columns: Any) -> int:
        columns["created_at"] = datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S.%f")
        values = [
            json.dumps(value) if isinstance(value, list | dict) else value for value in columns.values()
        ]
        query = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(values))})"
        return int(self._db.execute(query, values).lastrowid or 0)


def _write_fif(facts: Facts, fif: Path, warn: Warn) -> bool:
    source = Path(facts["path"])
    recording = open_recording(source, ReadOptions.parse(facts["reading"]))
    try:
        export(recording, fif, ExportOptions(force=True), sources=[source])
    except NeuroError as error:
        if error.code != "no-samples":
            raise
        warn(f"{source} has no raw signal, and was left out")
        return False
    for message in recording.warnings:
        warn(f"{source.name}: {message}")
    return True


def _provenance(facts: Facts) -> Facts:
    return {
        "recorded_by": _ACTOR,
        "bids_entities": {"sub": facts["subject"], "ses": None, "task": facts["task"], "run": facts["run"]},
        "task": facts["task"],
        "run": facts["run"],
        "session": facts["sid"],
        "notes": f"Converted from {facts['path']}",
        "recorded_at": datetime.fromtimestamp(facts["began"], UTC).isoformat(),
    }


def _short(*parts: object) -> str:
    return sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]
