"""What a recording holds, as a digest that does not depend on its name, its packing or its line ends."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import Any

import numpy as np
import orjson

from neurocli.history.outline import Outline
from neurocli.records.samples import as_array
from neurocli.records.types import SAMPLE_TYPES, Record

_OPENING_BYTES = 4096


class Content:
    """Of the samples alone, if there are any: a file whose labels were edited is still the same recording."""

    def __init__(self) -> None:
        self._streams: dict[str, Any] = defaultdict(sha256)
        self._openings: dict[str, bytes] = defaultdict(bytes)
        self._others = sha256()
        self._eeg: Outline | None = None

    def watching(self, records: Iterable[Record]) -> Iterator[Record]:
        header: Record = {}
        for record in records:
            if (kind := record["type"]) == "header":
                header = record
            elif kind in SAMPLE_TYPES:
                values = as_array(record, header)
                if kind == "eeg":
                    self._eeg = self._eeg or Outline(len(values))
                    self._eeg.add(values, record["n"])
                with np.errstate(over="ignore"):
                    samples = values.T.astype("<f4").tobytes()
                self._streams[kind].update(samples)
                self._openings[kind] += samples[: _OPENING_BYTES - len(self._openings[kind])]
            elif not self._streams:
                own = {key: value for key, value in record.items() if key != "rx"}
                self._others.update(orjson.dumps(own, default=str, option=orjson.OPT_SORT_KEYS))
            yield record

    @property
    def digest(self) -> str:
        parts = [self._streams[kind].digest() for kind in sorted(self._streams)] or [self._others.digest()]
        return sha256(b"".join(parts)).hexdigest()[:32]

    @property
    def outline(self) -> bytes | None:
        """Nearly the same for a conversion that rounds the samples."""
        return self._eeg.packed() if self._eeg else None

    @property
    def opening(self) -> str | None:
        """The same for a file that has only grown."""
        first = self._openings.get("eeg") or next(iter(self._openings.values()), None)
        return sha256(first).hexdigest()[:32] if first else None
