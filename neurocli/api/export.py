"""Converts a file, or the records on stdin, to another format."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from neurocli.api import files
from neurocli.errors import NeuroError, UsageError
from neurocli.formats import writers
from neurocli.formats.opening import open_recording
from neurocli.formats.options import ReadOptions
from neurocli.formats.recording import Recording
from neurocli.formats.writers import ExportOptions
from neurocli.formats.writers.target import bids_label, refuse_sources
from neurocli.records.types import SAMPLE_TYPES, Record, is_number, make_header
from neurocli.sources.spec import checked_file

_LOOKAHEAD = 200  # records searched for the first time, which marks the start


def export(
    source: files.StrPath,
    target: files.StrPath,
    options: ExportOptions | None = None,
    reading: ReadOptions | None = None,
    progress: Callable[[float, float | None], None] | None = None,
    stdin: Iterable[Record] | None = None,
) -> dict[str, Any]:
    """The `exported` record. For a `source` of `-` it reads `stdin`, which by default is the process's.

    `progress` is told the seconds done, and the total if known.
    """
    options, reading = options or ExportOptions(), reading or ReadOptions()
    if target == "-":
        raise UsageError(
            "usage", "export writes files, not stdout", "For a pipe: neuro replay FILE --speed max"
        )
    if source == "-" and reading != ReadOptions():
        raise UsageError(
            "usage", "records on stdin describe themselves", "Leave out --rate, --unit and the like."
        )
    if os.fspath(target).endswith("/") and options.format is None:
        options = replace(options, format="bids")
    path = Path(target).expanduser()
    origin = Path("/dev/stdin") if source == "-" else checked_file(Path(source))
    refuse_sources([path], [origin])
    is_bids = writers.format_of(path, options) == "bids"
    if not is_bids:  # before a slow or silent input is opened; a tree must wait for the header's subject
        writers.check_target(path, options)
    recording = _Piped(stdin or files.read()) if source == "-" else open_recording(origin, reading)
    if is_bids and not (options.subject or recording.header.get("subject")):
        options = replace(options, subject=bids_label(os.environ.get("NEURO_SUBJECT", "")) or None)
    tell = progress or (lambda done, total: None)
    return writers.export(recording, path, options, lambda done: tell(done, recording.duration), [origin])


class _Piped(Recording):
    """Records that can be read only once."""

    format = "jsonl"

    def __init__(self, records: Iterable[Record]) -> None:
        super().__init__()
        rest = self._checked(records)
        opening: list[Record] = []
        for record in islice(rest, _LOOKAHEAD):
            opening.append(record)
            if is_number(record.get("t")) and record["type"] not in ("state", "label"):
                break
        if not opening:
            raise NeuroError(
                "empty-input", "stdin closed without a single record", "Check what writes to it."
            )
        self.header = opening.pop(0) if opening[0]["type"] == "header" else make_header("stdin", "jsonl", {})
        times = [record["t"] for record in opening if is_number(record.get("t"))]
        is_sampled = bool(opening) and opening[-1]["type"] in SAMPLE_TYPES
        self.start = times[-1] if is_sampled else min(times, default=0.0)
        self._records = chain(opening, rest)

    @staticmethod
    def _checked(records: Iterable[Record]) -> Iterator[Record]:
        streams: Record = {}
        for record in records:
            kind = record["type"]
            if kind == "error":
                raise NeuroError.from_record(record)
            if kind == "header":
                streams = record["streams"]
            elif kind in SAMPLE_TYPES and kind not in streams:
                raise NeuroError(
                    "no-header",
                    f"stdin has {kind} samples, but no header that describes them",
                    "Keep the first line of the stream: it gives the rate and channels.",
                )
            yield record

    def records(self, offset: float = 0.0) -> Iterator[Record]:
        return self._records
