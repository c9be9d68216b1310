"""The head's tilt and stillness. Axes: x forward, y to the left, z up."""

import math

import numpy as np

from neurocli.records.samples import Array

_GRAVITIES = (1.0, 9.80665, 1000.0)  # in g, m/s² and mg
_HALF_STILL_G, _HALF_STILL_DEGREES = 0.05, 10.0


def in_g(acceleration: Array) -> Array | None:
    """Files often name no unit, so gravity gives it. None if they do not show gravity."""
    size = float(np.median(np.linalg.norm(acceleration, axis=0)))
    return next((acceleration / gravity for gravity in _GRAVITIES if 0.5 < size / gravity < 2), None)


def pitch(gravity: Array) -> float:
    return math.degrees(math.atan2(-gravity[0], math.hypot(gravity[1], gravity[2])))


def roll(gravity: Array) -> float:
    return math.degrees(math.atan2(gravity[1], gravity[2]))


def stillness(acceleration: Array, rotation: Array) -> float:
    """From g and °/s, axes × samples; either may have no axes. Variances leave out gravity and bias."""
    shaking = acceleration.var(1).sum() / _HALF_STILL_G**2
    turning = rotation.var(1).sum() / _HALF_STILL_DEGREES**2
    return float(1 / (1 + shaking + turning))
