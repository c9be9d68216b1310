"""Gathers Cortex's `eeg` and `mot` messages, one sample each, into chunks."""

import re
from typing import Any

from neurocli.formats.channels import normalise
from neurocli.records.types import Record, StreamInfo, is_number, make_stream

MARKER_PORT = "neuro"
"""Our own labels come back among the markers, and are known by this."""
_BOOKKEEPING = ("COUNTER", "INTERPOLATED", "RAW_CQ", "MARKER")
_EEG_RANGE = [0.0, 8400.0]
_MOTION_UNITS = {"acc": "g", "mag": "uT", "q": ""}


class Sampler:
    """`columns` gives Cortex's name for each of the stream's channels."""

    def __init__(self, kind: str, info: StreamInfo, columns: list[str]) -> None:
        self.kind, self.info, self._columns = kind, info, columns
        self.interpolated = 0
        self._suffix = "" if kind == "eeg" else "_MEMS"
        self._n = -1
        self._previous: tuple[object, float] | None = None
        self._trigger_was_high = False
        self._chunks: list[dict[str, Any]] = []

    def add(self, sample: Record, t: float, rx: float) -> None:
        step = self._step(sample.get(f"COUNTER{self._suffix}"), t)
        if not step:
            return
        self._n += step
        if step > 1 or not self._chunks:
            self._chunks.append({"type": self.kind, "n": self._n, "data": [[] for _ in self._columns]})
        chunk = self._chunks[-1]
        for row, column in zip(chunk["data"], self._columns, strict=True):
            row.append(sample[column] if is_number(sample[column]) else None)
        chunk |= {"rx": rx, "stamp": t}
        self.interpolated += bool(sample.get(f"INTERPOLATED{self._suffix}"))
        for text in self._marks(sample):
            chunk.setdefault("marks", []).append((self._n - chunk["n"], text))

    def take(self) -> list[dict[str, Any]]:
        chunks, self._chunks = self._chunks, []
        return chunks

    def _step(self, counter: object, t: float) -> int:
        """Samples since the last. The counter wraps each second, so whole seconds are told by the time."""
        previous, self._previous = self._previous, (counter, t)
        if previous is None or not is_number(counter) or not is_number(previous[0]):
            return 1
        lap, elapsed = round(self.info["rate"]), (t - previous[1]) * self.info["rate"]
        step = round(counter - previous[0]) % lap
        if counter == 0 and step > lap / 4 and elapsed < step / 2:  # a counter with a shorter lap
            return 1
        return step + lap * max(0, round((elapsed - step) / lap))

    def _marks(self, sample: Record) -> list[str]:
        markers = sample.get("MARKERS")
        texts = [
            str(marker.get("label") or marker.get("value"))
            for marker in (markers if isinstance(markers, list) else ())
            if isinstance(marker, dict) and marker.get("port") != MARKER_PORT
        ]
        was_high, self._trigger_was_high = self._trigger_was_high, bool(sample.get("MARKER_HARDWARE"))
        return [*texts, "hardware"] if self._trigger_was_high and not was_high else texts


def eeg_sampler(cols: list[str], rate: float) -> Sampler:
    sensors = [name for name in cols if not name.startswith(_BOOKKEEPING)]
    return Sampler("eeg", make_stream(rate, normalise(sensors), "uV", _EEG_RANGE), sensors)


def motion_sampler(cols: list[str], rate: float) -> Sampler:
    """Headsets with a gyroscope in place of a quaternion give raw counts."""
    found = [match for name in cols if (match := re.fullmatch(r"(ACC|GYRO|MAG|Q)([XYZ0-3])", name))]
    found.sort(key=lambda match: match[1] != "ACC")
    sensors = [match[1].lower() for match in found]
    names = [match[0].lower() if match[1] == "Q" else f"{match[1]}_{match[2]}".lower() for match in found]
    units = ["counts" if "gyro" in sensors else _MOTION_UNITS[sensor] for sensor in sensors]
    info = make_stream(rate, names, units[0] if units else "")
    info["units"] = units
    return Sampler("motion", info, [match[0] for match in found])
