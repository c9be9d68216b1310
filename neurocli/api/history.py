"""Opening the history, its catalogue of recordings, and the stretch (or the file) that a reference names."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from neurocli import config
from neurocli.errors import NeuroError, file_error, unexpected
from neurocli.formats.entities import ENTITIES, entities_of
from neurocli.formats.finding import identified
from neurocli.history import store
from neurocli.history.journal import catch_up
from neurocli.history.recordings import catalogued, facts_of, is_gone, reading_of, unchanged
from neurocli.history.references import narrow, resolve
from neurocli.history.sessions import Span, Stretch, entries
from neurocli.history.store import (
    Store,
    open_store,
    scratch_store,
    scrub_if_asked,
    store_copy,
    store_path,
    transaction,
)
from neurocli.history.upgrading import check_old_scores
from neurocli.records.notices import warn
from neurocli.records.results import CatalogueExported
from neurocli.records.types import FILE_FAILED, Record, is_dated, unchecked

MeasuringProgress = Callable[[float, float | None], None]
"""Told the seconds of a file that have been measured, and its length if that is known."""


_CHECKING_SECONDS = 2.0


@contextmanager
def history() -> Iterator[Store]:
    """The store, with every label and event so far."""
    with open_store() as db:
        catch_up(db)
        if not store.is_lent():  # a deletion scrubs once, at its end
            scrub_if_asked(db)
            check_old_scores(db, _CHECKING_SECONDS)
        yield db


@contextmanager
def history_to_read() -> Iterator[Store]:
    """As `history`; but if the disk is full, a copy in memory."""
    with ExitStack() as stack:
        try:
            db = stack.enter_context(history())
        except NeuroError as error:
            if error.code != "cannot-write":
                raise
            catch_up(db := stack.enter_context(store_copy()), is_copy=True)
        yield db


def file_named(reference: str) -> Path | None:
    """A file wins over any other meaning, unless its name is a bare word such as `last`; write that `./last`."""
    is_path = "/" in reference or "." in reference.replace("..", "")
    path = Path(os.path.expanduser(reference))  # noqa: PTH111 (never raises)
    return path.absolute() if is_path and os.path.exists(path) else None  # noqa: PTH110


def file_behind(reference: str) -> Path | None:
    """The file that is named, whole or in part, as by `rest.edf#label:eyes closed`."""
    return file_named(reference) or file_named(reference.partition("#")[0])


def sids_behind(reference: str, subject: str | None) -> list[str]:
    """The ids of the sessions that a reference, or its file, belongs to. Nothing is measured."""
    with suppress(NeuroError), history() as db:
        if path := file_behind(reference):
            return [row["sid"] for row in catalogued(db, "path = ? AND sid NOTNULL", os.path.realpath(path))]
        outer = reference if reference.startswith("label:") else reference.partition("#")[0]
        return [entry.sid for entry in resolve(db, outer, config.subject(subject)).sessions]
    return []


@contextmanager
def stretch_of(
    reference: str,
    subject: str | None = None,
    reading: dict[str, str] | None = None,
    progress: MeasuringProgress | None = None,
) -> Iterator[Stretch]:
    """`OUTER#INNER` is a part of something, like `rest.edf#label:eyes closed` or `last#14:00..14:30`."""
    outer, mark, inner = reference.partition("#")
    if path := file_named(reference):
        with _file_stretch(reference, path, subject, reading or {}, progress) as stretch:
            yield stretch
    elif mark and outer and not outer.startswith("label:"):
        with stretch_of(outer, subject, reading, progress) as stretch:
            yield replace(narrow(stretch, inner), name=reference)
    else:
        with history() as db:
            yield resolve(db, reference, config.subject(subject))


@contextmanager
def _file_stretch(
    name: str, path: Path, subject: str | None, reading: dict[str, str], progress: MeasuringProgress | None
) -> Iterator[Stretch]:
    with ExitStack() as stack:
        if stored := _imported_stretch(stack, name, path, reading):
            yield stored
            return
    from neurocli.history.measuring import measure_file, open_file

    recording = open_file(path, reading)
    recording.on_warning(warn)
    measured = measure_file(
        recording, progress, subject=entities_of(path, recording.header)["subject"] or subject
    )
    with scratch_store() as db:
        with transaction(db):
            measured.save(
                db, {"sid": path.name, "session": path.name}, began_at(path, measured.first, measured.last)
            )
        yield Stretch(name, db, [Span.whole(entry) for entry in entries(db)], path)


def _imported_stretch(stack: ExitStack, name: str, path: Path, reading: dict[str, str]) -> Stretch | None:
    """What was measured when this very file was imported, if that still holds.

    A file can be looked at without a usable store.
    """
    with suppress(OSError, NeuroError, sqlite3.DatabaseError):
        if store_path().exists() and path.is_file():
            db = stack.enter_context(open_store())
            if (row := unchanged(db, identified(path), reading)) and row["first"] is not None:
                (entry,) = entries(db, "id = ?", row["session"])
                if entry.is_outdated:
                    return None
                span = Span(entry, row["first"], row["first"] + row["duration"])
                is_whole = entry.duration < row["duration"] + 1
                return Stretch(name, db, [Span.whole(entry) if is_whole else span], path)
    return None


def reading_for(path: Path, reading: dict[str, str]) -> dict[str, str]:
    """The options that the file was imported with, if `reading` does not contradict them."""
    with suppress(OSError, NeuroError):
        if store_path().exists() and path.is_file():
            with open_store() as db:
                return reading_of(row) if (row := unchanged(db, identified(path), reading)) else reading
    return reading


def began_at(path: Path, first: float, last: float) -> float:
    """A file that states no date is taken to have ended when it was last written."""
    return first if is_dated(first) else path.stat().st_mtime - max(last - first, 0)


def recordings(subject: str | None = None, task: str | None = None, run: str | None = None) -> list[Record]:
    """`catalogued` records, newest first."""
    shown = ("path", "sid", *ENTITIES, "began", "duration", "bytes", "origin")
    return [
        {
            "type": "catalogued",
            **{name: row[name] for name in shown},
            **({"member": row["member"]} if row["member"] else {}),
            "missing": is_gone(row),
        }
        for row in _chosen(subject, task, run)
    ]


def export_catalogue(
    folder: str | os.PathLike[str],
    subject: str | None = None,
    task: str | None = None,
    run: str | None = None,
    progress: Callable[[float, int], None] | None = None,
) -> Iterator[Record]:
    """A `file_failed` record for each recording that cannot be copied, and then a `catalogue_exported`."""
    from neurocli.history.neuro_mcp import open_copy

    if not (rows := _without_spares(_chosen(subject, task, run)[::-1])):
        raise NeuroError("no-recordings", "the catalogue has no such recording", "See: neuro recordings")
    counts = dict.fromkeys(("written", "unchanged", "skipped", "failed"), 0)
    warnings: list[str] = []
    with open_copy(Path(folder).expanduser().absolute()) as copy:
        for done, row in enumerate(rows):
            if progress:
                progress(done, len(rows))
            try:
                counts[copy.add(facts_of(row), warnings.append)] += 1
            except Exception as error:
                counts["failed"] += 1
                yield {**_explained(error, row["path"]).to_record(), "type": FILE_FAILED, "file": row["path"]}
    yield CatalogueExported(
        {
            "type": "catalogue_exported",
            "database": str(copy.database),
            "url": f"sqlite:///{copy.database}",
            **unchecked(counts),
            "warnings": warnings,
        }
    )


def _chosen(*wanted: str | None) -> list[sqlite3.Row]:
    with history() as db:
        rows = catalogued(db)
    for name, value in zip(ENTITIES, wanted, strict=True):
        rows = [row for row in rows if value is None or _bare(name, row[name]) == _bare(name, value)]
    return rows


def _without_spares(rows: list[sqlite3.Row]) -> list[sqlite3.Row]:
    """Where a format cannot hold all of a recording, the home keeps a whole copy. One of the two is enough."""
    home = config.home() / "recordings"
    spare = {row["id"] for row in rows if Path(row["path"]).parent == home}
    made = {(row["sid"], row["began"]) for row in rows if row["id"] not in spare and _is_convertible(row)}
    return [row for row in rows if row["id"] not in spare or (row["sid"], row["began"]) not in made]


def _is_convertible(row: sqlite3.Row) -> bool:
    return row["origin"] == "recorded" and not is_gone(row)


def _bare(name: str, value: str | None) -> str | None:
    """Run 01 is run 1, and sub-01 is subject 01."""
    return value and (value.lstrip("0") or "0" if name == "run" else value.removeprefix("sub-"))


def _explained(error: Exception, path: str) -> NeuroError:
    if isinstance(error, NeuroError):
        return error
    return file_error(path, error) if isinstance(error, OSError) else unexpected(error)
