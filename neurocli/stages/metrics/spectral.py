"""Metrics of one channel's spectrum: bands, their ratios, and its shape."""

from collections.abc import Iterator

import numpy as np

from neurocli.dsp.spectrum import BANDS
from neurocli.records.samples import Array
from neurocli.stages.metrics.frame import TINY, Frame
from neurocli.stages.metrics.metric import Metric, MissingError

DELTA, THETA, ALPHA, BETA = range(4)
WELCH = "SciPy `welch`, 1e-6"
MU_REFERENCE_SECONDS = 10.0


def _bands() -> Iterator[Metric]:
    for absolute in (False, True):
        for index, (name, (low, high)) in enumerate(BANDS.items()):

            def compute(frame: Frame, index: int = index, absolute: bool = absolute) -> Array:
                power: Array = (frame.power if absolute else frame.shares)[index]
                return power

            yield Metric(
                f"{name}_abs" if absolute else name,
                compute,
                f"power in {low:g}–{high:g} Hz" + ("" if absolute else " / power in 1–50 Hz"),
                "µV²" if absolute else "share",
                "≥ 0" if absolute else "0–1",
                "Welch 1967",
                f"{WELCH}; MNE `psd_array_welch`, 1e-6" if absolute else WELCH,
                band=(low, high),
            )


def _ratio(key: str, above: int, below: int, region: str, source: str) -> Metric:
    names, edges = list(BANDS), list(BANDS.values())
    return Metric(
        key,
        lambda frame: frame.power[above] / frame.power[below],
        f"{names[above]} / {names[below]}",
        "ratio",
        "≥ 0",
        source,
        WELCH,
        region=region,
        min_window=0.5,
        band=edges[max(above, below)],
    )


def _entropy(frame: Frame) -> Array:
    p = frame.distribution
    entropy: Array = (p * np.log(p)).sum(1) / -np.log(p.shape[1])
    return entropy


def _alpha_peak(frame: Frame) -> Array:
    bins = frame.layout.bins(7.5, 12.51)
    around = frame.psd[:, bins.start - 1 : bins.stop + 1]
    inner = around[:, 1:-1]
    peaks = inner * ((inner >= around[:, :-2]) & (inner >= around[:, 2:]))
    return np.where(peaks.any(1), frame.layout.frequencies[bins][peaks.argmax(1)], np.nan)


def _slope(frame: Frame) -> Array:
    bins, memory = frame.layout.bins(1, 40.01), frame.layout.memory
    if "slope" not in memory:
        centred = np.log(frame.layout.frequencies[bins])
        centred -= centred.mean()
        memory["slope"] = centred / (centred @ centred)
    slope: Array = np.log(frame.psd[:, bins] + TINY) @ memory["slope"]
    return slope


def _frequencies(frame: Frame) -> Array:
    return frame.layout.frequencies[frame.layout.bins(1, 50)]


def _mu_suppression(frame: Frame) -> Array:
    """The reference is each channel's first ten seconds of clean signal."""
    memory = frame.layout.memory.setdefault("mu", {})
    ratios = []
    for name, alpha in zip(frame.names, frame.power[ALPHA].tolist(), strict=True):
        began, total, count = memory.get(name, (frame.t, 0.0, 0))
        gathering = frame.t - began + frame.x.shape[1] / frame.rate < MU_REFERENCE_SECONDS + 1e-4 or not count
        if gathering and name not in frame.artifacts:
            memory[name] = began, total + alpha, count + 1
        ratios.append(np.nan if gathering else alpha * count / total)
    if all(ratio != ratio for ratio in ratios):
        raise MissingError(f"the first {MU_REFERENCE_SECONDS:g} s are its reference")
    return np.array(ratios)


PSE = Metric(
    "pse",
    _entropy,
    "Shannon entropy of the spectrum in 1–50 Hz / log of its number of bins",
    "",
    "0–1",
    "Inouye 1991",
    "SciPy `welch` and `entropy`, 1e-6",
    min_window=0.5,
)

METRICS = [
    *_bands(),
    _ratio("tar", THETA, ALPHA, "front or all", "Putman 2010"),
    _ratio("bar", BETA, ALPHA, "front or all", "Angelidis 2016"),
    _ratio("tbr", THETA, BETA, "front or all", "Monastra 1999"),
    _ratio("dtr", DELTA, THETA, "all", "Knyazev 2012"),
    PSE,
    Metric(
        "apf",
        _alpha_peak,
        "frequency of the highest peak in 7.5–12.5 Hz; null if there is no peak",
        "Hz",
        "7.5–12.5",
        "Klimesch 1999",
        "SciPy `welch` and `find_peaks`, exact",
        region="back or all",
        min_window=1.0,
        band=(14, 50),
    ),
    Metric(
        "bps",
        _slope,
        "least-squares slope of log power on log frequency, 1–40 Hz (peaks are not removed)",
        "",
        "about −3 to 0",
        "Donoghue 2020",
        "SciPy `welch` and `linregress`, 1e-6",
        min_window=1.0,
        band=(39, 50),
    ),
    Metric(
        "snr",
        lambda frame: 10 * np.log10(frame.power_in(8, 12) / frame.power_in(45, 50)),
        "10 log10(power in 8–12 Hz / power in 45–50 Hz); overall, the worst channel",
        "dB",
        "any",
        "Cohen 2014",
        WELCH,
        min_window=0.5,
        band=(48, 50),
        worst=True,
    ),
    Metric(
        "sef95",
        lambda frame: _frequencies(frame)[(frame.distribution.cumsum(1) >= 0.95).argmax(1)],
        "lowest frequency with 95% of the 1–50 Hz power at or below it",
        "Hz",
        "1–50",
        "Rampil 1980",
        "SciPy `welch`, exact",
        min_window=0.5,
    ),
    Metric(
        "spectral_centroid",
        lambda frame: frame.distribution @ _frequencies(frame),
        "power-weighted mean frequency in 1–50 Hz",
        "Hz",
        "1–50",
        "Cohen 2014",
        WELCH,
        min_window=0.5,
    ),
    Metric(
        "mu_suppression",
        _mu_suppression,
        "alpha power / its mean over the stream's first 10 s; below 1 is suppressed",
        "ratio",
        "≥ 0",
        "Pfurtscheller 1999",
        WELCH,
        region="motor",
        band=BANDS["alpha"],
    ),
]
