"""Opens the history: one SQLite file in the home, in WAL mode."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from neurocli import config
from neurocli.errors import NeuroError, file_error
from neurocli.history import schema

Store = sqlite3.Connection
_LOCK_SECONDS = 20.0


def store_path() -> Path:
    return config.home() / "history.db"


@contextmanager
def open_store() -> Iterator[Store]:
    """The home's store, created or migrated as needed."""
    config.folder()
    path = store_path()
    try:
        if not path.exists():  # closing any handle on the file would drop this process's locks
            os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
    except OSError as error:
        raise file_error(path, error, "write") from error
    try:
        with closing(_connect(path)) as db:
            yield db
    except sqlite3.DatabaseError as error:
        if explained := _explained(error):
            raise explained from error
        raise


@contextmanager
def scratch_store() -> Iterator[Store]:
    """An empty store in memory, for a file that is looked at without being imported."""
    with closing(_connect(":memory:")) as db:
        yield db


@contextmanager
def transaction(db: Store) -> Iterator[None]:
    """Takes the write lock at once, so that it waits its turn instead of failing half way."""
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


def _connect(path: Path | str) -> Store:
    db = sqlite3.connect(path, timeout=_LOCK_SECONDS, isolation_level=None)
    try:
        is_current = _version(db) == len(schema.MIGRATIONS)
        db.row_factory = sqlite3.Row
        db.execute("PRAGMA foreign_keys = ON")
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute("PRAGMA secure_delete = ON")
        if not is_current:
            _migrate(db)
    except BaseException:
        db.close()
        raise
    return db


def _version(db: Store) -> int:
    version = int(db.execute("PRAGMA user_version").fetchone()[0])
    if version > len(schema.MIGRATIONS):
        raise NeuroError(
            "newer-store",
            f"{store_path()} was written by a newer neuro (its version is {version}; "
            f"this one reads up to {len(schema.MIGRATIONS)})",
            "Upgrade neuro. The store has not been changed.",
        )
    return version


def _migrate(db: Store) -> None:
    _use_wal(db)
    with transaction(db):
        for statements in schema.MIGRATIONS[_version(db) :]:  # another process may have been first
            for statement in statements:
                db.execute(statement)
        db.execute(f"PRAGMA user_version = {len(schema.MIGRATIONS)}")


def _use_wal(db: Store) -> None:
    """SQLite does not wait for the lock that this needs."""
    deadline = time.monotonic() + _LOCK_SECONDS
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _explained(error: sqlite3.DatabaseError) -> NeuroError | None:
    """None for what can only be a bug."""
    damaged = ("bad-store", "Restore it from a backup, or move it aside to begin a new history.")
    unwritable = ("cannot-write", "Check its permissions, and that the disk has room.")
    known = {
        "NOTADB": damaged,
        "CORRUPT": damaged,
        "BUSY": ("store-busy", "Another program holds it open for writing. Close that, and try again."),
        **dict.fromkeys(("FULL", "IOERR", "READONLY", "CANTOPEN", "PERM"), unwritable),
    }.get(getattr(error, "sqlite_errorname", "_").split("_")[1])
    return known and NeuroError(known[0], f"cannot use {store_path()}: {error}", known[1])
