"""Reads a set of metrics from a window, overall and by channel, as one table: this is the loop's hot path."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from neurocli.records.samples import Array
from neurocli.stages.baseline import Baseline
from neurocli.stages.metrics.frame import Frame
from neurocli.stages.metrics.metric import Metric, MissingError

ARTIFACT = "artifact"
_UNDEFINED = "it is undefined for this window"
_PLANS_KEPT = 64


@dataclass
class Readings:
    overall: dict[str, float | None] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)
    spoiled: list[str] = field(default_factory=list)
    keys: Sequence[str] = ()
    """The metrics that are per channel."""
    rows: dict[str, list[Any]] = field(default_factory=dict)
    """Their values for each usable channel."""
    channel_missing: dict[str, dict[str, str]] = field(default_factory=dict)


@dataclass
class _Plan:
    """How the table is averaged, for one pattern of faulty and spoiled channels."""

    weights: Array
    missing: dict[str, str]
    spoiled: list[str]
    slope: Array
    offset: Array
    """With `slope`, what the baseline makes of each score's log-odds."""
    nulled: Array | None
    """NaN where an artefact leaves no value, else 0."""


class Batch:
    """With `kept`, the readings will stand in later records, so a spoiled channel's are null."""

    def __init__(self, metrics: Sequence[Metric], baseline: Baseline | None, kept: bool = False) -> None:
        self._baseline, self._kept = baseline, kept
        self._whole = [metric for metric in metrics if not metric.per_channel]
        self._tabled = sorted((metric for metric in metrics if metric.per_channel), key=lambda m: not m.score)
        self._keys = [metric.key for metric in self._tabled]
        self._scores = sum(metric.score for metric in self._tabled)
        self._worst = [index for index, metric in enumerate(self._tabled) if metric.worst]
        self._plans: dict[tuple[Any, ...], _Plan] = {}

    def read(self, frame: Frame) -> Readings:
        readings = self._read_table(frame) if self._tabled else Readings()
        for metric in self._whole:
            frame.used_spoiled = False
            try:
                readings.overall[metric.key] = self._whole_value(metric, frame)
            except MissingError as missing:
                readings.overall[metric.key], readings.missing[metric.key] = None, str(missing)
            if frame.used_spoiled:
                readings.spoiled.append(metric.key)
        return readings

    def _whole_value(self, metric: Metric, frame: Frame) -> float:
        if "eeg" in metric.streams and not frame.names:
            frame.rows("all")  # raises with the faults
        value = float(frame.value(metric))
        if not math.isfinite(value):
            raise MissingError(_UNDEFINED)
        if not metric.score:
            return value
        if frame.used_spoiled:
            raise MissingError(ARTIFACT)
        return 0.5 + 0.5 * math.tanh(self._recentred(metric, None, value) / 2)

    def _recentred(self, metric: Metric, channel: str | None, log_odds: float) -> float:
        return self._baseline.recentred(metric.key, channel, log_odds) if self._baseline else log_odds

    def _read_table(self, frame: Frame) -> Readings:
        plan = self._plan(frame)
        readings = Readings(dict.fromkeys(self._keys), dict(plan.missing), list(plan.spoiled), self._keys)
        if not frame.names:
            return readings
        table: Array = np.empty(plan.weights.shape)
        reasons = {}
        for index, metric in enumerate(self._tabled):
            try:
                table[index] = frame.value(metric) if metric.slow else metric.compute(frame)
            except MissingError as missing:
                table[index], reasons[metric.key] = np.nan, str(missing)
        if self._scores:
            table[: self._scores] = 0.5 + 0.5 * np.tanh(table[: self._scores] * plan.slope + plan.offset)
        means = (table * plan.weights).sum(1).tolist()
        is_whole = math.isfinite(sum(means))
        for index in range(len(means)) if not is_whole else self._worst:
            if index in self._worst or not math.isfinite(means[index]):
                means[index] = self._careful_overall(table[index], plan.weights[index], index in self._worst)
        for key, mean in zip(self._keys, means, strict=True):
            if math.isnan(mean):
                readings.missing.setdefault(key, reasons.get(key, _UNDEFINED))
            elif key not in plan.missing:
                readings.overall[key] = mean
        if plan.nulled is not None:
            table += plan.nulled
        readings.rows = dict(zip(frame.names, table.T.tolist(), strict=True))
        if not is_whole or plan.nulled is not None:
            self._explain_nulls(readings, table, frame, reasons)
        return readings

    @staticmethod
    def _careful_overall(values: Array, weights: Array, worst: bool) -> float:
        used = [
            v
            for v, weight in zip(values.tolist(), weights.tolist(), strict=True)
            if weight and math.isfinite(v)
        ]
        return math.nan if not used else min(used) if worst else sum(used) / len(used)

    def _explain_nulls(self, readings: Readings, table: Array, frame: Frame, reasons: dict[str, str]) -> None:
        for index, column in np.argwhere(~np.isfinite(table)).tolist():
            key, name = self._keys[index], frame.names[column]
            readings.rows[name][index] = None
            otherwise = ARTIFACT if name in frame.artifacts else _UNDEFINED
            readings.channel_missing.setdefault(name, {})[key] = reasons.get(key, otherwise)

    def _plan(self, frame: Frame) -> _Plan:
        pattern = (tuple(frame.faults.items()), tuple(frame.artifacts))
        if pattern not in self._plans:
            if len(self._plans) >= _PLANS_KEPT:
                del self._plans[next(reversed(self._plans))]
            self._plans[pattern] = self._new_plan(frame)
        return self._plans[pattern]

    def _new_plan(self, frame: Frame) -> _Plan:
        weights = np.zeros((len(self._tabled), len(frame.names)))
        missing, spoiled = {}, []
        for index, metric in enumerate(self._tabled):
            frame.used_spoiled = False
            try:
                rows = frame.rows(metric.region if frame.names else "all")
                weights[index, rows] = 1 / len(rows)
            except MissingError as error:
                missing[metric.key] = str(error)
            if frame.used_spoiled:
                spoiled.append(metric.key)
                missing |= {metric.key: ARTIFACT} if metric.score else {}
        scores = self._tabled[: self._scores]
        offset, one = (
            np.array([[self._recentred(metric, name, odds) / 2 for name in frame.names] for metric in scores])
            for odds in (0.0, 1.0)
        )
        nulled = None
        if frame.artifacts and (self._kept or scores):
            nulled = np.zeros(weights.shape)
            nulled[
                : None if self._kept else self._scores, [name in frame.artifacts for name in frame.names]
            ] = np.nan
        return _Plan(weights, missing, spoiled, one - offset, offset, nulled)
