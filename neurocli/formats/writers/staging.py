"""Files are written in a hidden folder beside their place, and moved there together once all are whole."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path


@contextmanager
def workspace(folder: Path) -> Iterator[Path]:
    work = Path(tempfile.mkdtemp(prefix=".neuro-export-", dir=folder))
    try:
        yield work
    finally:
        shutil.rmtree(work, ignore_errors=True)


def publish(moves: dict[Path, Path], stale: list[Path], work: Path) -> None:
    """Moves each file to its place in order, and removes the stale ones. A failure puts everything back."""
    for staged in moves:
        with staged.open("rb") as file:
            os.fsync(file.fileno())
    undo: list[
        Callable[[], object]
    ] = []  # each is noted before its step, as a signal may come between the two
    try:
        for number, path in enumerate([*moves.values(), *stale]):
            if path.exists():
                undo.append(partial((kept := work / f"replaced-{number}").replace, path))
                _keep(path, kept)
            else:
                for folder in reversed([parent for parent in path.parents if not parent.exists()]):
                    undo.append(folder.rmdir)
                    folder.mkdir()
                undo.append(path.unlink)
        for staged, path in moves.items():
            staged.replace(path)
        for path in stale:
            path.unlink(missing_ok=True)
    except BaseException:
        for step in reversed(undo):
            with suppress(OSError):
                step()
        raise


def _keep(path: Path, kept: Path) -> None:
    try:
        kept.hardlink_to(path)  # the old file stays in place until the new one takes over
    except OSError:
        path.replace(kept)
