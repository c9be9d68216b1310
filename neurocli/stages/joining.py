"""Makes one chunk of several, for stages whose cost is mostly per chunk."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from neurocli.records.codec import sample_count
from neurocli.records.samples import to_array
from neurocli.records.types import Record
from neurocli.stages.blanking import blanks


def joined(records: Iterable[Record], eeg: Record, jitter: float) -> Iterator[Record]:
    """The records, with chunks of `eeg` as one where each begins within `jitter` seconds of where it should.

    Labels, and pulses that blank nothing, come after the chunk that they fell within.
    """
    run: list[Record] = []
    within: list[Record] = []
    count, channels = 0, len(eeg["channels"])
    for record in records:
        kind = record["type"]
        if run and (kind == "label" or (kind == "stim" and not blanks(record))):
            within.append(record)
            continue
        if run and not (kind == "eeg" and _follows(run[0], count, record, eeg["rate"], jitter)):
            yield from (_as_one(run, channels), *within)
            run, within, count = [], [], 0
        if kind == "eeg":
            run.append(record)
            count += sample_count(record["data"], channels)
        else:
            yield record
    if run:
        yield from (_as_one(run, channels), *within)


def _follows(first: Record, count: int, chunk: Record, rate: float, jitter: float) -> bool:
    return (
        chunk.get("bad") == first.get("bad")
        and chunk.get("n") == (first["n"] + count if "n" in first else None)
        and abs(chunk["t"] - first["t"] - count / rate) < jitter
    )


def _as_one(run: list[Record], channels: int) -> Record:
    if len(run) == 1:
        return run[0]
    data = _end_to_end([chunk["data"] for chunk in run], channels)
    return {**run[0], "data": data, **({"rx": run[-1]["rx"]} if "rx" in run[-1] else {})}


def _end_to_end(parts: list[Any], channels: int) -> Any:
    if all(type(part) is list for part in parts):
        return to_array([list(chain(*rows)) for rows in zip(*parts, strict=True)], channels)
    return np.concatenate([to_array(part, channels) for part in parts], axis=1)
