"""How large and how noisy each channel of a window is."""

from dataclasses import dataclass

import numpy as np

from neurocli.dsp.spectrum import density, frequencies, segment_length, segment_spectra, welch
from neurocli.records.samples import Array

MAINS_HZ = (50, 60)
MAINS_HALF_WIDTH = 2.0
EEG_BAND = (1.0, 44.0)
FAST_BAND = (22.0, 44.0)
SLICE_SECONDS = 0.5

MAX_RMS_UV = 250.0
MAX_FAST_UV = 15.0
MAX_MAINS_UV = 250.0


@dataclass(frozen=True)
class Levels:
    """Root mean squares in µV, one for each channel."""

    rms: Array
    """Within `EEG_BAND`."""
    fast: Array
    """Within `FAST_BAND`, in the median slice: a twitch leaves it alone."""
    mains: dict[int, Array]
    """Around each mains frequency that the rate can show."""


def levels(x: Array, rate: float) -> Levels:
    """Of `x` (channels × samples, µV, all finite)."""
    length = segment_length(x.shape[1], rate)
    power = welch(x, rate, length)
    reach = max(MAINS_HALF_WIDTH, 2 * rate / length)
    mains = {hz: _rms(power, length, rate, hz - reach, hz + reach) for hz in MAINS_HZ if hz < rate / 2}
    short = min(length, round(SLICE_SECONDS * rate))
    slices = density(segment_spectra(x, rate, short)[..., None, :], rate, short)
    fast = np.median(_rms(slices, short, rate, *FAST_BAND), axis=1)
    return Levels(_rms(power, length, rate, *EEG_BAND), fast, mains)


def _rms(power: Array, length: int, rate: float, low: float, high: float) -> Array:
    f = frequencies(length, rate)
    rms: Array = np.sqrt(power @ ((f >= low) & (f <= high)) * (rate / length))
    return rms


def why_noisy(rms: float, fast: float, mains: float) -> str | None:
    if mains > MAX_MAINS_UV:
        return "strong mains"
    if rms > MAX_RMS_UV:
        return "too large for EEG"
    if fast > MAX_FAST_UV:
        return "muscle or poor contact"
    return None
