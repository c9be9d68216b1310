"""Finds heartbeats in a stretch of PPG or ECG, and says which of the intervals to trust."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from neurocli.records.samples import Array

SHORTEST, LONGEST = 60 / 220, 60 / 32
"""Seconds from one beat to the next."""
PULSE_BAND, QRS_BAND = (0.6, 6.0), (6.0, 28.0)
_PULSE_RATE, _QRS_RATE = 64.0, 200.0
_PAD_SECONDS = 2.0
_LEAST_LIKENESS = 0.75


@dataclass(frozen=True)
class Beats:
    times: Array
    """In seconds from the first sample."""
    heights: Array
    normal: Array
    """For each interval: whether it joins two clear beats and keeps the rhythm."""
    likeness: float
    """The median correlation of a beat with the typical one."""
    duration: float

    @cached_property
    def intervals(self) -> Array:
        return np.diff(self.times)

    @cached_property
    def coverage(self) -> float:
        """The share of the stretch in normal intervals. Its two ends can hold none, so they do not count."""
        normal = self.intervals[self.normal]
        return min(1.0, float(normal.sum() / (self.duration - 2 * normal.mean()))) if normal.size else 0.0

    @cached_property
    def since_normal(self) -> float:
        return float(self.duration - self.times[1:][self.normal].max(initial=0.0))


def pulse_beats(x: Array, rate: float) -> Beats:
    """Each beat is timed at its steepest rise. Blood arrives faster than it leaves, which tells up from down."""
    wave, wave_rate = band_passed(x, rate, PULSE_BAND, _PULSE_RATE)
    slope = np.gradient(wave)
    blocks = _blocks(slope, wave_rate)
    if _median(blocks.max(1) + blocks.min(1)) < 0:
        slope = -slope
    peaks, relative = _pick(slope, wave_rate)
    return _judged(slope, wave_rate, peaks, relative, np.isnan(x), rate, reach=0.45)


def ecg_beats(x: Array, rate: float) -> Beats:
    """Each beat is timed at the largest deflection of the typical QRS complex, up or down."""
    wave, wave_rate = band_passed(x, rate, QRS_BAND, _QRS_RATE)
    envelope = np.sqrt(np.convolve(wave**2, np.hanning(round(0.14 * wave_rate)), "same"))
    peaks, relative = _pick(envelope, wave_rate)
    if peaks.size:
        half, slack = round(0.06 * wave_rate), round(0.03 * wave_rate)
        typical = np.median(around(wave, peaks, half), axis=0)
        extreme = int(np.abs(typical).argmax())
        wave = wave * np.sign(typical[extreme])
        peaks = peaks + extreme - half
        peaks = peaks + around(wave, peaks, slack).argmax(1) - slack
    return _judged(wave, wave_rate, peaks, relative, np.isnan(x), rate, reach=0.25)


def band_passed(x: Array, rate: float, band: tuple[float, float], new_rate: float) -> tuple[Array, float]:
    """Filtered without delay and resampled to about `new_rate`; also the exact rate. NaNs are bridged."""
    if (missing := np.isnan(x)).any():
        x = np.interp(np.arange(x.size), np.flatnonzero(~missing), x[~missing])
    # Without the line from end to end, the mirrored signal joins up smoothly as it wraps round.
    x = x - np.linspace(x[0], x[-1], x.size)
    pad = min(x.size - 1, round(_PAD_SECONDS * rate))
    size = _quick_size(x.size + 2 * pad)
    fade = np.linspace(1, 0, pad)
    padded = np.concatenate(
        [x, -x[-2 : -pad - 2 : -1] * fade, np.zeros(size - x.size - 2 * pad), -x[pad:0:-1] * fade[::-1]]
    )
    new_size = _quick_size(round(size * new_rate / rate))
    wave = np.fft.irfft(np.fft.rfft(padded) * _gain(size, rate, band), new_size) * (new_size / size)
    return wave[: x.size * new_size // size], rate * new_size / size


def around(x: Array, centres: Array, half: int) -> Array:
    """A row of `x` for each centre, `half` samples to either side."""
    rows: Array = x.take(centres[:, None] + np.arange(-half, half + 1), mode="clip")
    return rows


def _quick_size(least: int) -> int:
    step = 1 << max(0, least.bit_length() - 3)
    return -(-least // step) * step


@lru_cache(maxsize=16)
def _gain(size: int, rate: float, band: tuple[float, float]) -> Array:
    f = np.fft.rfftfreq(size, 1 / rate)
    gain: Array = (1 - 1 / (1 + (f / band[0]) ** 4)) / (1 + (f / band[1]) ** 8)
    return gain


def _median(x: Array) -> float:
    ordered = np.sort(x)  # a tenth of np.median's time on so few values
    return float(ordered[x.size // 2] + ordered[(x.size - 1) // 2]) / 2


def _running_median(x: Array, half: int) -> Array:
    """Near an end, the window stops sliding rather than shrink."""
    if x.size <= 2 * half:
        return np.full(x.size, _median(x))
    medians = np.sort(sliding_window_view(x, 2 * half + 1))[:, half]
    return medians.take(np.arange(x.size) - half, mode="clip")


def _blocks(x: Array, rate: float) -> Array:
    """Rows that are each long enough to hold a beat."""
    length = round(LONGEST * rate)
    return x[: x.size // length * length].reshape(-1, length)


def _pick(strength: Array, rate: float) -> tuple[Array, Array]:
    """The peaks that are beats, and their heights relative to the beats nearby."""
    blocks = _blocks(strength, rate)
    inner = strength[1:-1]
    peaks = np.flatnonzero((inner > strength[:-2]) & (inner >= strength[2:])) + 1
    usual = _running_median(blocks.max(1), 2).take(peaks // blocks.shape[1], mode="clip")
    relative = strength[peaks] / np.maximum(usual, 1e-300)
    peaks, relative = peaks[relative > 0.3], relative[relative > 0.3]
    tall = peaks[relative > 0.6]
    sure = tall[_highest_within(strength, tall, 0.9 * SHORTEST * rate)]
    if sure.size < 4:
        return peaks[:0], relative[:0]
    # A dicrotic or T wave follows its beat within about half an interval.
    kept = _highest_within(strength, peaks, 0.55 * min(_median(np.diff(sure)), LONGEST * rate))
    if tall.size > 1.7 * kept.sum():  # hum or noise: as much between the peaks as on them
        return peaks[:0], relative[:0]
    return peaks[kept], relative[kept]


def _highest_within(strength: Array, peaks: Array, distance: float) -> Array:
    only_peaks = np.zeros_like(strength)
    only_peaks[peaks] = strength[peaks]
    highest: Array = around(only_peaks, peaks, round(distance)).max(1) <= strength[peaks]
    return highest


def _judged(
    wave: Array, wave_rate: float, peaks: Array, relative: Array, missing: Array, rate: float, reach: float
) -> Beats:
    """`reach` is how much of an interval, on either side of a beat, makes up its shape."""
    duration = missing.size / rate
    edge = 0.25 * wave_rate  # the filter bends what lies nearer to an end
    inside = (peaks > edge) & (peaks < wave.size - edge)
    peaks, relative = peaks[inside], relative[inside]
    if peaks.size < 4:
        return Beats(np.empty(0), np.empty(0), np.empty(0, bool), 0.0, duration)
    before, at, after = around(wave, peaks, 1).T
    times = (
        peaks + np.clip((after - before) / np.maximum(4 * at - 2 * (before + after), 1e-300), -1, 1)
    ) / wave_rate
    likeness = _likeness(around(wave, peaks, round(reach * _median(np.diff(peaks)))))
    clear = (likeness > _LEAST_LIKENESS) & (relative < 2.5)
    if missing.any():
        clear &= ~around(missing, np.round(times * rate).astype(int), round(0.1 * rate)).any(1)
    return Beats(times, at, clear[:-1] & clear[1:] & in_rhythm(np.diff(times)), _median(likeness), duration)


def _likeness(shapes: Array) -> Array:
    shapes = shapes - shapes.mean(1, keepdims=True)
    shapes /= np.linalg.norm(shapes, axis=1, keepdims=True) + 1e-300
    typical = shapes.sum(0)
    likeness: Array = shapes @ typical / (np.linalg.norm(typical) + 1e-300)
    return likeness


def in_rhythm(intervals: Array) -> Array:
    """False for an interval that spans a missed beat, and for those on both sides of an early one."""
    change = intervals / _running_median(intervals, 4) - 1
    # Deep breathing sways a healthy rhythm widely, so the limit follows the usual sway.
    limit = min(0.35, max(0.2, 5 * _median(np.abs(change))))
    early = change <= -limit
    steady: Array = ~early & (change < 0.4) & (intervals > SHORTEST) & (intervals < LONGEST)
    steady[1:] &= ~early[:-1]
    steady[:-1] &= ~(early[1:] & (change[:-1] > limit))  # a beat that was placed too late
    return steady
