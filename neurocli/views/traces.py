"""Samples as a line of small traces each second, since nobody can read them as numbers."""

import numpy as np
from rich.text import Text

from neurocli.records.samples import Array, as_array
from neurocli.records.types import Record
from neurocli.views.text import clock, plain, sparkline

_CHANNELS_SHOWN = 4


class Traces:
    """Draws the first stream it is given samples of."""

    def __init__(self, header: Record, width: int) -> None:
        self._header = header
        self._width = width
        self._stream: str | None = None
        self._parts: list[Array] = []
        self._began = 0.0

    def add(self, chunk: Record) -> Text | None:
        kind = chunk["type"]
        if kind not in self._header["streams"] or (self._stream not in (None, kind) and kind != "eeg"):
            return None
        if kind != self._stream or not self._parts:
            self._stream, self._parts, self._began = kind, [], chunk["t"]
        self._parts.append(as_array(chunk, self._header)[:_CHANNELS_SHOWN])
        enough = sum(part.shape[1] for part in self._parts) >= self._header["streams"][kind]["rate"]
        return self.flush() if enough else None

    def flush(self) -> Text | None:
        if not self._parts or self._stream is None:
            return None
        samples, self._parts = np.concatenate(self._parts, axis=1), []
        names = [name[:7] for name in self._header["streams"][self._stream]["channels"][: len(samples)]]
        room = max(4, (self._width - 12 - sum(len(name) + 2 for name in names)) // len(names))
        line = Text(clock(self._began) + "  ", "dim")
        for name, row in zip(names, samples, strict=True):
            finite = row[np.isfinite(row)] if np.isfinite(row).any() else np.zeros(1)
            points = [float(part.mean()) for part in np.array_split(finite, min(room, 32, finite.size))]
            line.append(plain(f"{name} ")).append(
                sparkline(points, finite.min(), finite.max()) + " ", "not dim green"
            )
        return line
