"""Everything that can be drawn of one stream or stretch, on one axis of time and in bounded memory."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from neurocli.dsp.columns import Columns, ratio
from neurocli.dsp.faults import channel_faults
from neurocli.dsp.filters import find_mains
from neurocli.dsp.levelling import without_drift, without_hum
from neurocli.dsp.spectrum import SEGMENT_SECONDS, frequencies, welch
from neurocli.records.blocks import NOTE_AUTHORS
from neurocli.records.samples import Array, to_array
from neurocli.records.types import MIN_EEG_RATE, Record
from neurocli.stages.choices import rows_of

_COLUMNS = 1024
_FINEST_SECONDS = 1 / 64
_BREAK_STEPS = 1.9  # of the usual distance between points
_MOST_ROWS = 512
MOST_TRACES = 32
ARTEFACT_UV = 500.0
"""From peak to peak. The slow waves of deep sleep stay under it."""
_BLOCK_WINDOWS = 5
_BLOCK_VALUES = 2_000_000
_JITTER_SECONDS = 0.05
METHOD = f"{SEGMENT_SECONDS:g} s Hann windows, less those flat, railed, incomplete or over {ARTEFACT_UV:g} µV"
MOST_EVENTS = 20_000


class Courses:
    def __init__(self, keys: Sequence[str], first: float) -> None:
        self.keys = list(keys)
        self._columns = Columns(len(keys) + 2, first, _FINEST_SECONDS, _COLUMNS)

    def add(self, t: Array, poor: Array, values: Array) -> None:
        """`poor` is the share of each time that was poor signal, and `values` is (keys, times)."""
        self._columns.add(t, np.vstack([t - self._columns.origin, poor, values]))

    def table(self) -> tuple[Array, float, Array, dict[str, Array]]:
        """Times, their usual step, the poor share and each metric. A NaN stands wherever time is missing."""
        table = self._columns.mean
        table = table[:, np.isfinite(table[0])]
        steps = np.diff(table[0])
        step = float(np.median(steps)) if len(steps) else 1.0
        breaks = np.flatnonzero(steps > _BREAK_STEPS * max(step, self._columns.width)) + 1
        t = np.insert(table[0], breaks, table[0, breaks - 1] + step) + self._columns.origin
        poor, *rows = np.insert(table[1:], breaks, np.nan, axis=1)
        return t, step, poor, dict(zip(self.keys, rows, strict=True))


class Spectra:
    def __init__(self, names: list[str], freqs: Array, first: float, step: float, method: str) -> None:
        """`first` is the middle of the first window, and `step` the time from one to the next."""
        self.names, self.freqs, self.method = names, freqs, method
        self._total = np.zeros((len(names), len(freqs)))
        self.counts = np.zeros(len(names))
        self.windows = 0
        self._rows = np.arange(0, len(freqs), -(-len(freqs) // _MOST_ROWS))
        self._sizes = np.diff(self._rows, append=len(freqs))
        self.row_freqs = np.add.reduceat(freqs, self._rows) / self._sizes
        self.over_time = Columns(len(self._rows), first - step / 2, step, _COLUMNS)

    def add(self, t: Array, power: Array, usable: Array) -> None:
        """`power` is (channels, windows, frequencies) and `usable` (channels, windows)."""
        kept = np.where(usable[..., None], power, 0.0)
        self._total += kept.sum(1)
        self.counts += usable.sum(1)
        self.windows += len(t)
        mean = ratio(kept.sum(0), usable.sum(0)[:, None]).T
        self.over_time.add(t, np.add.reduceat(mean, self._rows) / self._sizes[:, None])

    @property
    def power(self) -> Array:
        """NaN for a channel that never was usable."""
        return ratio(self._total, self.counts[:, None])


@dataclass
class Outline:
    """Of the channels that are shown."""

    values: Columns
    spoilt: Columns

    @classmethod
    def beginning(cls, rows: int, t: float, rate: float) -> "Outline":
        return cls(*(Columns(rows, t - 0.5 / rate, 1 / rate) for _ in range(2)))

    def add(self, t: Array, values: Array, spoilt: Array) -> None:
        self.values.add(t, values)
        self.spoilt.add(t, spoilt)


def spread_out(count: int, most: int) -> list[int]:
    return [int(row) for row in np.linspace(0, count - 1, min(count, most)).round()]


class Signal:
    def __init__(self, stream: str, info: Record, pick: Sequence[str] = ()) -> None:
        self.stream, self.info, self.rate = stream, info, float(info["rate"])
        self._rows = rows_of(pick or None, info["channels"])
        self.names = [str(info["channels"][row]) for row in self._rows]
        self.shown = spread_out(len(self.names), len(self.names) if pick else MOST_TRACES)
        self.outline: Outline | None = None
        self.excerpt: Outline | None = None
        self.spectra: Spectra | None = None
        self.seconds = 0.0
        self.mains: float | None = None
        self._window = max(2, round(SEGMENT_SECONDS * self.rate))
        self._block = self._window * max(
            1, min(_BLOCK_WINDOWS, _BLOCK_VALUES // (self._window * len(self.names)))
        )
        self._waiting: list[tuple[Array, Array]] = []
        self._held, self._t, self._best = 0, 0.0, -1.0

    def fits(self, info: Record) -> bool:
        return bool(info["channels"] == self.info["channels"] and abs(info["rate"] / self.rate - 1) < 1e-3)

    def take(self, chunk: Record, t: float, begin: float = -np.inf, end: float = np.inf) -> None:
        """Takes the samples from `begin` to `end` of a chunk that starts at `t`."""
        x = to_array(chunk["data"], len(self.info["channels"]))[self._rows]
        first, stop = (
            int(np.clip(np.ceil((edge - t) * self.rate - 1e-3), 0, x.shape[1])) for edge in (begin, end)
        )
        if first >= stop:
            return
        x, t = x[:, first:stop], t + first / self.rate
        if abs(t - self._t - self._held / self.rate) > max(_JITTER_SECONDS, 1.5 / self.rate):
            self.finish()
        self._t = self._t if self._held else t
        bad = np.array([name in (chunk.get("bad") or ()) for name in self.names])
        self._waiting.append((x, np.broadcast_to(bad[:, None], x.shape)))
        self._held += x.shape[1]
        if self._held >= self._block:
            self._use(self._held - self._held % self._block)

    def finish(self) -> None:
        if self._held:
            self._use(self._held)

    def _use(self, count: int) -> None:
        x, bad = (np.concatenate(parts, axis=1) for parts in zip(*self._waiting, strict=True))
        start, self._t = self._t, self._t + count / self.rate
        self._waiting, self._held = [(x[:, count:], bad[:, count:])], x.shape[1] - count
        for first in range(0, count, self._block):
            part = slice(first, min(first + self._block, count))
            self._add_block(start + first / self.rate, x[:, part], bad[:, part])

    def _add_block(self, start: float, x: Array, bad: Array) -> None:
        level = self._levelled(x) if self.stream == "eeg" else x
        spoilt = self._spoilt(x, level, bad) if self.stream == "eeg" else bad
        t = start + np.arange(x.shape[1]) / self.rate
        shown = t, level[self.shown], spoilt[self.shown].astype(float)
        self.outline = self.outline or Outline.beginning(len(self.shown), start, self.rate)
        self.outline.add(*shown)
        self.seconds += x.shape[1] / self.rate
        # The best of equally clean blocks is the one with the smallest peaks, which has no blink.
        if (merit := (~spoilt).sum() + 1 / (2 + np.abs(np.nan_to_num(level)).max(1).mean())) > self._best:
            self.excerpt, self._best = Outline.beginning(len(self.shown), start, self.rate), merit
            self.excerpt.add(*shown)
        if self.stream == "eeg" and self.rate >= MIN_EEG_RATE and x.shape[1] >= self._window:
            self._add_spectra(start, x, spoilt)

    def _levelled(self, x: Array) -> Array:
        level = without_drift(x, self._window)
        self.mains = self.mains or find_mains(level, self.rate)
        return without_hum(level, self.mains, self.rate) if self.mains else level

    def _spoilt(self, x: Array, level: Array, bad: Array) -> Array:
        spoilt = bad.copy()
        for first in range(0, x.shape[1], self._window):
            judged = slice(max(0, min(first, x.shape[1] - self._window)), first + self._window)
            rows = np.ptp(level[:, judged], axis=1) > ARTEFACT_UV
            rows[list(channel_faults(x[:, judged], self.info.get("range")))] = True
            spoilt[rows, first : first + self._window] = True
        return spoilt

    def _add_spectra(self, start: float, x: Array, spoilt: Array) -> None:
        count, step = x.shape[1] // self._window, self._window / self.rate
        windows, faults = (a[:, : count * self._window].reshape(len(x), count, -1) for a in (x, spoilt))
        t = start + (np.arange(count) + 0.5) * step
        freqs = frequencies(self._window, self.rate)
        self.spectra = self.spectra or Spectra(self.names, freqs, t[0], step, METHOD)
        self.spectra.add(t, welch(np.nan_to_num(windows), self.rate, self._window), faults.sum(2) == 0)


@dataclass(frozen=True)
class View:
    """What the user chose to see. `skip` and `seconds` count from the beginning."""

    pick: Sequence[str] = ()
    only: Sequence[str] = ()
    band: tuple[float, float] | None = None
    skip: float = 0.0
    seconds: float | None = None


@dataclass
class Material:
    name: str
    view: View = field(default_factory=View)
    sids: list[str] = field(default_factory=list)
    simulated: bool = False
    signal: Signal | None = None
    spectra: Spectra | None = None
    courses: Courses | None = None
    events: list[Record] = field(default_factory=list)
    """Labels, gestures, pulses and gaps, with `t` on the axis."""
    results: dict[str, list[Record]] = field(default_factory=dict)
    """Records that are drawn as they are, by type."""
    parts: list[tuple[float, str]] = field(default_factory=list)
    """Several sessions lie end to end on the axis: where each begins, and its name."""
    notes: list[str] = field(default_factory=list)
    _counts: Counter[str] = field(default_factory=Counter)

    def note(self, text: str) -> None:
        if text not in self.notes and len(self.notes) < 10:
            self.notes.append(text)

    def add_event(self, event: Record) -> None:
        kind = event["type"] + " by a person" * (
            event.get("by") in NOTE_AUTHORS
        )  # never crowded out by markers
        self._counts[kind] += 1
        if self._counts[kind] <= MOST_EVENTS:
            self.events.append(event)
        else:
            self.note(f"only the first {MOST_EVENTS:,} {event['type']} records are marked")

    def events_of(self, kind: str) -> list[Record]:
        return [event for event in self.events if event["type"] == kind]
