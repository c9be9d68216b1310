"""The one signal that `phase` follows, in stretches of good quality, and the forecast of its crossings."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from neurocli.dsp.forecast import Band, fit_forecast, typical_step
from neurocli.errors import UsageError
from neurocli.records.samples import Array, to_array
from neurocli.records.types import (
    MIN_EEG_RATE,
    Record,
)
from neurocli.stages.base import parse_names
from neurocli.stages.choices import rows_of
from neurocli.stages.fault_watch import FaultWatch
from neurocli.stages.quality import Quality
from neurocli.stages.windows import Position

_LEAST_STUCK_SAMPLES = 4
_SAMPLES_PER_CYCLE = 14  # of the upper edge; faster streams are averaged down to about this
_TAP_CYCLES, _MOST_TAPS = 4, 256
_MOST_HISTORY = 14_000
# Each is the longer of so many seconds and so many cycles.
_WARM_UP, _REFIT, _HISTORY = (1.75, 12), (1.0, 5), (40.0, 200)
_POP_UV, _POP_STEPS = 100.0, 10
_STEADY = 0.97  # or a steady rhythm, which sits on its own percentiles, might never pass them


def derivation_rows(text: str | None, channels: Sequence[str]) -> list[int]:
    """The row of the channel, then those whose mean is taken from it, as in `C3-FC1,FC5,CP1,CP5`."""
    if text is None:
        if len(channels) > 1:
            raise UsageError("usage", "phase needs a --channel", f"Use one of: {', '.join(channels)}.")
        return [0]
    known = {name.lower() for name in channels}
    splits = [(text[:at].strip(), text[at + 1 :]) for at, letter in enumerate(text) if letter == "-"]
    splits = [(centre, around) for centre, around in splits if centre.lower() in known]
    if text.lower() in known or not splits:
        return rows_of([text], channels)
    centre, around = splits[-1]
    (row,), others = rows_of([centre], channels), rows_of(parse_names(around), channels)
    if row in others:
        raise UsageError(
            "usage", f"{centre} cannot be its own neighbour", "Write a Laplacian like C3-FC1,FC5,CP1,CP5."
        )
    return [row, *others]


@dataclass(frozen=True)
class Stretch:
    n: int
    samples: Array
    follows: bool
    """Whether it carries straight on from the stretch before."""


class _Verdicts:
    """What `quality` says of the channels at each sample, by its newest window that ends no later."""

    def __init__(self, header: Record, info: Record) -> None:
        self._quality = Quality()
        self._quality.start({**header, "streams": {"eeg": info}})
        self._can_judge = info["rate"] >= MIN_EEG_RATE
        self._is_poor = False
        self.interrupt()

    def interrupt(self) -> None:
        list(self._quality.feed({"type": "gap"}))
        self.known_from = math.inf if self._can_judge else -math.inf

    def note(self, record: Record) -> None:
        """A pulse, whose artefact is no poor signal, or the device's own word on its contact."""
        list(self._quality.feed(record))

    def poor(self, chunk: Record, raw: Array, first_n: int) -> Array:
        poor = np.full(raw.shape[1], self._is_poor)
        for verdict in self._quality.feed({**chunk, "n": first_n, "data": raw}):
            self.known_from = min(self.known_from, verdict["n"])
            poor[verdict["n"] - first_n :] = self._is_poor = verdict["quality"] < 1
        return poor


class CleanSignal:
    def __init__(self, header: Record, channel: str | None, highest_hz: float) -> None:
        info = header["streams"]["eeg"]
        self._count, self._rows = len(info["channels"]), derivation_rows(channel, info["channels"])
        centre, *around = names = [info["channels"][row] for row in self._rows]
        self.name = f"{centre}-{','.join(around)}" if around else centre
        self.position = Position(info["rate"])
        self._watch = FaultWatch({**info, "channels": names}, hold=0)
        self.verdicts = _Verdicts(header, {**info, "channels": names})
        self._stuck_after = max(_LEAST_STUCK_SAMPLES, round(info["rate"] / highest_hz / 4))
        self.interrupt()

    def interrupt(self) -> None:
        self._watch.reset()
        self.verdicts.interrupt()
        self._was_good = False
        self._newest = np.full((len(self._rows) + 1, 1), np.nan)
        self._repeats = np.zeros((len(self._rows) + 1, 1), int)

    def derived(self, chunk: Record) -> tuple[Array, Array]:
        """The channels that are used, and the signal that they make."""
        raw = to_array(chunk["data"], self._count)[self._rows]
        return raw, raw[0] - raw[1:].mean(0) if len(raw) > 1 else raw[0]

    def feed(self, chunk: Record) -> Iterator[Stretch]:
        raw, signal = self.derived(chunk)
        count = raw.shape[1]
        if not count:
            return
        if not self.position.advance(chunk, count):
            self.interrupt()
        codes, _ = self._watch.feed(raw, chunk.get("bad") or {})
        good = ~(((codes > 0) | self._watch.at_rail(raw)).any(0) | self._stuck(np.vstack([raw, signal])))
        good &= ~self.verdicts.poor(chunk, raw, self.position.next_n - count)
        was_good, self._was_good = self._was_good, bool(good[-1])
        edges = np.flatnonzero(np.diff(good, prepend=False, append=False)).tolist()
        for first, stop in zip(edges[::2], edges[1::2], strict=True):
            yield Stretch(self.position.next_n - count + first, signal[first:stop], was_good and first == 0)

    def _stuck(self, x: Array) -> Array:
        """Where a value has stopped changing. The usual test for a flat channel would take several cycles."""
        index = np.arange(x.shape[1])
        changed = x != np.hstack([self._newest, x[:, :-1]])
        repeats = index - np.maximum.accumulate(np.where(changed, index, -1 - self._repeats), axis=1)
        self._newest, self._repeats = x[:, -1:], repeats[:, -1:]
        stuck: Array = repeats.max(0) >= self._stuck_after
        return stuck


# Follows an oscillation sample by sample, and says when a chosen phase is about to come.


@dataclass(frozen=True)
class Crossing:
    index: int
    """Of the newest sample used, among those just fed."""
    ahead: float
    amplitude: float
    frequency: float
    usual_amplitude: float
    """The running percentile."""


@dataclass
class _Fit:
    """A forecast for the given past, which is worked out only when first asked for."""

    steps: Array
    rate: float
    band: Band
    taps: int
    horizons: Array
    percentile: float

    @cached_property
    def solved(self) -> tuple[Array, float, float]:
        """The weights, the running percentile of the amplitude, and the size of step that is a pop."""
        weights = fit_forecast(self.steps, self.rate, self.band, self.taps, self.horizons)
        parts = (np.correlate(self.steps, part) for part in (weights[:, 0].real, weights[:, 0].imag))
        usual = _STEADY * float(np.percentile(np.hypot(*parts), self.percentile)) if self.percentile else 0.0
        return weights, usual, max(_POP_UV, _POP_STEPS * typical_step(self.steps))


class Tracker:
    """A fit comes into use a fixed number of samples after its data ends.

    That leaves time to work it out between chunks, and keeps the result independent of them.
    """

    def __init__(self, rate: float, band: Band, degrees: float, lead: float, percentile: float) -> None:
        self._factor = max(1, int(rate / (_SAMPLES_PER_CYCLE * band[1])))
        self._rate, self._band, self._lead, self._percentile = rate / self._factor, band, lead, percentile
        self._target = np.exp(-1j * math.radians(degrees))
        averaging_delay = (self._factor - 1) / 2 / rate
        self._horizons = lead + averaging_delay + np.array([0, 1 / self._rate])
        cycle = 1 / math.sqrt(band[0] * band[1])
        self._taps = min(_MOST_TAPS, round(_TAP_CYCLES * cycle * self._rate))
        self._until_fit, self._refit, history = (
            min(_MOST_HISTORY, math.ceil(max(seconds, cycles * cycle) * self._rate))
            for seconds, cycles in (_WARM_UP, _REFIT, _HISTORY)
        )
        self._history, self._fit_delay = history, max(1, self._refit // 4)
        self.warm_up = (self._until_fit + self._fit_delay) / self._rate
        self._past: list[Array] = []
        self._fit: _Fit | None = None
        self._next_fit: _Fit | None = None
        self.interrupt()

    def interrupt(self) -> None:
        """No forecast spans a break. What has been learnt of the spectrum still holds after it."""
        self._unaveraged = self._level = self._recent = np.empty(0)
        self._offset = math.nan
        self._is_new_cycle = True

    def prepare(self) -> None:
        """Does the slow work now, so that no later sample waits for it."""
        if self._next_fit:
            _ = self._next_fit.solved

    def feed(self, samples: Array) -> Iterator[Crossing]:
        steps = self._steps(samples)
        first_index = len(samples) - len(self._unaveraged) - 1 - (len(steps) - 1) * self._factor
        while len(steps):
            part, steps = steps[: self._until_fit], steps[self._until_fit :]
            yield from self._crossings(part, first_index)
            first_index += len(part) * self._factor
            self._learn(part)

    def _steps(self, samples: Array) -> Array:
        held = np.concatenate([self._unaveraged, samples])
        whole = len(held) - len(held) % self._factor
        levels = np.concatenate([self._level, held[:whole].reshape(-1, self._factor).mean(1)])
        self._unaveraged, self._level = held[whole:], levels[-1:]
        return np.diff(levels)

    def _learn(self, steps: Array) -> None:
        self._past.append(steps)
        self._until_fit -= len(steps)
        if self._until_fit:
            return
        if self._next_fit:
            self._fit, self._next_fit = self._next_fit, None
            self._until_fit = max(1, self._refit - self._fit_delay)
            return
        past = np.concatenate(self._past)[-self._history :]
        self._past, self._until_fit = [past], self._fit_delay
        self._next_fit = _Fit(past, self._rate, self._band, self._taps, self._horizons, self._percentile)

    def _crossings(self, steps: Array, first_index: int) -> Iterator[Crossing]:
        held = np.concatenate([self._recent, steps])
        self._recent = held[1 - self._taps :]
        if self._fit is None or len(held) < self._taps:
            return
        weights, usual, pop = self._fit.solved
        windows = sliding_window_view(held, self._taps)
        first_index += (len(steps) - len(windows)) * self._factor
        forecasts = np.einsum("st,th->sh", windows, weights) * self._target
        for row, (soonest, latest) in enumerate(np.angle(forecasts).tolist()):
            # Comparing with the last sample's forecast catches a crossing that fell between the two.
            before, self._offset = self._offset, latest
            advance = (latest - soonest + math.pi) % math.tau - math.pi
            self._is_new_cycle |= abs(before) > math.pi / 2
            if not (before < 0 <= latest < before + math.pi and advance > 0 and self._is_new_cycle):
                continue
            self._is_new_cycle = False
            if np.abs(windows[row]).max() < pop:
                ahead = self._lead + max(0.0, 1 - latest / advance) / self._rate
                amplitude, frequency = float(abs(forecasts[row, 0])), advance * self._rate / math.tau
                yield Crossing(first_index + row * self._factor, ahead, amplitude, frequency, usual)
