"""Follows an oscillation sample by sample, and says when a chosen phase is about to come."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from neurocli.dsp.forecast import Band, fit_forecast, typical_step
from neurocli.records.samples import Array

_SAMPLES_PER_CYCLE = 14  # of the upper edge; faster streams are averaged down to about this
_TAP_CYCLES, _MOST_TAPS = 4, 256
_MOST_HISTORY = 14_000
# Each is the longer of so many seconds and so many cycles.
_WARM_UP, _REFIT, _HISTORY = (1.75, 12), (1.0, 5), (40.0, 200)
_POP_UV, _POP_STEPS = 100.0, 10
_STEADY = 0.97  # or a steady rhythm, which sits on its own percentiles, might never pass them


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
