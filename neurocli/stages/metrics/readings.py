"""A metric's value in one window, overall and by channel, and the record that a set of them makes."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from neurocli.stages.baseline import Baseline
from neurocli.stages.metrics.frame import Frame
from neurocli.stages.metrics.metric import Metric, MissingError

ARTIFACT = "artifact"
_UNDEFINED = "it is undefined for this window"


class Reading(NamedTuple):
    overall: float | None
    reason: str | None = None
    """Why `overall` is null."""
    spoiled: bool = False
    by_channel: Mapping[str, float] = {}
    """Without the channels that have no value."""
    channel_reason: str | None = None


def read(metric: Metric, frame: Frame, baseline: Baseline | None) -> Reading:
    frame.used_spoiled = False
    by_channel: dict[str, float] = {}
    try:
        if metric.streams == ("eeg",) and not frame.names:
            frame.rows("all")  # raises with the faults
        value = frame.value(metric)
        if metric.per_channel:
            by_channel = _by_channel(metric, frame, value, baseline)
            value = _overall(metric, frame, by_channel)
        elif metric.score:
            value = _logistic(baseline.recentred(metric.key, None, value) if baseline else value)
    except MissingError as missing:
        return Reading(None, str(missing), False, by_channel, None if by_channel else str(missing))
    if metric.score and frame.used_spoiled:
        return Reading(None, ARTIFACT, True, by_channel)
    if not math.isfinite(value):
        return Reading(None, _UNDEFINED, frame.used_spoiled, by_channel)
    return Reading(float(value), None, frame.used_spoiled, by_channel)


def _by_channel(metric: Metric, frame: Frame, values: Any, baseline: Baseline | None) -> dict[str, float]:
    listed = values.tolist()
    named = dict(zip(frame.names, listed, strict=True))
    if not math.isfinite(sum(listed)):
        named = {name: value for name, value in named.items() if math.isfinite(value)}
    if not metric.score:
        return named
    return {
        name: _logistic(baseline.recentred(metric.key, name, odds) if baseline else odds)
        for name, odds in named.items()
        if name not in frame.artifacts
    }


def _overall(metric: Metric, frame: Frame, by_channel: Mapping[str, float]) -> float:
    names = frame.names
    values = [by_channel[names[row]] for row in frame.rows(metric.region) if names[row] in by_channel]
    if not values:
        return math.nan
    return min(values) if metric.worst else sum(values) / len(values)


def _logistic(log_odds: float) -> float:
    return 0.5 + 0.5 * math.tanh(log_odds / 2)


def for_keeping(reading: Reading, frame: Frame) -> Reading:
    """A reading to show in later records, where its spoiled channels would no longer be marked."""
    if not frame.artifacts or not reading.by_channel:
        return reading
    clean = {name: value for name, value in reading.by_channel.items() if name not in frame.artifacts}
    return reading._replace(by_channel=clean, channel_reason=ARTIFACT)


def channel_values(
    names: list[str], readings: Mapping[str, Reading], faults: Mapping[str, str], artifacts: Mapping[str, str]
) -> dict[str, dict[str, Any]]:
    """The `channels` of a record, from the readings of the metrics that are per channel."""
    keys = list(readings)
    columns = [list(map(reading.by_channel.get, names)) for reading in readings.values()]
    channels: dict[str, dict[str, Any]] = {}
    for name, row in zip(names, zip(*columns, strict=True) if columns else [()] * len(names), strict=True):
        if name in faults:
            channels[name] = {
                **dict.fromkeys(keys),
                ARTIFACT: False,
                "missing": dict.fromkeys(keys, faults[name]),
            }
            continue
        channels[name] = values = dict(zip(keys, row, strict=True))
        values[ARTIFACT] = name in artifacts
        if None in row:
            otherwise = ARTIFACT if name in artifacts else _UNDEFINED
            values["missing"] = {
                key: readings[key].channel_reason or otherwise for key in keys if values[key] is None
            }
    return channels
