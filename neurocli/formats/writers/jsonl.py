"""Our own JSON Lines, plain or gzipped. Nothing is left out."""

import gzip
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from neurocli.formats.recording import Recording
from neurocli.records.codec import encode, sample_count
from neurocli.records.types import SAMPLE_TYPES, is_number


def write_jsonl(
    recording: Recording, path: Path, gzipped: bool, packed: bool, progress: Callable[[float], None]
) -> dict[str, Any]:
    """Returns the duration, and the counts of labels and gaps."""
    streams, end = recording.header["streams"], recording.start
    counts: Counter[str] = Counter()
    with gzip.open(path, "wb", compresslevel=4) if gzipped else path.open("wb") as file:
        file.write(encode(recording.header))
        for record in recording.records():
            file.write(encode(record, packed))
            kind = record["type"]
            counts[kind] += 1
            if kind == "header":
                streams = record["streams"]
            elif kind in SAMPLE_TYPES:
                info = streams[kind]
                end = max(
                    end, record["t"] + sample_count(record["data"], len(info["channels"])) / info["rate"]
                )
            elif is_number(record.get("t")) and counts.keys().isdisjoint(SAMPLE_TYPES):
                end = max(end, record["t"])
            progress(end - recording.start)
    return {"duration": round(end - recording.start, 6), "labels": counts["label"], "gaps": counts["gap"]}
