"""Turns the messages of the streams that Cortex granted into records."""

import math
from collections.abc import Iterator
from typing import Any

from neurocli.records.types import Record, StreamInfo, is_number
from neurocli.sources.cortex.readings import Readings
from neurocli.sources.cortex.samples import eeg_sampler, motion_sampler
from neurocli.sources.live import device_note

_VENDOR_STREAMS = {"face": {"fac"}, "command": {"com"}, "metrics": {"met", "pow"}, "quality": {"dev", "eq"}}
_FACE = {"eyes": "eyeAct", "upper": "uAct", "upper_power": "uPow", "lower": "lAct", "lower_power": "lPow"}
_SAMPLERS = {"eeg": (eeg_sampler, "eegRate", 128), "mot": (motion_sampler, "memsRate", 32)}
_LONGEST_LINK_DELAY = 1.0


class Translator:
    def __init__(self, columns: dict[str, list[Any]], headset_settings: Record) -> None:
        self._columns = {stream: _flat(names) for stream, names in columns.items()}
        self._samplers = {
            stream: make(self._columns[stream], headset_settings.get(setting) or usual_rate)
            for stream, (make, setting, usual_rate) in _SAMPLERS.items()
            if stream in columns
        }
        self._readings = Readings(self._columns)
        self._least_delay = math.inf
        self._measured_at = -math.inf
        self._facts: dict[str, object] = {}
        self.streams: dict[str, StreamInfo] = {one.kind: one.info for one in self._samplers.values()}
        self.vendor_streams = [kind for kind, needs in _VENDOR_STREAMS.items() if needs & columns.keys()]
        self.unreadable = 0

    @property
    def clock_offset(self) -> float:
        """Our clock less Cortex's. They differ where Cortex runs on another system, as under WSL."""
        is_same_clock = 0 <= self._least_delay < _LONGEST_LINK_DELAY or self._least_delay == math.inf
        return 0.0 if is_same_clock else self._least_delay

    def feed(self, message: Record) -> Iterator[Record]:
        """Samples are kept back for `flush`."""
        stream = next((name for name in self._columns if name in message), None)
        if stream is None:
            return
        values, rx = _flat(message[stream]), message["rx"]
        if len(values) != len(self._columns[stream]) or not is_number(message.get("time")):
            self.unreadable += 1
            return
        self._least_delay = min(self._least_delay, rx - message["time"])
        sample, t = dict(zip(self._columns[stream], values, strict=True)), message["time"] + self.clock_offset
        if stream in self._samplers:
            self._samplers[stream].add(sample, t, rx)
        else:
            yield from ({**record, "rx": rx} for record in self._derived(stream, sample, t))

    def _derived(self, stream: str, sample: Record, t: float) -> Iterator[Record]:
        if stream == "fac":
            yield {"type": "face", "t": t, **{key: sample.get(name) for key, name in _FACE.items()}}
        elif stream == "com":
            yield {"type": "command", "t": t, "command": sample.get("act"), "power": sample.get("pow")}
        else:
            yield from self._measured(stream, sample, t)

    def _measured(self, stream: str, sample: Record, t: float) -> Iterator[Record]:
        readings = self._readings
        # Each stream has its own stamps, and to a reader a step back in time is a break in the signal.
        t = self._measured_at = max(t, self._measured_at)
        readings.hold(stream, sample, t)
        if stream in ("met", "pow"):
            yield readings.metrics(t)
        elif stream == "dev" or not readings.fresh("dev", t):
            self._facts["battery"] = _battery(readings.fresh(stream, t))
            if quality := readings.quality(t):
                yield quality
            if "metrics" in self.vendor_streams and not readings.fresh("pow", t):  # so that staleness shows
                yield readings.metrics(t)

    def flush(self) -> Iterator[Record]:
        for sampler in self._samplers.values():
            yield from sampler.take()

    def note(self) -> Record:
        filled = (
            {"interpolated_samples": self._samplers["eeg"].interpolated} if "eeg" in self._samplers else {}
        )
        return device_note(**self._facts, **filled)


def _battery(sample: Record) -> float | None:
    if is_number(percent := sample.get("batterypercent")):
        return percent
    return 25 * bars if is_number(bars := sample.get("battery")) else None


def _flat(values: object) -> list[Any]:
    """`dev` nests its sensors in a list. The list of markers, which holds no names or numbers, stays one value."""
    flat: list[Any] = []
    for value in values if isinstance(values, list) else ():
        is_nested = isinstance(value, list) and value and not isinstance(value[0], dict)
        flat += value if is_nested else [value]
    return flat
