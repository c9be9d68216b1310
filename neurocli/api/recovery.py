"""Finishing recordings that were interrupted. None of it needs the daemon."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from neurocli.errors import NeuroError, file_error
from neurocli.formats import captures
from neurocli.formats.captures import Capture
from neurocli.formats.compression import GZIP_MAGIC, open_bytes
from neurocli.formats.finished import note_finished
from neurocli.formats.finishing import convert, discard_if_empty, is_jsonl, mend
from neurocli.records.notices import warn
from neurocli.records.types import Record
from neurocli.sources.spec import checked_file

Progress = Callable[[float], None]


def waiting(file: str | None = None) -> list[Capture]:
    """Every interrupted recording of this home, or just `file`."""
    if file is None:
        return captures.interrupted()
    return [captures.capture_at(Path(os.path.abspath(checked_file(Path(file)))))]  # noqa: PTH100 (keeps links)


def describe(capture: Capture) -> Record:
    info = capture.path.stat()
    paths = {"path": str(capture.target), "capture": str(capture.path)}
    return {"type": "interrupted", **paths, "bytes": info.st_size, "modified": info.st_mtime}


def recover(
    capture: Capture, to: str | None = None, force: bool = False, progress: Progress | None = None
) -> Record:
    """Finishes one recording, into `to` if that is given. Its `outcome` is `recovered`, `whole` or `empty`."""
    # The --force of a recording was meant for the file that was there at that time.
    capture = replace(capture, options={**capture.options, "force": force})
    try:
        capture.claim()
        return _finish(
            capture, Path(to).expanduser().absolute() if to else None, progress or (lambda _: None)
        )
    except OSError as error:
        raise file_error(capture.path, error) from error
    finally:
        capture.release()


def _finish(capture: Capture, to: Path | None, progress: Progress) -> Record:
    from neurocli.formats.opening import open_recording
    from neurocli.formats.summary import summarise

    path, is_ours = capture.path, capture.lock is not None
    result = {"type": "recovered", "capture": str(path), "path": str(to or capture.target)}
    if is_ours and (not is_jsonl(path) if capture.direct else discard_if_empty(capture)):
        capture.forget()
        return {**result, "outcome": "empty"}
    with path.open("rb") as file:
        compressed = file.read(2) == GZIP_MAGIC
    if not (compressed or is_jsonl(path)):
        raise NeuroError(
            "not-jsonl",
            f"{path} does not begin with a whole JSON Lines record, so it cannot be recovered",
            "To save what can be read of another format, use: neuro export FROM TO",
        )
    damaged = _is_cut(path) if compressed else mend(path, warn)
    if compressed and damaged and to is None:  # an archive cannot be mended in place
        to = path.with_name(f"{path.name.removesuffix('.gz').removesuffix('.jsonl')}.recovered.jsonl.gz")
    summary = summarise(open_recording(path), progress)
    result |= {name: summary[name] for name in ("duration", "labels", "gaps")}
    if capture.direct and to in (None, path):
        capture.forget()
        outcome = "recovered" if damaged or is_ours else "whole"
        if outcome == "recovered":
            note_finished([path], path, summary["duration"], capture.options)
        return {**result, "outcome": outcome, "bytes": path.stat().st_size}
    keep = capture.direct  # the user's own file, not a capture
    capture.target = to or capture.target
    return {**result, "outcome": "recovered", **convert(capture, progress, keep), "path": str(capture.target)}


def _is_cut(archive: Path) -> bool:
    complaints: list[str] = []
    with open_bytes(archive, None, complaints.append) as content:
        while content.read(1 << 20):
            pass
    return bool(complaints)
