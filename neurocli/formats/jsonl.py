"""Our own recordings: the JSON Lines of a pipe, saved."""

import os
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from neurocli.errors import NeuroError
from neurocli.formats.compression import open_bytes
from neurocli.formats.recording import Recording
from neurocli.records.codec import decode, sample_count
from neurocli.records.reader import BadRecordError, RecordReader
from neurocli.records.samples import to_array
from neurocli.records.types import SAMPLE_TYPES, Record, is_number, make_header

_LOOKAHEAD = 200  # records searched for the first samples, which mark the start
_TAIL_BYTES = 1 << 20


class JsonlRecording(Recording):
    format = "jsonl"

    def __init__(self, path: Path, member: str | None = None) -> None:
        super().__init__()
        self._path, self._member = path, member
        opening = self._opening()
        has_header = bool(opening) and opening[0]["type"] == "header"
        self.header = opening[0] if has_header else make_header(str(path), "jsonl", {})
        self._skip = int(has_header)
        times = [r["t"] for r in opening if r["type"] in SAMPLE_TYPES]
        times = times or [r["t"] for r in opening if is_number(r.get("t"))]
        self.start = min(times, default=0.0)
        self.duration = self._duration_from_tail()

    def _duration_from_tail(self) -> float | None:
        streams = self.header["streams"]
        with self._path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
            lines = file.read().splitlines()[-_LOOKAHEAD:]
        ends = []
        for line in lines:
            with suppress(ValueError, LookupError, TypeError):  # torn, compressed, or not samples
                chunk = decode(line)
                info = streams[chunk["type"]]
                ends.append(chunk["t"] + sample_count(chunk["data"], len(info["channels"])) / info["rate"])
        return max(ends) - self.start if ends and max(ends) > self.start else None

    def _opening(self) -> list[Record]:
        opening: list[Record] = []
        try:
            with closing(self._read()) as records:  # type: ignore[type-var]
                for record in islice(records, _LOOKAHEAD):
                    opening.append(record)
                    if record["type"] in SAMPLE_TYPES:
                        break
        except NeuroError:
            if not opening:  # otherwise it is raised in its place, after the good lines
                raise
        return opening

    def records(self, offset: float = 0.0) -> Iterator[Record]:
        return islice(self._read(), self._skip, None)

    def _read(self) -> Iterator[Record]:
        streams: dict[str, Any] = {}
        next_n: dict[str, int] = {}
        with open_bytes(self._path, self._member, self.warn) as file:
            reader = RecordReader(file, str(self._path), self.warn)
            for record in reader:
                kind = record["type"]
                if kind == "error":
                    self.warn(f"the recording was cut off by an error: {record.get('message')}")
                    continue
                if kind == "header":
                    streams = record["streams"]
                elif kind in SAMPLE_TYPES:
                    channels = len(streams[kind]["channels"])
                    try:
                        record["data"] = to_array(record["data"], channels)
                    except BadRecordError as error:
                        raise reader.broken(error.reason) from None
                    first = record.setdefault("n", next_n.get(kind, 0))
                    next_n[kind] = first + sample_count(record["data"], channels)
                yield record
