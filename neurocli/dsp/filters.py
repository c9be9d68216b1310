"""Causal filters as second-order sections. `scipy.signal` is slow to import, so it is loaded on first use."""

import math

import numpy as np

from neurocli.dsp.spectrum import frequencies, segment_length, welch
from neurocli.records.samples import Array

MAINS = (50.0, 60.0)
NOTCH_QUALITY = 30
ALIAS_FREE_SHARE = 0.8
"""How much of the band below the new Nyquist frequency survives decimation."""
_MAINS_PROMINENCE = 4.0


def design(
    rate: float, low: float | None, high: float | None, notches: list[float], order: int, decimate: int
) -> Array:
    """Butterworth edges, notches and an anti-alias filter, as (sections, 6). There may be none."""
    if not (low or high or notches or decimate > 1):
        return np.empty((0, 6))
    from scipy import signal

    parts = [np.concatenate(signal.iirnotch(hz, NOTCH_QUALITY, fs=rate))[None] for hz in notches]
    if low and high:
        parts.append(signal.butter(order, (low, high), "bandpass", fs=rate, output="sos"))
    elif low or high:
        kind = "highpass" if low else "lowpass"
        parts.append(signal.butter(order, low or high, kind, fs=rate, output="sos"))
    if decimate > 1:
        edge = rate / decimate / 2
        parts.append(signal.iirdesign(ALIAS_FREE_SHARE * edge, edge, 0.01, 70, fs=rate, output="sos"))
    return np.concatenate(parts)


def response(sections: Array, hz: float, rate: float) -> complex:
    powers = np.exp(-2j * np.pi * hz / rate * np.arange(3))
    return complex(np.prod((sections[:, :3] @ powers) / (sections[:, 3:] @ powers)))


def group_delay(sections: Array, hz: float, rate: float) -> float:
    """Seconds by which the envelope of a rhythm at `hz` comes out late."""
    step = hz * 1e-4
    turn = response(sections, hz - step, rate) * response(sections, hz + step, rate).conjugate()
    return float(np.angle(turn)) / (4 * np.pi * step)


def time_constant(sections: Array) -> float:
    """Samples in which the slowest ringing falls to 1/e."""
    radius = max((float(np.abs(np.roots(section[3:])).max()) for section in sections), default=0.0)
    return -1 / math.log(min(radius, 1 - 1e-12)) if radius else 0.0


class RunningFilter:
    """Filters a stream piece by piece. A channel begins as if its first value had always been there."""

    def __init__(self, sections: Array, channels: int) -> None:
        self._sections = sections
        self._state = np.zeros((len(sections), channels, 2))
        self._offsets = np.zeros((channels, 1))
        self._offset_gain = response(sections, 0, 1).real

    def apply(self, x: Array, restarts: Array) -> Array:
        """`restarts` is true at each sample where a channel begins afresh, which its very first must."""
        if not len(self._sections):
            return x
        from scipy.signal import sosfilt

        missing = np.isnan(x)
        x = np.where(missing, 0.0, x)
        y = np.empty_like(x)
        edges = sorted({0, *np.flatnonzero(restarts.any(0)).tolist()})
        for first, stop in zip(edges, [*edges[1:], x.shape[1]], strict=True):
            fresh = restarts[:, first]
            self._state[:, fresh], self._offsets[fresh, 0] = 0, x[fresh, first]
            part, self._state = sosfilt(self._sections, x[:, first:stop] - self._offsets, zi=self._state)
            y[:, first:stop] = part + self._offset_gain * self._offsets
        y[missing] = np.nan
        return y


def find_mains(x: Array, rate: float) -> float | None:
    """50 or 60, whichever stands clearly above the spectrum around it; else None."""
    x = x[np.isfinite(x).all(1)]
    if not len(x) or x.shape[1] < rate:
        return None
    length = segment_length(x.shape[1], rate / 2)
    f, power = frequencies(length, rate), welch(x, rate, length).mean(0)
    prominence = {}
    for hz in MAINS:
        if hz < rate / 2:
            away = np.abs(f - hz)
            prominence[hz] = power[away <= 1].max() / (np.median(power[(away > 2) & (away < 8)]) + 1e-12)
    best = max(prominence, key=prominence.__getitem__, default=None)
    return best if best and prominence[best] > _MAINS_PROMINENCE else None
