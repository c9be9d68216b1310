"""How rough or regular a waveform is. Each function takes channels × samples of finite numbers.

It gives one value for each channel, which is NaN or infinite where the measure is undefined.
"""

import math
from collections.abc import Callable
from functools import lru_cache, wraps

import numpy as np

from neurocli.dsp import repeats
from neurocli.records.samples import Array

Measure = Callable[[Array], Array]

PATTERN_ORDER = 5
HIGUCHI_MAX_STEP = 10
DFA_SMALLEST_BOX, DFA_GROWTH = 4, 1.2
SAMPLE_TOLERANCE = 0.2
_BATCH_SAMPLES = 1 << 15
_LEAST_REMAINDER = 1e-6  # of a sum of squares, so that ten digits of it are sound


def _measure(fewest_samples: int) -> Callable[[Measure], Measure]:
    """Takes a few channels at a time, so that memory does not grow with their number."""

    def decorate(function: Measure) -> Measure:
        @wraps(function)
        def batched(x: Array) -> Array:
            values = np.full(len(x), np.nan)
            if x.shape[1] >= fewest_samples:
                rows = max(1, _BATCH_SAMPLES // x.shape[1])
                with np.errstate(divide="ignore", invalid="ignore"):
                    for first in range(0, len(x), rows):
                        values[first : first + rows] = function(np.asarray(x[first : first + rows], float))
            return values

        return batched

    return decorate


def _centred(x: Array) -> Array:
    centred: Array = x - x.sum(-1, keepdims=True) / x.shape[-1]
    return centred


def _variance(x: Array) -> Array:
    centred = _centred(x)
    variance: Array = np.vecdot(centred, centred) / x.shape[1]
    return variance


def _log_log_slope(scales: Array, sizes: Array) -> Array:
    """`sizes` is scales × channels."""
    logs = _centred(np.log(scales))
    slope: Array = logs @ np.log(sizes) / (logs @ logs)
    return slope


@_measure(2)
def hjorth_activity(x: Array) -> Array:
    return _variance(x)


@_measure(3)
def hjorth_mobility(x: Array) -> Array:
    return np.sqrt(_variance(np.diff(x)) / _variance(x))


@_measure(4)
def hjorth_complexity(x: Array) -> Array:
    slope = np.diff(x)
    ratio: Array = np.sqrt(_variance(np.diff(slope)) * _variance(x)) / _variance(slope)
    return ratio


@_measure(PATTERN_ORDER)
def permutation_entropy(x: Array) -> Array:
    """Bandt and Pompe 2002, scaled to 0–1. Of two equal samples, the earlier ranks lower."""
    kinds, count = math.factorial(PATTERN_ORDER), x.shape[1] - PATTERN_ORDER + 1
    # A pattern's Lehmer code: each sample's digit is how many later ones are smaller.
    smaller, codes = np.zeros(x.shape, np.uint8), np.zeros((len(x), count), np.uint8)
    for later in range(1, PATTERN_ORDER):
        smaller[:, :-later] += x[:, later:] < x[:, :-later]
        codes += smaller[:, -later - count : -later] * math.factorial(later)
    tally = np.bincount((codes + kinds * np.arange(len(x))[:, None]).ravel(), minlength=kinds * len(x))
    tally = tally.reshape(-1, kinds)
    entropy: Array = (tally * np.log(count / np.maximum(tally, 1))).sum(1) / (count * math.log(kinds))
    return entropy


@lru_cache(maxsize=2 * HIGUCHI_MAX_STEP)
def _curve_weights(length: int, step: int) -> Array:
    """What each difference adds to the mean length of the `step` interleaved curves."""
    curve = np.arange(length - step) % step
    weights: Array = (length - 1) / step**3 / np.bincount(curve)[curve]
    return weights


@_measure(2 * HIGUCHI_MAX_STEP)
def higuchi_fd(x: Array) -> Array:
    """Higuchi 1988."""
    steps = range(1, HIGUCHI_MAX_STEP + 1)
    lengths = [np.abs(x[:, k:] - x[:, :-k]) @ _curve_weights(x.shape[1], k) for k in steps]
    return -_log_log_slope(np.array(steps), np.array(lengths))


@lru_cache(maxsize=4)
def _box_trends(length: int) -> dict[int, Array]:
    """For each box size up to a tenth of `length`, a level and a ramp as orthonormal rows."""
    growths = int(math.log(0.1 * length / DFA_SMALLEST_BOX) / math.log(DFA_GROWTH))
    trends = {}
    for size in (int(DFA_SMALLEST_BOX * DFA_GROWTH**power) for power in range(growths + 1)):
        rows = np.stack([np.ones(size), np.arange(size) - (size - 1) / 2])
        trends[size] = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    return trends


def _detrended_squares(walk: Array, trend: Array) -> Array:
    """For each row, the sum of squares that is left once each box has lost its trend."""
    boxes = walk.reshape(len(walk), -1, trend.shape[1])
    residual = (boxes @ trend.T @ trend - boxes).reshape(walk.shape)
    squares: Array = np.vecdot(residual, residual)
    return squares


@_measure(58)  # the first length that has two box sizes
def dfa_exponent(x: Array) -> Array:
    """Detrended fluctuation analysis (Peng et al. 1995)."""
    walk, trends = _centred(x).cumsum(1), _box_trends(x.shape[1])
    sizes = np.array(list(trends))
    used = x.shape[1] // sizes * sizes
    whole, fitted = np.empty((2, len(sizes), len(x)))
    for index, (size, trend) in enumerate(trends.items()):
        part = walk[:, : used[index]]
        fits = (part.reshape(len(x), -1, size) @ trend.T).reshape(len(x), -1)
        whole[index], fitted[index] = np.vecdot(part, part), np.vecdot(fits, fits)
    left = whole - fitted
    # In a drifting signal that difference drowns in rounding, and the residual itself is squared.
    for index in np.flatnonzero((left < _LEAST_REMAINDER * whole).any(1)).tolist():
        left[index] = _detrended_squares(walk[:, : used[index]], trends[sizes[index]])
    return _log_log_slope(sizes, left / used[:, None]) / 2


@_measure(4)
def sample_entropy(x: Array) -> Array:
    """Richman and Moorman 2000, with templates of two samples."""
    radii = SAMPLE_TOLERANCE * np.sqrt(_variance(x))
    matches = np.array([repeats.template_matches(*each) for each in zip(x, radii.tolist(), strict=True)])
    entropy: Array = np.log(matches[:, 0] / matches[:, 1])
    return entropy


@_measure(2)
def lempel_ziv(x: Array) -> Array:
    """Phrases in the signal cut at its median, as a share of what endless coin tosses would have."""
    length = x.shape[1]
    # Being above the median is being above the lower of the middle samples.
    middle = np.sort(x)[:, (length - 1) // 2, None]
    return np.array([repeats.phrase_count(bits) * math.log2(length) / length for bits in x > middle])
