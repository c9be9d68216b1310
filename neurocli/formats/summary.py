"""What a recording holds, found by reading all of it."""

from collections.abc import Callable
from typing import Any

from neurocli.dsp.faults import amplitude_warning
from neurocli.formats.recording import Recording
from neurocli.records.codec import sample_count
from neurocli.records.samples import as_array
from neurocli.records.types import SAMPLE_TYPES, is_number


def summarise(recording: Recording, progress: Callable[[float], None] | None = None) -> dict[str, Any]:
    """The `recording` record. `progress` is told how many seconds have been read."""
    header = recording.header
    streams = {name: {**info, "samples": 0} for name, info in header["streams"].items()}
    counts: dict[str, int] = {}
    end = recording.start
    for record in recording.records():
        kind = record["type"]
        counts[kind] = counts.get(kind, 0) + 1
        if kind == "header":
            header = record
        elif kind in SAMPLE_TYPES:
            info = header["streams"][kind]
            count = sample_count(record["data"], len(info["channels"]))
            stream = streams.setdefault(kind, {**info, "samples": 0})
            if kind == "eeg" and counts[kind] == 1 and (text := amplitude_warning(as_array(record, header))):
                recording.warn(text)
            stream["samples"] += count
            end = max(end, record["t"] + count / info["rate"])
            if progress:
                progress(end - recording.start)
        elif not streams and is_number(record.get("t")):
            end = max(end, record["t"])
    return {
        "type": "recording",
        "format": recording.format,
        "source": recording.header.get("source"),
        "start": recording.start,
        "duration": round(end - recording.start, 6),
        "streams": streams,
        "labels": counts.get("label", 0),
        "gaps": counts.get("gap", 0),
        "warnings": recording.warnings,
    }
