"""The `metrics` stage: band power over a sliding window."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from neurocli.dsp import spectrum
from neurocli.dsp.faults import amplitude_warning, channel_faults
from neurocli.errors import NeuroError, UsageError, suggest
from neurocli.records.notices import warn
from neurocli.records.types import Record, stamp_of
from neurocli.stages.base import Stage
from neurocli.stages.windows import Window, Windower

KEYS = [*spectrum.BANDS, *(f"{band}_abs" for band in spectrum.BANDS)]
MIN_WINDOW, MAX_WINDOW = 0.25, 600.0
MIN_RATE = 16
_TO_MICROVOLTS = {"uV": 1.0, "µV": 1.0, "μV": 1.0, "mV": 1e3, "V": 1e6}


class Metrics(Stage):
    def __init__(self, window: float = 2.0, hop: float = 0.5, only: list[str] | None = None) -> None:
        if not MIN_WINDOW <= window <= MAX_WINDOW or hop <= 0:
            raise UsageError(
                "bad-window",
                f"cannot measure with a window of {window:g} s and a hop of {hop:g} s",
                f"Use a window of {MIN_WINDOW:g} to {MAX_WINDOW:g} s and a hop above 0.",
            )
        for key in only or ():
            if key not in KEYS:
                raise UsageError(
                    "unknown-metric", f"there is no metric {key!r}", suggest(key, KEYS, "Metrics")
                )
        self._window, self._hop = window, hop
        self._keys = list(dict.fromkeys(only or KEYS))
        self._columns = [KEYS.index(key) for key in self._keys]
        self._windower: Windower | None = None
        self._produced = False

    def start(self, header: Record) -> Record:
        info = header["streams"].get("eeg")
        if info is None or info["rate"] < MIN_RATE:
            has = ", ".join(f"{name} at {s['rate']:g} Hz" for name, s in header["streams"].items())
            raise NeuroError(
                "no-eeg",
                f"metrics needs EEG at {MIN_RATE} Hz or more, and the input has {has or 'no samples'}",
                "See what a file holds with: neuro inspect FILE",
            )
        self._info, self._rate = info, info["rate"]
        self._scale = _TO_MICROVOLTS.get(info.get("unit", "uV"), 1.0)
        length = round(self._window * self._rate)
        self._segment = spectrum.segment_length(length, self._rate)
        self._windower = Windower(info, length, max(1, round(self._hop * self._rate)))
        self._unreachable = {
            key: "the band lies above the Nyquist frequency, or is too narrow for this window"
            for band, reach in zip(
                spectrum.BANDS, spectrum.band_weights(self._segment, self._rate).T, strict=True
            )
            for key in (band, f"{band}_abs")
            if not reach.any() and key in self._keys
        }
        self._checked_amplitude = False
        return {**header, "metrics": {"window": self._window, "hop": self._hop, "keys": self._keys}}

    def consumes(self, record: Record) -> bool:
        return super().consumes(record) or record["type"] == "metrics"

    def feed(self, record: Record) -> Iterator[Record]:
        if self._windower is None:
            return
        kind = record["type"]
        if kind == "eeg":
            yield from map(self._measure, self._windower.feed(record))
        elif kind == "gap" and record.get("stream", "eeg") == "eeg":
            self._windower.reset()
        elif kind == "state" and record.get("state") == "stalled":
            yield self._record(stamp_of(record), [], dict.fromkeys(self._info["channels"], "stalled"))

    def finish(self) -> Iterator[Record]:
        if not self._produced:
            warn(
                f"the input ended before one {self._window:g} s window of EEG was full, so there are no metrics"
            )
        return iter(())

    def _measure(self, window: Window) -> Record:
        names = self._info["channels"]
        x = window.samples if self._scale == 1 else window.samples * self._scale
        if not self._checked_amplitude:
            self._checked_amplitude = True
            if text := amplitude_warning(x):
                warn(text)
        limits = self._info.get("range") if self._scale == 1 else None
        faults = {names[row]: why for row, why in channel_faults(x, limits).items()} | window.bad
        if faults:
            x = x[[name not in faults for name in names]]
        power = spectrum.welch(x, self._rate, self._segment) @ spectrum.band_weights(
            self._segment, self._rate
        )
        shares = power / np.maximum(power.sum(1, keepdims=True), 1e-300)
        return self._record(window.stamp, np.concatenate([shares, power], axis=1)[:, self._columns], faults)

    def _record(self, stamp: dict[str, Any], table: Any, faults: dict[str, str]) -> Record:
        """`table` has a row for each channel that is not in `faults`, and a column for each key."""
        self._produced = True
        names, keys = self._info["channels"], self._keys
        nulls = dict.fromkeys(keys)
        beyond = dict.fromkeys(self._unreachable)
        rows = iter(table.tolist() if len(table) else ())
        channels = {
            name: {**nulls, "missing": dict.fromkeys(keys, faults[name])}
            if name in faults
            else dict(zip(keys, next(rows), strict=True), **beyond)
            for name in names
        }
        if len(table):
            overall = dict(zip(keys, (table.sum(0) / len(table)).tolist(), strict=True), **beyond)
            missing = self._unreachable
        else:
            overall, missing = nulls, dict.fromkeys(keys, ", ".join(sorted(set(map(str, faults.values())))))
        record = {"type": "metrics", **stamp, **overall, "quality": len(table) / len(names)}
        return {**record, "window": self._window, "channels": channels, "missing": missing, "bad": faults}
