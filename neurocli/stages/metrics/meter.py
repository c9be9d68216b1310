"""Measures each window of one stream, keeping slow metrics out of a quick loop's way."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from neurocli.dsp.artifacts import NO_LOSS, find_artifacts
from neurocli.dsp.faults import amplitude_warning, channel_faults, extremes
from neurocli.dsp.quality import MAINS, swamped_rows
from neurocli.formats.options import microvolts_per_unit
from neurocli.records.notices import warn
from neurocli.records.types import Record
from neurocli.stages.baseline import Baseline
from neurocli.stages.choices import above_nyquist, window_too_short
from neurocli.stages.metrics.frame import BodySource, Frame, Layout
from neurocli.stages.metrics.metric import Metric
from neurocli.stages.metrics.readings import ARTIFACT, Batch, Readings
from neurocli.stages.windows import Window

_ABOVE_NYQUIST = "the band lies above the Nyquist frequency"
_TOO_NARROW = "the band is too narrow for this window"


class Meter:
    """Each slow metric is measured on every `period`th window, after that window's record is out.

    Its value then stands in the records that follow. The schedule counts windows, so the results are
    the same whenever `catch_up` is called.
    """

    def __init__(
        self,
        metrics: Sequence[Metric],
        eeg: Record | None,
        window: float,
        period: int,
        body: BodySource,
        baseline: Baseline | None,
        losses: tuple[float, ...] = NO_LOSS,
    ) -> None:
        self._losses = losses
        self._eeg, self._window, self._period, self._body = eeg, window, period, body
        rate = eeg["rate"] if eeg else 1.0
        self._layout = Layout(eeg["channels"] if eeg else [], rate, max(1, round(window * rate)))
        self._scale = microvolts_per_unit(eeg) if eeg else 1.0
        self._keys = [metric.key for metric in metrics]
        self._channel_keys = [metric.key for metric in metrics if metric.per_channel]
        self._never = {metric.key: why for metric in metrics if (why := self._obstacle(metric))}
        groups: dict[str | None, list[Metric]] = {None: []}
        for metric in metrics:
            if metric.key not in self._never:
                groups.setdefault(metric.slow if period > 1 else None, []).append(metric)
        self._quick = Batch(groups.pop(None), baseline)
        self._slow = [Batch(group, baseline, kept=True) for group in groups.values()]
        self._checked_amplitude = False
        self.reset()

    def _obstacle(self, metric: Metric) -> str | None:
        if "eeg" not in metric.streams:
            return None
        if self._eeg is None:
            return "it needs EEG"
        if self._window < metric.min_window:
            return f"it needs a window of {metric.min_window:g} s"
        if metric.band and (bins := self._layout.bins(*metric.band)).start == bins.stop:
            return _ABOVE_NYQUIST if metric.band[0] >= self._layout.rate / 2 else _TOO_NARROW
        return None

    def require(self, metric: Metric) -> None:
        """Refuses a metric whose band this stream's spectrum can never show."""
        why = self._never.get(metric.key)
        if metric.band and why == _ABOVE_NYQUIST:
            raise above_nyquist(metric.band[0], self._layout.rate, f"{metric.key} from ")
        if metric.band and why == _TOO_NARROW:
            enough = 2.0 ** math.ceil(-math.log2(metric.band[1] - metric.band[0]))
            raise window_too_short(self._window, metric.key, enough)

    def reset(self) -> None:
        self._kept: list[Readings] = []
        self._count = 0
        self._faults: Mapping[str, str] = {}
        self._due: tuple[Frame, int] | None = None

    def catch_up(self) -> None:
        if self._due:
            (frame, turn), self._due = self._due, None
            due = [i for i in range(len(self._slow)) if i * self._period // len(self._slow) == turn]
            for index in due:
                self._kept[index] = self._slow[index].read(frame)
            if due:
                self._prepare_standing_values()

    def measure(self, window: Window) -> Record:
        self.catch_up()
        frame = self._frame(window)
        # What was kept must not outlive the channels that it was measured on.
        if self._count == 0 or frame.faults.keys() != self._faults.keys():
            self._kept, self._faults = [batch.read(frame) for batch in self._slow], frame.faults
            self._prepare_standing_values()
        elif self._slow:
            self._due = frame, self._count % self._period
        self._count += 1
        return self._record(window.stamp, self._quick.read(frame), frame)

    def nothing(self, stamp: dict[str, Any], reason: str) -> Record:
        return {
            "type": "metrics",
            **stamp,
            **dict.fromkeys(self._keys),
            "quality": 0.0,
            ARTIFACT: False,
            "window": self._window,
            "channels": {name: self._faulty_channel(reason) for name in self._layout.names},
            "missing": dict.fromkeys(self._keys, reason),
            "spoiled": [],
            "artifacts": {},
            "bad": dict.fromkeys(self._layout.names, reason),
        }

    def _frame(self, window: Window) -> Frame:
        names, x = self._layout.names, window.samples
        if self._eeg is None:
            return Frame(self._layout, window.stamp["t"], x[:0], {}, {}, self._body)
        if self._scale != 1:
            x = x * self._scale
        if not self._checked_amplitude:
            self._checked_amplitude = True
            if text := amplitude_warning(x):
                warn(text)
        limits = self._eeg.get("range") if self._scale == 1 else None
        spans = extremes(x)
        faults = {names[row]: why for row, why in channel_faults(x, limits, spans).items()}
        swamped = swamped_rows(x, self._layout.rate, spans)
        if faults or window.bad:
            faults |= {name: str(why) for name, why in window.bad.items() if name in names}
            x = x[[name not in faults for name in names]]
            names = [name for name in names if name not in faults]
        found = find_artifacts(x, self._layout.rate, tuple(names), self._losses) if names else {}
        artifacts = {names[row]: kind for row, kind in found.items()}
        if swamped:
            artifacts |= {name: MAINS for row in swamped if (name := self._layout.names[row]) not in faults}
        return Frame(self._layout, window.stamp["t"], x, faults, artifacts, self._body)

    def _prepare_standing_values(self) -> None:
        """The part of a record that stays as it is until a slow metric is next measured."""
        self._standing = standing = Readings(dict.fromkeys(self._keys), dict(self._never))
        never = {key: self._never[key] for key in self._channel_keys if key in self._never}
        blank = {**dict.fromkeys(self._channel_keys), ARTIFACT: False}
        self._standing_channels: dict[str, dict[str, Any]] = {
            name: {**blank, "missing": never} if never else dict(blank) for name in self._layout.names
        }
        for kept in self._kept:
            standing.overall |= kept.overall
            standing.missing |= kept.missing
            standing.spoiled += kept.spoiled
            _fill(self._standing_channels, kept)

    def _record(self, stamp: dict[str, Any], fresh: Readings, frame: Frame) -> Record:
        channels = {name: values.copy() for name, values in self._standing_channels.items()}
        _fill(channels, fresh)
        for name in frame.artifacts:
            channels[name][ARTIFACT] = True
        for name, why in frame.faults.items():
            channels[name] = self._faulty_channel(why)
        missing = self._standing.missing | fresh.missing
        return {
            "type": "metrics",
            **stamp,
            **self._standing.overall,
            **fresh.overall,
            "quality": (len(frame.names) - [*frame.artifacts.values()].count(MAINS)) / len(channels)
            if channels
            else float(len(missing) < len(self._keys)),
            ARTIFACT: 0 < len(frame.names) == len(frame.artifacts),
            "window": self._window,
            "channels": channels,
            "missing": missing,
            "spoiled": self._standing.spoiled + fresh.spoiled,
            "artifacts": frame.artifacts,
            "bad": frame.faults,
        }

    def _faulty_channel(self, reason: str) -> dict[str, Any]:
        keys = self._channel_keys
        return {**dict.fromkeys(keys), ARTIFACT: False, "missing": dict.fromkeys(keys, reason)}


def _fill(channels: dict[str, dict[str, Any]], readings: Readings) -> None:
    columns = list(enumerate(readings.keys))
    for name, row in readings.rows.items():
        values = channels[name]
        for index, key in columns:
            values[key] = row[index]
    for name, reasons in readings.channel_missing.items():
        channels[name]["missing"] = channels[name].get("missing", {}) | reasons
