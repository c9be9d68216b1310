"""Turns the messages of the streams that Cortex granted into records.

Cortex has no delta, so shares are of four bands; `_abs` is its µV²/Hz, and beta is its two beta bands added.
A sensor is good if its contact and EEG quality are both at least 0.5. The overall bands use only good
sensors, and scores are null unless half are good. An MN8's `attention` is `focus`, and its `cognitiveStress`
is `stress`.
"""

import math
import re
from collections.abc import Iterator
from statistics import fmean
from typing import Any

from neurocli.formats.channels import normalise
from neurocli.records.types import (
    Command,
    Face,
    Metrics,
    Quality,
    Record,
    StreamInfo,
    is_number,
    make_stream,
    unchecked,
)
from neurocli.sources.live import device_note

MARKER_PORT = "neuro"
"""Our own labels come back among the markers, and are known by this."""
_BOOKKEEPING = ("COUNTER", "INTERPOLATED", "RAW_CQ", "MARKER")
_EEG_RANGE = [0.0, 8400.0]
_MOTION_UNITS = {"acc": "g", "mag": "uT", "q": ""}
VENDOR = "emotiv"
_VENDOR_STREAMS = {"face": {"fac"}, "command": {"com"}, "metrics": {"met", "pow"}, "quality": {"dev", "eq"}}
_FACE = {"eyes": "eyeAct", "upper": "uAct", "upper_power": "uPow", "lower": "lAct", "lower_power": "lPow"}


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


# Emotiv's own measurements as `quality` and `metrics` records. Each is held until it goes stale.


_SCORES = {"foc": "focus", "attention": "focus", "eng": "engagement", "exc": "excitement"}
_SCORES |= {"str": "stress", "cognitivestress": "stress", "rel": "relaxation", "int": "interest"}
_BANDS = ("theta", "alpha", "beta", "gamma")
_BAND_KEYS = (*_BANDS, *(f"{band}_abs" for band in _BANDS))
_NOT_SENSORS = ("battery", "batterypercent", "signal", "overall", "sampleratequality")
_FRESH_SECONDS = {"met": 15.0, "pow": 2.0, "dev": 5.0, "eq": 5.0}  # `met` comes every 10 s
_BEST_GRADE, _GOOD_CONTACT, _ENOUGH_GOOD_SENSORS = 4, 0.5, 0.5
_POWER_WINDOW = 2.0
_POOR_CONTACT = "poor contact"

Values = dict[str, float | str]
"""A number for each key, or the reason why there is none."""


class Readings:
    def __init__(self, columns: dict[str, list[str]]) -> None:
        self._columns = columns
        self._held: dict[str, tuple[float, Record]] = {}
        self._powered = list(dict.fromkeys(name.partition("/")[0] for name in columns.get("pow", ())))
        graded = (name for stream in ("dev", "eq") for name in columns.get(stream, ()))
        self._graded = list(
            dict.fromkeys(name.upper() for name in graded if name.lower() not in _NOT_SENSORS)
        )
        self._spelling = {name.upper(): name for stream in ("eq", "dev") for name in columns.get(stream, ())}

    def hold(self, stream: str, sample: Record, t: float) -> None:
        self._held[stream] = t, {name.lower(): value for name, value in sample.items()}

    def fresh(self, stream: str, t: float) -> Record:
        """The stream's newest sample, with its names in lower case; empty if it is stale."""
        at, sample = self._held.get(stream, (-math.inf, {}))
        return sample if t - at <= _FRESH_SECONDS[stream] else {}

    def quality(self, t: float) -> Quality | None:
        if not (channels := self._verdicts(t)):
            return None
        return Quality(
            type="quality", t=t, vendor=VENDOR, quality=_good_share(channels), channels=unchecked(channels)
        )

    def _verdicts(self, t: float) -> dict[str, Record]:
        contact, signal = self.fresh("dev", t), self.fresh("eq", t)
        grades = {name: (_grade(contact, name), _grade(signal, name)) for name in self._graded}
        return {
            self._spelling[name]: _verdict(*pair) for name, pair in grades.items() if pair != (None, None)
        }

    def metrics(self, t: float) -> dict[str, Any]:
        verdicts = self._verdicts(t)
        quality = _good_share(verdicts) if verdicts else None
        values = self._scores(t, quality) if "met" in self._columns else {}
        poor = {name.lower() for name, verdict in verdicts.items() if verdict["state"] != "good"}
        powers = {name: self._powers(name.lower(), t, poor) for name in self._powered}
        if powers:
            values |= _band_values(_mean(list(powers.values())))
        channels = {name: _with_reasons(_band_values(bands)) for name, bands in powers.items()}
        stamp: Metrics = {
            "type": "metrics",
            "t": t,
            "vendor": VENDOR,
            "window": _POWER_WINDOW,
            "quality": quality,
        }
        return {**stamp, "missing": {}, **_with_reasons(values), "channels": channels}

    def _scores(self, t: float, quality: float | None) -> Values:
        keys = dict.fromkeys(_SCORES.values())
        if not (sample := self.fresh("met", t)):
            return dict.fromkeys(keys, self._why_absent("met"))
        if quality is not None and quality < _ENOUGH_GOOD_SENSORS:
            return dict.fromkeys(keys, _POOR_CONTACT)
        scores: Values = dict.fromkeys(keys, "inactive")
        for name, key in _SCORES.items():
            if (
                is_number(score := sample.get(name))
                and 0 <= score <= 1
                and sample.get(f"{name}.isactive", True)
            ):
                scores[key] = score
        return scores

    def _powers(self, sensor: str, t: float, poor: set[str]) -> dict[str, float] | str:
        if not (sample := self.fresh("pow", t)):
            return self._why_absent("pow")
        if sensor in poor:
            return _POOR_CONTACT
        parts = [sample.get(f"{sensor}/{band}") for band in ("theta", "alpha", "betal", "betah", "gamma")]
        numbers = [part for part in parts if is_number(part) and part >= 0]
        if len(numbers) < len(parts) or not sum(numbers):
            return "no signal"
        theta, alpha, low_beta, high_beta, gamma = numbers
        return dict(zip(_BANDS, (theta, alpha, low_beta + high_beta, gamma), strict=True))

    def _why_absent(self, stream: str) -> str:
        return "stale" if stream in self._held else "not sent yet"


def _grade(sample: Record, sensor: str) -> float | None:
    grade = sample.get(sensor.lower())
    return min(1.0, max(0.0, grade / _BEST_GRADE)) if is_number(grade) else None


def _verdict(contact: float | None, signal: float | None) -> Record:
    state, reason = "good", None
    if contact is not None and contact < _GOOD_CONTACT:
        state, reason = ("noisy", _POOR_CONTACT) if contact else ("flat", "no contact")
    elif signal is not None and signal < _GOOD_CONTACT:
        state, reason = "noisy", "poor EEG quality"
    return {
        "state": state,
        "reason": reason,
        "contact": signal if contact is None else contact,
        "eeg_quality": signal,
    }


def _good_share(verdicts: dict[str, Record]) -> float:
    return fmean(verdict["state"] == "good" for verdict in verdicts.values())


def _mean(channels: list[dict[str, float] | str]) -> dict[str, float] | str:
    usable = [bands for bands in channels if not isinstance(bands, str)]
    return {band: fmean(bands[band] for bands in usable) for band in _BANDS} if usable else channels[0]


def _band_values(powers: dict[str, float] | str) -> Values:
    if isinstance(powers, str):
        return dict.fromkeys(_BAND_KEYS, powers)
    total = sum(powers.values())
    numbers = (*(power / total for power in powers.values()), *powers.values())
    return {key: round(number, 6) for key, number in zip(_BAND_KEYS, numbers, strict=True)}


def _with_reasons(values: Values) -> dict[str, Any]:
    missing = {key: value for key, value in values.items() if isinstance(value, str)}
    return {**values, **dict.fromkeys(missing), "missing": missing} if missing else {**values}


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
            yield Face(
                {"type": "face", "t": t, **unchecked({key: sample.get(name) for key, name in _FACE.items()})}
            )
        elif stream == "com":
            yield Command(type="command", t=t, command=sample.get("act"), power=sample.get("pow"))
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
