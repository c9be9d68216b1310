"""EEG whose amplitude wanders slowly while nothing else changes: what `compare` must not call a difference."""

import numpy as np
from scipy.signal import lfilter

RATE = 128
CHANNELS = ("F3", "F4", "C3", "O1")


def envelope(rng, seconds, shape, period, depth):
    """`period` is that of a `sine`, or the time in which a `walk` forgets where it was."""
    t = np.arange(seconds * RATE) / RATE
    if shape == "sine":
        return 1 + depth * np.sin(2 * np.pi * (t / period + rng.random()))
    kept = np.exp(-1 / period)
    steps = rng.normal(size=seconds + 1) * np.sqrt(1 - kept**2)
    steps[0] = rng.normal()
    return np.exp(depth * np.interp(t, np.arange(seconds + 1), lfilter([1], [1, -kept], steps)))


def drifting(seed, seconds, shape="walk", period=10, depth=0.3, alpha=10.0, whole=False, channels=CHANNELS):
    """Records of pink noise and an alpha rhythm. The envelope is on the rhythm, or on the `whole` signal."""
    rng = np.random.default_rng(seed)
    size = seconds * RATE
    spectrum = np.fft.rfft(rng.normal(size=(len(channels), size)))
    noise = np.fft.irfft(spectrum / np.sqrt(np.maximum(np.fft.rfftfreq(size, 1 / RATE), 1)), size)
    rhythm = alpha * np.sin(2 * np.pi * (10 * np.arange(size) / RATE + rng.random((len(channels), 1))))
    gain = envelope(rng, seconds, shape, period, depth)
    samples = 8 * noise / noise.std() * (gain if whole else 1) + rhythm * gain
    stream = {"rate": RATE, "channels": list(channels), "unit": "uV", "range": None}
    yield {"type": "header", "v": 1, "source": "drifting", "streams": {"eeg": stream}}
    for n in range(0, size, 10 * RATE):
        yield {"type": "eeg", "t": n / RATE, "n": n, "data": samples[:, n : n + 10 * RATE].round(2).tolist()}
