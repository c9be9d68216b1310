"""Opening the history, and the stretch of it (or the file) that a reference names."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from neurocli import config
from neurocli.history.entry import entries
from neurocli.history.journal import catch_up
from neurocli.history.references import narrow, resolve
from neurocli.history.store import Store, open_store, scratch_store, transaction
from neurocli.history.stretch import Span, Stretch

Progress = Callable[[float, float | None], None]
"""Told the seconds of a file that have been measured, and its length if that is known."""
_EARLIEST_DATE = 1e8


@contextmanager
def history() -> Iterator[Store]:
    """The store, with every label and event so far."""
    with open_store() as db:
        catch_up(db)
        yield db


def file_named(reference: str) -> Path | None:
    """A file wins over any other meaning, unless its name is a bare word such as `last`; write that `./last`."""
    is_path = "/" in reference or "." in reference.replace("..", "")
    path = Path(os.path.expanduser(reference))  # noqa: PTH111 (never raises)
    return path.absolute() if is_path and os.path.exists(path) else None  # noqa: PTH110


@contextmanager
def stretch_of(
    reference: str,
    subject: str | None = None,
    reading: dict[str, str] | None = None,
    progress: Progress | None = None,
) -> Iterator[Stretch]:
    """`OUTER#INNER` is a part of something, like `rest.edf#label:eyes closed` or `last#14:00..14:30`."""
    outer, mark, inner = reference.partition("#")
    if path := file_named(reference):
        with _file_stretch(reference, path, reading or {}, progress) as stretch:
            yield stretch
    elif mark and outer and not outer.startswith("label:"):
        with stretch_of(outer, subject, reading, progress) as stretch:
            yield replace(narrow(stretch, inner), name=reference)
    else:
        with history() as db:
            yield resolve(db, reference, config.subject(subject))


@contextmanager
def _file_stretch(
    name: str, path: Path, reading: dict[str, str], progress: Progress | None
) -> Iterator[Stretch]:
    from neurocli.api.files import read
    from neurocli.history.measuring import measure

    measured = measure(read(path, **reading), progress and (lambda done: progress(done, None)))
    with scratch_store() as db:
        with transaction(db):
            measured.save(
                db, {"sid": path.name, "session": path.name}, began_at(path, measured.first, measured.last)
            )
        yield Stretch(name, db, [Span.whole(entry) for entry in entries(db)], path)


def began_at(path: Path, first: float, last: float) -> float:
    """A file that states no date is taken to have ended when it was last written."""
    return first if _EARLIEST_DATE < first < 1e11 else path.stat().st_mtime - max(last - first, 0)
