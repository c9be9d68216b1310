"""The catalogue of recordings, and its copy for neuro-mcp."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from neurocli import config
from neurocli.api.history import history
from neurocli.errors import NeuroError, file_error, unexpected
from neurocli.formats.entities import ENTITIES
from neurocli.formats.finished import identify
from neurocli.history.recordings import catalogued, facts_of, is_gone
from neurocli.records.types import FILE_FAILED, Record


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
    where = {"database": str(copy.database), "url": f"sqlite:///{copy.database}"}
    yield {"type": "catalogue_exported", **where, **counts, "warnings": warnings}


def identified(path: Path) -> dict[str, Any]:
    """A recording's files, and what tells whether they have changed."""
    from neurocli.formats.finding import parts_of

    parts = {
        (part.stat().st_dev, part.stat().st_ino): part for part in parts_of(path)[::-1] if part.is_file()
    }
    return identify([path, *sorted(part for part in parts.values() if part != path)])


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
