"""Makes a block of EEG fit to look at, with no delay and no spreading of missing samples."""

import numpy as np

from neurocli.dsp.columns import ratio
from neurocli.records.samples import Array

_HUM_SECONDS = 0.5


def without_drift(x: Array, length: int) -> Array:
    """Less its moving mean: a headset's offset can be a thousand times its signal."""
    known = np.isfinite(x)
    index = known * np.arange(x.shape[1])
    centred = known * (index - index.sum(1, keepdims=True) / np.maximum(known.sum(1, keepdims=True), 1))
    slope = (centred * np.nan_to_num(x)).sum(1) / np.maximum(np.square(centred).sum(1), 1)
    x = x - slope[:, None] * centred  # else the mean lags at the block's ends, and leaves a step
    level: Array = x - _moving_mean(x, length)
    return level


def without_hum(x: Array, hz: float, rate: float) -> Array:
    """Less the sinusoid at `hz` that fits each moment's surroundings."""
    carrier = np.exp(2j * np.pi * hz / rate * np.arange(x.shape[1]))
    length = round(_HUM_SECONDS * rate)
    hum = _moving_mean(
        _moving_mean(x * carrier.conj(), length), length
    )  # once would let its own image through
    quiet: Array = x - 2 * (hum * carrier).real
    return quiet


def _moving_mean(x: Array, length: int) -> Array:
    known, index = np.isfinite(x), np.arange(x.shape[1])
    left, right = np.maximum(index - length // 2, 0), np.minimum(index + length // 2 + 1, x.shape[1])
    sums = (np.pad(np.cumsum(a, axis=1), ((0, 0), (1, 0))) for a in (np.where(known, x, 0), known))
    return ratio(*(a[:, right] - a[:, left] for a in sums))
