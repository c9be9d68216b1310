"""Measures each window of one stream, keeping slow metrics out of a quick loop's way."""

from collections.abc import Sequence
from typing import Any

from neurocli.dsp.artifacts import find_artifacts
from neurocli.dsp.faults import amplitude_warning, channel_faults
from neurocli.formats.options import MICROVOLTS_IN, voltage_unit
from neurocli.records.notices import warn
from neurocli.records.types import Record
from neurocli.stages.baseline import Baseline
from neurocli.stages.metrics.frame import BodySource, Frame, Layout
from neurocli.stages.metrics.metric import Metric
from neurocli.stages.metrics.readings import Reading, channel_values, for_keeping, read
from neurocli.stages.windows import Window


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
    ) -> None:
        self._eeg, self._window, self._period, self._body, self._baseline = (
            eeg,
            window,
            period,
            body,
            baseline,
        )
        rate = eeg["rate"] if eeg else 1.0
        self._layout = Layout(eeg["channels"] if eeg else [], rate, max(1, round(window * rate)))
        self._scale = MICROVOLTS_IN[voltage_unit(str(eeg.get("unit", ""))) or "uV"] if eeg else 1.0
        self._keys = [metric.key for metric in metrics]
        self._channel_keys = [metric.key for metric in metrics if metric.per_channel]
        self._never = {
            m.key: Reading(None, why, channel_reason=why) for m in metrics if (why := self._obstacle(m))
        }
        possible = [metric for metric in metrics if metric.key not in self._never]
        self._quick = [metric for metric in possible if period == 1 or not metric.slow]
        self._slow = [metric for metric in possible if period > 1 and metric.slow]
        groups = list(dict.fromkeys(metric.slow for metric in self._slow))
        self._turn = {group: index * period // len(groups) for index, group in enumerate(groups)}
        self._checked_amplitude = False
        self._due: tuple[Frame, int] | None = None
        self.reset()

    def _obstacle(self, metric: Metric) -> str | None:
        if "eeg" not in metric.streams:
            return None
        if self._eeg is None:
            return "it needs EEG"
        if self._window < metric.min_window:
            return f"it needs a window of {metric.min_window:g} s"
        if metric.band and (bins := self._layout.bins(*metric.band)).start == bins.stop:
            return "the band lies above the Nyquist frequency, or is too narrow for this window"
        return None

    def reset(self) -> None:
        self._kept: dict[str, Reading] = {}
        self._count = 0
        self._due = None

    def catch_up(self) -> None:
        if self._due:
            (frame, turn), self._due = self._due, None
            for metric in self._slow:
                if self._turn[metric.slow] == turn:
                    self._kept[metric.key] = for_keeping(read(metric, frame, self._baseline), frame)

    def measure(self, window: Window) -> Record:
        self.catch_up()
        frame = self._frame(window)
        readings = {metric.key: read(metric, frame, self._baseline) for metric in self._quick}
        if self._count == 0:
            self._kept = {m.key: for_keeping(read(m, frame, self._baseline), frame) for m in self._slow}
        elif self._slow:
            self._due = frame, self._count % self._period
        self._count += 1
        readings |= self._never | self._kept
        if self._eeg and not frame.names:  # nothing kept from before may outlive the signal
            readings |= {m.key: read(m, frame, None) for m in self._slow if "eeg" in m.streams}
        return self._record(window.stamp, readings, dict(frame.faults), dict(frame.artifacts))

    def nothing(self, stamp: dict[str, Any], reason: str) -> Record:
        readings = dict.fromkeys(self._keys, Reading(None, reason))
        return self._record(stamp, readings, dict.fromkeys(self._layout.names, reason), {})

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
        faults = {names[row]: why for row, why in channel_faults(x, limits).items()}
        if faults or window.bad:
            faults |= {name: why for name, why in window.bad.items() if name in names}
            x = x[[name not in faults for name in names]]
            names = [name for name in names if name not in faults]
        found = find_artifacts(x, self._layout.rate, tuple(names)) if names else {}
        artifacts = {names[row]: kind for row, kind in found.items()}
        return Frame(self._layout, window.stamp["t"], x, faults, artifacts, self._body)

    def _record(
        self,
        stamp: dict[str, Any],
        readings: dict[str, Reading],
        faults: dict[str, str],
        artifacts: dict[str, str],
    ) -> Record:
        names = self._layout.names
        ordered = [(key, readings[key]) for key in self._keys]
        usable = len(names) - len(faults)
        body_values = sum(reading.overall is not None for _, reading in ordered)
        return {
            "type": "metrics",
            **stamp,
            **{key: reading.overall for key, reading in ordered},
            "quality": usable / len(names) if names else float(body_values > 0),
            "artifact": 0 < usable == len(artifacts),
            "window": self._window,
            "channels": channel_values(
                names, {key: readings[key] for key in self._channel_keys}, faults, artifacts
            ),
            "missing": {key: reading.reason for key, reading in ordered if reading.reason},
            "spoiled": [key for key, reading in ordered if reading.spoiled],
            "artifacts": artifacts,
            "bad": faults,
        }
