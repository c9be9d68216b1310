"""Any Lab Streaming Layer stream as a source, with the other streams of the same headset.

If the first timestamps are over 5 s from now, the times of arrival are used instead, with a warning.
"""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from neurocli.errors import NeuroError, NoSessionError, UsageError, suggest
from neurocli.formats.binary.layout import Layout, Signal, arrange
from neurocli.formats.binary.xdf import STREAM_KINDS
from neurocli.formats.channels import normalise, renamed
from neurocli.formats.options import ReadOptions
from neurocli.records.checks import check_header
from neurocli.records.durations import parse_duration
from neurocli.records.notices import Warn
from neurocli.records.samples import Array
from neurocli.records.types import Record, StreamInfo, main_stream, make_header, make_stream
from neurocli.sources.liblsl import load_pylsl
from neurocli.sources.live import LiveSource, Wait, device_note
from neurocli.sources.lsl_streams import Found, Inlet, find_signal
from neurocli.sources.spec import SourceSpec

_EVEN_WITHIN = 0.05  # of a sample period
_EXACT_WITHIN = 0.002
_EVEN_SECONDS = 1.0
_LONGEST_HOLE_SECONDS = 60.0  # beyond this, the sender's clock was set
_PAIRING_SECONDS = 0.25

Draft = dict[str, Any]
"""A chunk whose `data` is still an array, and whose `stamp` is still the sender's."""
_OPTIONS = ("timeout", "unit", "channels")
_LONGEST_TIMEOUT = 30.0
_PULL_SECONDS = 0.05
_GATHER_SECONDS = 0.004  # a sender of single samples would otherwise cost a record for each
_PLAUSIBLE_SECONDS = 5.0


def lay_out(
    stream_type: str, rate: float, described: list[dict[str, str]], options: ReadOptions, warn: Warn
) -> Layout:
    """By the rules for an XDF file, which holds the same descriptions."""
    signals = [_signal(index, channel, stream_type, rate) for index, channel in enumerate(described)]
    groups = arrange(signals, lambda _: None).groups
    found, aux = (groups[kind].signals if kind in groups else [] for kind in ("eeg", "aux"))
    if options.renames:
        old = normalise(signal.name for signal in found)
        names, moved = renamed(old, [signal.name for signal in aux], options.renames)
        found, options = [*found, *(aux[row] for row in moved)], replace(options, channels=tuple(names))
    if options.channels and len(options.channels) != len(found):
        raise UsageError(
            "bad-option",
            f"--channels has {len(options.channels)} names for {len(found)} EEG channels",
            f"Give one for each of: {', '.join(signal.name for signal in found[:64])}",
        )
    for position, signal in enumerate(found):
        name = options.channels[position] if options.channels else signal.name
        signals[signal.index] = replace(signal, name=name, unit=options.unit or signal.unit, kind="eeg")
    return arrange(signals, warn)


def _signal(index: int, channel: dict[str, str], stream_type: str, rate: float) -> Signal:
    kind = STREAM_KINDS.get(channel["type"].lower()) or STREAM_KINDS.get(stream_type.lower())
    name = channel["label"] or f"ch{index + 1}"
    if kind == "motion" and name.lower() in ("x", "y", "z"):  # muselsl names the sensor in the type
        name = f"{stream_type} {name}"
    limits = None
    with contextlib.suppress(ValueError):
        limits = float(channel["range_min"]), float(channel["range_max"])
    return Signal(index, name, channel["unit"], rate, kind, limits)


class SampleCounter:
    """Numbers samples by their timestamps. A jump is a loss only if the stamps before it were even.

    Stamps taken as each burst is sent jump all the time; the daemon's clock finds the losses among those.
    """

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._next = 0
        self._last: float | None = None
        self._even_since = 0

    def runs(self, stamps: Array) -> list[tuple[int, int, int]]:
        """Each unbroken run's first and stop within `stamps`, and its `n`."""
        steps = np.diff(stamps, prepend=self._last or stamps[0] - 1 / self._rate) * self._rate
        self._last, losses = float(stamps[-1]), {0: 0}
        for at in np.flatnonzero(np.abs(steps - 1) > _EVEN_WITHIN).tolist():
            step, n = float(steps[at]), self._next + at + sum(losses.values())
            is_jump = 1.5 < step < _LONGEST_HOLE_SECONDS * self._rate
            # Before evenness is proven, a jump of exactly so many samples is no accident either.
            is_exact = self._even_since == 0 and abs(step - round(step)) < _EXACT_WITHIN
            if is_jump and (is_exact or n - self._even_since >= _EVEN_SECONDS * self._rate):
                losses[at] = round(step) - 1
            if not is_jump or abs(step - round(step)) > _EVEN_WITHIN:
                self._even_since = n + losses.get(at, 0)
        runs = []
        for first, stop in pairwise([*losses, len(stamps)]):
            runs.append((first, stop, self._next + losses[first]))
            self._next += losses[first] + stop - first
        return runs


class Chunker:
    def __init__(self, layout: Layout, rate: float) -> None:
        self._layout = layout
        self._counter = SampleCounter(rate)
        self._codes: dict[int, float] = {}

    def chunks(self, values: Array, stamps: Array) -> Iterator[Draft]:
        """`values` is samples × channels."""
        for first, stop, n in self._counter.runs(stamps):
            rows = values[first:stop].T.astype(np.float64)
            for kind, group in self._layout.groups.items():
                with np.errstate(all="ignore"):
                    data = rows[[signal.index for signal in group.signals]] * np.array(group.scales)[:, None]
                chunk = {"type": kind, "n": n, "data": data, "stamp": stamps[stop - 1]}
                if kind == main_stream(self._layout.groups) and (marks := self._marks(rows)):
                    chunk["marks"] = marks
                yield chunk

    def _marks(self, rows: Array) -> list[tuple[int, str]]:
        """Wherever a trigger channel takes a new code other than zero."""
        marks = []
        for signal in self._layout.triggers:
            codes = np.round(np.nan_to_num(rows[signal.index], posinf=0, neginf=0))
            changes = np.diff(codes, prepend=self._codes.get(signal.index, codes[0]))
            marks += [(at, f"{codes[at]:.0f}") for at in np.flatnonzero(changes).tolist() if codes[at]]
            self._codes[signal.index] = codes[-1]
        return marks


class MotionPair:
    """Joins an accelerometer's and a gyroscope's streams in order of arrival. A silent one gives NaN."""

    def __init__(self, widths: tuple[int, int], rate: float) -> None:
        self._waiting = [np.empty((width, 0)) for width in widths]
        self._rate = rate
        self._n = 0

    def joined(self, side: int, chunk: Draft) -> Draft | None:
        self._waiting[side] = np.hstack([self._waiting[side], chunk["data"]])
        own, other = self._waiting[side].shape[1], self._waiting[1 - side].shape[1]
        count = own if own - other > _PAIRING_SECONDS * self._rate else min(own, other)
        if not count:
            return None
        padded = [
            np.pad(rows, ((0, 0), (0, max(0, count - rows.shape[1]))), constant_values=np.nan)
            for rows in self._waiting
        ]
        self._waiting = [rows[:, count:] for rows in padded]
        self._n += count
        data = np.vstack([rows[:, :count] for rows in padded])
        stamp = chunk["stamp"] - (own - count) / self._rate
        return {**chunk, "n": self._n - count, "data": data, "stamp": stamp}


@dataclass
class _Feed:
    inlet: Inlet
    layout: Layout
    chunker: Chunker
    motion_side: int | None = None
    keeps_time: bool | None = None
    """Whether its timestamps are on a clock that is known here."""


class LslSource(LiveSource):
    def __init__(self, spec: SourceSpec) -> None:
        options = dict(spec.options)
        self._sender = options.pop("sender", None)  # the daemon's, when it reconnects
        for key in options.keys() - set(_OPTIONS):
            raise UsageError("bad-option", f"LSL has no option {key!r}", suggest(key, _OPTIONS, "Options"))
        self._timeout = parse_duration(options.pop("timeout", "5"))
        if self._timeout > _LONGEST_TIMEOUT:
            raise UsageError(
                "bad-option", f"timeout is at most {_LONGEST_TIMEOUT:g} s", "To wait longer, add: --wait 5m"
            )
        self._options = ReadOptions.parse(options)
        self._name = spec.name
        self._feeds: list[_Feed] = []
        self._streams: dict[str, StreamInfo] = {}
        self._pair: MotionPair | None = None
        self._warnings: list[str] = []

    def open(self) -> None:
        pylsl = load_pylsl("reading an LSL stream")
        main, siblings = find_signal(self._name.partition(":")[2], self._timeout, self._sender)
        self._add(main, self._options)
        for sibling in siblings:
            self._add(sibling, ReadOptions())
        inlet = self._feeds[0].inlet
        driver = f"liblsl {'{}.{}'.format(*divmod(pylsl.library_version(), 100))}"
        header = make_header(self._name, driver, self._streams, live=inlet.bridge_says("live") != "false")
        simulated = {"simulated": True} if inlet.bridge_says("simulated") == "true" else {}
        self.header = {**header, "sender": main.sender, **simulated}
        try:
            check_header(self.header)
        except ValueError as error:
            raise _unreadable(main, str(error)) from error
        for feed in self._feeds:
            feed.inlet.measure_clock()
        for feed in self._feeds:
            feed.inlet.subscribe()

    def _add(self, stream: Found, options: ReadOptions) -> None:
        inlet = Inlet(stream)
        warnings: list[str] = []
        layout = lay_out(stream.type, stream.rate, inlet.channels(), options, warnings.append)
        feed = _Feed(inlet, layout, Chunker(layout, stream.rate))
        if not (layout.groups or self._feeds):
            raise _unreadable(stream, "it has only counters and triggers")
        if layout.groups and not layout.groups.keys() & self._streams.keys():
            self._streams |= layout.streams
        elif not self._pair_motion(feed):
            self._warnings.append(f"the device's stream {stream} is left out; read it in another session")
            return
        self._warnings += warnings
        self._feeds.append(feed)

    def _pair_motion(self, second: _Feed) -> bool:
        if self._pair or list(second.layout.groups) != ["motion"]:
            return False
        a, b = self._streams["motion"], second.layout.streams["motion"]
        if a["rate"] != b["rate"] or set(a["channels"]) & set(b["channels"]):
            return False
        next(feed for feed in self._feeds if "motion" in feed.layout.groups).motion_side = 0
        second.motion_side = 1
        self._pair = MotionPair((len(a["channels"]), len(b["channels"])), a["rate"])
        self._streams["motion"] = make_stream(a["rate"], a["channels"] + b["channels"], "mixed")
        self._streams["motion"]["units"] = a["units"] + b["units"]
        return True

    def records(self, wait: Wait) -> Iterator[Record]:
        yield device_note(warnings=self._warnings)
        while True:
            yield from self._pulled(self._feeds[0], _PULL_SECONDS)
            for sibling in self._feeds[1:]:
                try:
                    yield from self._pulled(sibling, 0.0)
                except NoSessionError as error:
                    self._feeds.remove(sibling)
                    yield self._warning(f"{error.message} ({sibling.inlet.stream.type})")
            wait(_GATHER_SECONDS)

    def _pulled(self, feed: _Feed, timeout: float) -> Iterator[Record]:
        values, stamps = feed.inlet.pull(timeout)
        if not len(stamps):
            return
        rx = time.time()
        if feed.keeps_time is None:
            feed.keeps_time = abs(feed.inlet.unix_time(stamps[-1]) - rx) < _PLAUSIBLE_SECONDS
            if not feed.keeps_time:
                yield self._warning(f"{feed.inlet.stream} is on an unknown clock, so it is timed by arrival")
        for chunk in feed.chunker.chunks(values, stamps):
            if self._pair and feed.motion_side is not None and chunk["type"] == "motion":
                chunk = self._pair.joined(feed.motion_side, chunk) or {}
            if chunk:
                by_arrival = rx - float(stamps[-1] - chunk["stamp"])
                stamp = feed.inlet.unix_time(chunk["stamp"]) if feed.keeps_time else by_arrival
                yield {**chunk, "data": chunk["data"].tolist(), "rx": rx, "stamp": stamp}

    def _warning(self, text: str) -> Record:
        self._warnings.append(text)
        return device_note(warnings=self._warnings)

    def close(self) -> None:
        self._feeds.clear()


def _unreadable(stream: Found, why: str) -> NeuroError:
    return NeuroError(
        "bad-stream", f"cannot read the LSL stream {stream}: {why}", "See the others: neuro devices --lsl"
    )
