"""A sine whose pitch and loudness glide, so that no change is heard as a click."""

import math

import numpy as np

LOW_HZ, OCTAVES = 220.0, 2
FADE_SECONDS = 0.03
_GLIDE_SECONDS = 0.06
_PEAK = 0.25 * 32_767


def pitch(level: float) -> float:
    """Equal steps of `level`, from 0 to 1, are equal musical intervals."""
    return LOW_HZ * math.pow(2, OCTAVES * level)


class Synth:
    def __init__(self, rate: int) -> None:
        self._rate = rate
        self._phase = self._level = self._fade = 0.0

    def render(self, level: float | None, count: int) -> bytes:
        """The next `count` 16-bit samples, on the way to `level`, or to silence."""
        if count <= 0 or (level is None and not self._fade):
            return bytes(2 * max(count, 0))
        target = self._level if level is None else level
        start = self._level if self._fade else target
        seconds = np.arange(1, count + 1) / self._rate
        levels = target + (start - target) * np.exp(-seconds / _GLIDE_SECONDS)
        fades = np.clip(self._fade + (-seconds if level is None else seconds) / FADE_SECONDS, 0, 1)
        phases = self._phase + np.cumsum(np.exp2(OCTAVES * levels)) * (math.tau * LOW_HZ / self._rate)
        self._phase, self._level, self._fade = phases[-1] % math.tau, levels[-1], fades[-1]
        samples = _PEAK * np.sin(fades * math.pi / 2) ** 2 * np.sin(phases)
        return bytes(np.rint(samples).astype("<i2").tobytes())
