"""Sorts a file's signals into streams and trigger channels.

An unknown name with a unit of voltage is EEG. EEG is never resampled, so signals off its commonest rate go to
`aux`. In any other stream, slower signals repeat their values to match the fastest.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from neurocli.formats import channels
from neurocli.formats.options import MICROVOLTS_IN, voltage_unit
from neurocli.records.notices import Warn
from neurocli.records.types import SAMPLE_TYPES, StreamInfo, make_stream

_MUSE_PPG = {"ppg1": "ambient", "ppg2": "ir", "ppg3": "red"}
_NO_UNIT = ("", "-", "?", "n/a", "na", "none", "unknown")


@dataclass(frozen=True)
class Signal:
    index: int
    """Its place in the file."""
    name: str
    unit: str
    rate: float
    kind: str | None = None
    """The stream, or `trigger`, that the file itself assigns it to."""
    limits: tuple[float, float] | None = None


@dataclass(frozen=True)
class Group:
    """The signals of one stream, and the factors that bring them to its units."""

    signals: list[Signal]
    scales: list[float]
    info: StreamInfo


@dataclass(frozen=True)
class Layout:
    groups: dict[str, Group]
    triggers: list[Signal]

    @property
    def streams(self) -> dict[str, StreamInfo]:
        return {name: group.info for name, group in self.groups.items()}


def arrange(signals: Sequence[Signal], warn: Warn) -> Layout:
    kept = [signal for signal in signals if not channels.is_housekeeping(signal.name)]
    kinds = {signal: _kind(signal) for signal in kept}
    named_eeg = "eeg" in kinds.values()
    for signal in kept:
        kinds[signal] = kinds[signal] or _kind_of_unknown(signal, named_eeg)
    for signal in _off_rate([signal for signal in kept if kinds[signal] == "eeg"]):
        warn(f"{signal.name!r} runs at {signal.rate:g} Hz, unlike the EEG, so it is in the aux stream")
        kinds[signal] = "aux"
    members = {kind: [signal for signal in kept if kinds[signal] == kind] for kind in SAMPLE_TYPES}
    groups = {kind: _group(kind, found, warn) for kind, found in members.items() if found}
    return Layout(groups, [signal for signal in kept if kinds[signal] == "trigger"])


def _has_no_unit(signal: Signal) -> bool:
    return signal.unit.lower() in _NO_UNIT


def _kind(signal: Signal) -> str | None:
    """Files call anything EEG or miscellaneous by default, so a telling name outranks those two."""
    named = channels.stream_by_name(signal.name)
    if signal.kind == "aux" and named in ("eeg", "trigger"):
        return "aux"
    if signal.kind not in (None, "eeg", "aux"):
        return signal.kind
    return named or signal.kind or ("eeg" if signal.name.upper().startswith("EEG") else None)


def _kind_of_unknown(signal: Signal, named_eeg: bool) -> str:
    if named_eeg and re.fullmatch(r"(?i)(exg|erg)\d", signal.name):  # BioSemi's spare inputs
        return "aux"
    return "eeg" if voltage_unit(signal.unit) or (_has_no_unit(signal) and not named_eeg) else "aux"


def _off_rate(eeg: list[Signal]) -> list[Signal]:
    """Those not at the rate that most electrodes have."""
    rates = Counter(signal.rate for signal in [s for s in eeg if channels.electrode(s.name)] or eeg)
    usual = max(rates, key=lambda rate: (rates[rate], rate), default=None)
    return [signal for signal in eeg if signal.rate != usual]


def _group(kind: str, signals: list[Signal], warn: Warn) -> Group:
    rate = max(signal.rate for signal in signals)
    if slower := [signal.name for signal in signals if signal.rate != rate]:
        warn(f"values of {', '.join(slower)} are repeated to fill the {kind} stream's {rate:g} Hz")
    voltages = [voltage_unit(signal.unit) for signal in signals]
    scales = [MICROVOLTS_IN[unit] if unit else 1.0 for unit in voltages]
    units = [
        "uV" if voltage or kind == "eeg" else "a.u." if _has_no_unit(signal) else signal.unit
        for signal, voltage in zip(signals, voltages, strict=True)
    ]
    if kind == "eeg" and not all(voltages):
        stated = signals[voltages.index(None)].unit
        said = f"is given as {stated!r}" if stated else "is not given"
        warn(f"the EEG's unit {said}, so it is taken for µV; say otherwise with --unit")
    original = [signal.name for signal in signals]
    same = len(set(units)) == 1
    info = make_stream(rate, _names(kind, original), units[0] if same else "mixed", _range(signals, scales))
    info["original"] = original
    if kind == "motion" or not same:
        info["units"] = units
    return Group(signals, scales, info)


def _names(kind: str, names: list[str]) -> list[str]:
    if kind == "motion":
        names = [channels.motion_axis(name) or name for name in names]
    elif kind == "ppg" and [name.lower() for name in names] == list(_MUSE_PPG):
        names = list(_MUSE_PPG.values())
    return channels.normalise(names)


def _range(signals: list[Signal], scales: list[float]) -> list[float] | None:
    """Many writers fit the limits to the data. An amplifier's are shared, and centred on or start at zero."""
    ranges = {
        signal.limits and (min(signal.limits) * scale, max(signal.limits) * scale)
        for signal, scale in zip(signals, scales, strict=True)
    }
    limits = ranges.pop()
    if ranges or not limits:
        return None
    low, high = limits
    return [low, high] if low < high and (low == 0 or abs(low + high) <= 0.005 * (high - low)) else None
