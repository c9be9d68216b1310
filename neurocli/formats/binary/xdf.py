"""XDF, as LabRecorder saves it: several LSL streams, each with its own timestamps."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyxdf

from neurocli.errors import NeuroError, suggest
from neurocli.formats import channels
from neurocli.formats.binary.blocks import BLOCK_VALUES, Block, BlockRecording, Note
from neurocli.formats.binary.files import Workspace
from neurocli.formats.binary.layout import Signal
from neurocli.formats.binary.xdf_clock import Run, fit_runs
from neurocli.formats.binary.xdf_streams import Stream, load_streams
from neurocli.records.samples import Array

STREAM_KINDS = {
    **{kind: kind for kind in ("eeg", "ecg", "eog", "ppg", "motion")},
    **dict.fromkeys(("acc", "accelerometer", "gyro", "gyroscope"), "motion"),
    **dict.fromkeys(("marker", "markers", "trigger", "triggers", "stim", "trg"), "trigger"),
    **dict.fromkeys(("aux", "emg", "misc"), "aux"),
    "exg": "eeg",
    "optics": "ppg",
}
_UNIX_TIMES_FROM = 1e9  # LSL's own clock counts from boot


class XdfRecording(BlockRecording):
    def __init__(self, workspace: Workspace, member: str | None) -> None:
        super().__init__(workspace)
        self.format = "xdf"
        streams, date = load_streams(workspace.readable(self.warn), self.path, self.warn)
        regular = [stream for stream in streams if stream.is_signal]
        main = self._main_stream(regular, member)
        kept = [stream for stream in regular if stream is main or STREAM_KINDS.get(stream.type) != "eeg"]
        self._runs = {stream: fit_runs(stream.stamps, stream.rate) for stream in kept}
        events = [event for stream in streams if not stream.is_signal for event in self._events(stream)]
        self._columns = [(stream, column) for stream in kept for column in range(len(stream.channels))]
        signals = [self._signal(index, main) for index in range(len(self._columns))]
        used = {self._columns[s.index][0] for s in signals if not channels.is_housekeeping(s.name)}
        self._zero = min((self._runs[stream][0].time for stream in used), default=0.0)
        self.start = self._zero if self._zero > _UNIX_TIMES_FROM else date or 0.0
        self.duration = max((self._runs[stream][-1].end for stream in used), default=0.0) - self._zero
        self.notes = [Note(time - self._zero, 0.0, text) for time, text in events]
        self._describe(signals, f"pyxdf {pyxdf.__version__}")
        for name, group in self.layout.groups.items():
            self._check_clock(name, self._lead(group.signals))

    def _main_stream(self, streams: list[Stream], member: str | None) -> Stream | None:
        """The stream to take for the EEG."""
        if member is not None:
            matches = [s for s in streams if member in (s.name, s.id)] or [
                s for s in streams if member.lower() in s.name.lower()
            ]
            if len(matches) != 1:
                raise NeuroError(
                    "which-member",
                    f"{self.path} has {len(matches)} streams of samples that match {member!r}",
                    "Give --member a name or a number. " + suggest(member, _titles(streams), "Streams"),
                )
            return matches[0]
        candidates = [s for s in streams if STREAM_KINDS.get(s.type) == "eeg"] or [
            s for s in streams if any(channels.electrode(channel["label"]) for channel in s.channels)
        ]
        main = max(candidates, key=lambda stream: stream.values.size, default=None)
        if main and len(candidates) > 1:
            self.warn(
                f"{self.path} has several EEG streams; read {main.name!r}. "
                f"Pick another with --member: {', '.join(_titles(candidates))}"
            )
        return main

    def _events(self, stream: Stream) -> Iterator[tuple[float, str]]:
        numeric = isinstance(stream.values, np.ndarray)
        if numeric and len(stream.channels) > 1 and STREAM_KINDS.get(stream.type) != "trigger":
            self.warn(f"stream {stream.name!r} has no regular rate, and is left out")
            return
        for time, sample in zip(stream.stamps.tolist(), stream.values, strict=True):
            parts = [str(value).removesuffix(".0") for value in sample] if numeric else sample
            if text := " ".join(filter(None, parts)):
                yield time, text

    def _signal(self, index: int, main: Stream | None) -> Signal:
        stream, column = self._columns[index]
        channel = stream.channels[column]
        kind = STREAM_KINDS.get(channel["type"].lower()) or STREAM_KINDS.get(stream.type)
        name = channel["label"] or (f"ch{column + 1}" if stream is main else f"{stream.name} {column + 1}")
        if stream is main:
            kind = kind if stream.type in STREAM_KINDS else "eeg"
        elif kind in (None, "eeg"):
            kind = "aux"
        if kind == "motion" and name.lower() in ("x", "y", "z"):  # muselsl names the sensor in the type
            name = f"{stream.type} {name}"
        return Signal(index, name, channel["unit"], stream.rate, kind)

    def _check_clock(self, name: str, stream: Stream) -> None:
        runs = self._runs[stream]
        if len(stream.stamps) > 1:
            seconds = sum(run.end - run.time for run in runs)
            self.measured_rates[name] = len(stream.stamps) / seconds
        if any(run.time - stream.stamps[run.first] > 1 for run in runs if run.follows_break):
            self.warn(f"the clock of {stream.name!r} steps back, so later labels may be out of place")

    def _lead(self, signals: list[Signal]) -> Stream:
        """The stream whose clock a group of signals follows."""
        return self._columns[max(signals, key=lambda signal: signal.rate).index][0]

    def _breaks(self, signals: list[Signal]) -> list[Note]:
        runs = self._runs[self._lead(signals)]
        return [Note(a.end - self._zero, b.time - a.end, "") for a, b in pairwise(runs) if b.follows_break]

    def _blocks(self, signals: list[Signal], offset: float) -> Iterator[Block]:
        lead = self._lead(signals)
        columns = [self._columns[signal.index] for signal in signals]
        clocks = {stream: _times(self._runs[stream]) for stream in {s for s, _ in columns} - {lead}}
        runs, lost = self._runs[lead], 0
        for before, run in zip([runs[0], *runs], runs, strict=False):
            lost += max(0, round((run.time - before.end) * lead.rate))
            # A chunk is read at the declared rate, so it must end before that strays from the true one.
            stray = abs(run.period * lead.rate - 1)
            size = max(1, int(min(BLOCK_VALUES / len(signals), 0.25 / max(stray, 1e-9))))
            for first in range(run.first, run.stop, size):
                stop = min(first + size, run.stop)
                times = run.time + (np.arange(first, stop) - run.first) * run.period
                if times[-1] - self._zero >= offset - 1:
                    rows = [
                        stream.values[first:stop, column]
                        if stream is lead
                        else _at(times, stream, column, clocks[stream])
                        for stream, column in columns
                    ]
                    yield Block(float(times[0] - self._zero), first + lost, np.array(rows, np.float64))


def _titles(streams: list[Stream]) -> list[str]:
    return [f"{stream.name} ({stream.id})" for stream in streams]


def _times(runs: list[Run]) -> Array:
    return np.concatenate([run.time + np.arange(run.stop - run.first) * run.period for run in runs])


def _at(times: Array, stream: Stream, column: int, clock: Array) -> Array:
    """A channel's nearest value to each of `times`; NaN where it has none near."""
    index = np.clip(np.searchsorted(clock, times - 0.5 / stream.rate), 0, len(clock) - 1)
    return np.where(np.abs(clock[index] - times) <= 1 / stream.rate, stream.values[index, column], np.nan)
