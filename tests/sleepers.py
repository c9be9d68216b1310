"""A generated night: noise shaped like each stage's spectrum, with a spindle band and an alpha peak."""

import numpy as np

# Amplitude in µV, the slope of the background, and a peak's frequency and height.
_STAGES = {
    "W": (12, 0.4, 10, 2.5),
    "N1": (12, 0.7, 6, 0.5),
    "N2": (22, 0.95, 13, 0.6),
    "N3": (55, 1.4, 12, 0.08),
    "REM": (11, 0.8, 5, 0.4),
}
CYCLE = ["W"] * 8 + ["N1"] * 3 + ["N2"] * 10 + ["N3"] * 10 + ["N2"] * 3 + ["REM"] * 6


def sleeping_eeg(stages=CYCLE, rate=100, seed=0):
    random, length = np.random.default_rng(seed), round(30 * rate)
    hertz = np.fft.rfftfreq(length, 1 / rate)
    epochs = []
    for stage in stages:
        size, slope, peak, height = _STAGES[stage]
        shape = np.maximum(hertz, 0.8) ** -slope + height / 4 * np.exp(-((hertz - peak) ** 2))
        x = np.fft.irfft(np.fft.rfft(random.normal(size=length)) * shape, length)
        epochs.append(x / x.std() * size * random.uniform(0.85, 1.15))
    return np.concatenate(epochs)


def stream(channels, rate=100, size=1000, start=0.0, **others):
    """`channels` and each of `others` map names to samples."""
    streams = {"eeg": channels, **others}
    infos = {kind: {"rate": rate, "channels": list(rows), "unit": "uV"} for kind, rows in streams.items()}
    arrays = {kind: np.array(list(rows.values())) for kind, rows in streams.items()}
    chunks = [
        {"type": kind, "t": start + n / rate, "n": n, "data": x[:, n : n + size]}
        for n in range(0, arrays["eeg"].shape[1], size)
        for kind, x in arrays.items()
    ]
    return [{"type": "header", "streams": infos}, *chunks]
