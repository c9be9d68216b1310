"""Measures of the heart's rhythm and of the pulse wave. Only normal intervals count."""

import math

import numpy as np

from neurocli.dsp.beats import PULSE_BAND, Beats, around, band_passed
from neurocli.records.samples import Array

_EVEN_RATE = 4.0
_FREQUENCIES = np.fft.rfftfreq(1024, 1 / _EVEN_RATE)
_BREATHING = (_FREQUENCIES >= 0.08) & (_FREQUENCIES <= 0.6)
_BREATH_WIDTH = 0.04
_SLOW_BREATH = 0.2
_LEAST_BREATH_SHARE, _LEAST_SLOW_SHARE = 0.4, 0.8


def _normal_ms(beats: Beats) -> Array:
    normal: Array = 1000 * beats.intervals[beats.normal]
    return normal


def _steps_ms(beats: Beats) -> Array:
    steps: Array = 1000 * np.diff(beats.intervals)[beats.normal[:-1] & beats.normal[1:]]
    return steps


def heart_rate(beats: Beats) -> float:
    """A short doubtful stretch counts as many beats as fit between the intervals on its two sides."""
    lengths, starts = beats.intervals[beats.normal], beats.times[:-1][beats.normal]
    holes = np.diff(starts) - lengths[:-1]
    fitting = 2 * holes / (lengths[:-1] + lengths[1:])
    sure = (fitting < 4.5) & (np.abs(fitting - fitting.round()) < 0.25)
    return float(60 * (lengths.size + fitting[sure].round().sum()) / (lengths.sum() + holes[sure].sum()))


def rmssd(beats: Beats) -> float:
    return math.sqrt(np.mean(_steps_ms(beats) ** 2))


def sdnn(beats: Beats) -> float:
    return float(_normal_ms(beats).std(ddof=1))


def pnn50(beats: Beats) -> float:
    return float(100 * np.mean(np.abs(_steps_ms(beats)) > 50))


def stress_index(beats: Beats) -> float:
    """Baevsky's. The 50 ms bin lies wherever it holds most, so that no fixed edge splits the mode."""
    ordered = np.sort(_normal_ms(beats)) / 1000
    counts = np.searchsorted(ordered, ordered + 0.05) - np.arange(ordered.size)
    first, count = int(counts.argmax()), int(counts.max())
    mode, spread = ordered[first : first + count].mean(), ordered[-1] - ordered[0]
    return float(100 * count / ordered.size / (2 * mode * spread)) if spread > 1e-3 else math.nan


def _spectrum(beats: Beats, values: Array) -> Array:
    """Of a value for each interval. Lines bridge the doubtful ones."""
    times = beats.times[1:]
    values = np.interp(times, times[beats.normal], values[beats.normal])
    # Joining beats by lines would damp the breathing band, so the transform is taken beat by beat.
    centred = times - times.mean()
    values = values - values.mean() - centred * (centred @ values) / (centred @ centred)
    taper = np.sin(np.pi * (times - times[0]) / (times[-1] - times[0])) ** 2
    bins = np.count_nonzero(_FREQUENCIES <= 0.6)
    turns = np.empty((bins, times.size), complex)
    turns[0], turns[1:] = 1, np.exp(-2j * np.pi * _FREQUENCIES[1] * centred)
    power = np.zeros(_FREQUENCIES.size)
    power[:bins] = np.abs((turns.cumprod(0) * (values * taper * np.gradient(times))).sum(1)) ** 2
    return power * (heart_rate(beats) / 120 > _FREQUENCIES)  # beats cannot show more than half their rate


def lf_hf_ratio(beats: Beats) -> float:
    power = _spectrum(beats, beats.intervals)
    low, high = (
        power[(a <= _FREQUENCIES) & (b > _FREQUENCIES)].sum() for a, b in ((0.04, 0.15), (0.15, 0.4))
    )
    return float(low / high) if high > 0 and sdnn(beats) > 1 else math.nan


def breathing_rate(beats: Beats) -> float:
    """Breaths a minute, from how intervals and beat heights sway; NaN if no one rate stands out."""
    f = _FREQUENCIES[_BREATHING]
    shares = np.zeros(f.size)
    for values in (beats.intervals, beats.heights[1:]):
        normal = values[beats.normal]
        if normal.std() > 0.003 * normal.mean():
            power = _spectrum(beats, values)[_BREATHING] * f
            shares += power / power.sum() / 2
    near = np.abs(f[:, None] - f) <= _BREATH_WIDTH
    around_each = (near * shares).sum(1)
    # Blood pressure sways at about 0.1 Hz too, so a rate that slow must leave room for no other.
    around_each[around_each < np.where(f < _SLOW_BREATH, _LEAST_SLOW_SHARE, _LEAST_BREATH_SHARE)] = 0
    if not around_each.any():
        return math.nan
    best = near[around_each.argmax()]
    return float(60 * np.average(f[best], weights=shares[best]))


def pulse_shape(x: Array, rate: float, beats: Beats) -> Array:
    """The median beat of one channel, as a share of its steady light; NaN if it has none."""
    level = float(np.nanmean(x))
    wave, wave_rate = band_passed(x, rate, (PULSE_BAND[0] / 2, PULSE_BAND[1]), 64.0)
    centres = np.round(beats.times[1:][beats.normal] * wave_rate).astype(int)
    shape: Array = np.median(around(wave, centres, round(30 / heart_rate(beats) * wave_rate)), axis=0)
    return shape / level if level > 4 * np.ptp(shape) else shape * math.nan
