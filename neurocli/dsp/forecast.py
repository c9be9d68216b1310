"""Forecasts the analytic signal of a band from the past alone, with a Wiener filter.

What is forecast is what zero-phase filtering and the Hilbert transform will say in hindsight. The best
linear forecast of that follows from the signal's own spectrum, so it is fitted to the person.
"""

import numpy as np

from neurocli.records.samples import Array

Band = tuple[float, float]
_RIDGE = 0.01


def band_gain(f: Array, band: Band, rate: float) -> Array:
    """The gain of a second-order Butterworth band-pass that is run forwards and backwards."""
    low, high = np.tan(np.pi * np.array(band) / rate)
    warped = np.tan(np.pi * np.clip(np.abs(f), 1e-9, rate / 2 - 1e-9) / rate)
    gain: Array = 1 / (1 + ((warped**2 - low * high) / (warped * (high - low))) ** 4)
    return gain


def fit_forecast(steps: Array, rate: float, band: Band, taps: int, horizons: Array) -> Array:
    """Complex weights, taps × horizons: `steps[-taps:] @ weights` is the analytic signal that far ahead.

    `steps` are the signal's first differences, which are free of its offset and nearly white.
    """
    size = 1 << (2 * len(steps) - 1).bit_length()
    f = np.fft.fftfreq(size, 1 / rate)
    limit = 6 * np.median(np.abs(steps)) / 0.6745  # so that one pop of an electrode does not shape the fit
    edge = min(taps, len(steps) // 8)
    taper = np.ones(len(steps))
    taper[:edge] = np.linspace(0, 1, edge)
    taper[-edge:] = np.linspace(1, 0, edge)
    power = np.abs(np.fft.fft(np.clip(steps, -limit, limit) * taper, size)) ** 2
    correlation = np.fft.ifft(power).real[:taps]
    lags = np.arange(taps)
    matrix = correlation[np.abs(lags[:, None] - lags)] + (_RIDGE * correlation[0] + 1e-30) * np.eye(taps)
    positive = f > 0
    turn = 2j * np.pi * f / rate
    to_analytic = np.zeros(size, complex)
    to_analytic[positive] = 2 * band_gain(f[positive], band, rate) / (1 - np.exp(-turn[positive]))
    wanted = np.fft.ifft(power * to_analytic * np.exp(np.outer(horizons * rate, turn)))[:, :taps]
    weights: Array = np.linalg.solve(matrix, np.concatenate([wanted.real, wanted.imag]).T)[::-1]
    return weights[:, : len(horizons)] + 1j * weights[:, len(horizons) :]
