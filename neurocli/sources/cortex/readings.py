"""Emotiv's own measurements as `quality` and `metrics` records. Each is held until it goes stale."""

import math
from statistics import fmean
from typing import Any

from neurocli.records.types import Record, is_number

VENDOR = "emotiv"
_SCORES = {"foc": "focus", "attention": "focus", "eng": "engagement", "exc": "excitement"}
_SCORES |= {"str": "stress", "rel": "relaxation", "int": "interest"}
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

    def quality(self, t: float) -> dict[str, Any] | None:
        if not (channels := self._verdicts(t)):
            return None
        return {
            "type": "quality",
            "t": t,
            "vendor": VENDOR,
            "quality": _good_share(channels),
            "channels": channels,
        }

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
        stamp = {"type": "metrics", "t": t, "vendor": VENDOR, "window": _POWER_WINDOW, "quality": quality}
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
