"""EEG measures that studies have linked with a condition, in groups. None can diagnose a person."""

from dataclasses import replace

import numpy as np

from neurocli.dsp import coupling
from neurocli.dsp.spectrum import BANDS
from neurocli.stages.metrics.metric import Metric
from neurocli.stages.metrics.relations import FAA, FRONTAL_PAIR
from neurocli.stages.metrics.spectral import ALPHA, BETA, DELTA, THETA

NOTICE = "The *_index values of --research are group-level EEG correlates, not a diagnosis."

_CORRELATES = [
    Metric(
        "depression_index",
        lambda frame: -frame.value(FAA),
        "ln left − ln right frontal alpha",
        "",
        "about ±1.5",
        "Henriques and Davidson 1991",
        per_channel=False,
        needs=FRONTAL_PAIR,
    ),
    Metric(
        "anxiety_index",
        lambda frame: coupling.amplitude_correlation(frame.x, frame.rate, BANDS["delta"], BANDS["beta"]),
        "correlation of the delta and beta envelopes",
        "",
        "−1 to 1",
        "Knyazev 2011",
        region="front or all",
    ),
    Metric(
        "bipolar_index",
        lambda frame: (frame.power[DELTA] + frame.power[THETA]) / frame.power[ALPHA],
        "(delta + theta) / alpha, at rest",
        "ratio",
        "≥ 0",
        "Clementz 1994",
        region="middle or all",
    ),
    Metric(
        "adhd_index",
        lambda frame: frame.power[THETA] / frame.power_in(13, 21),
        "theta / power in 13–21 Hz",
        "ratio",
        "≥ 0",
        "Monastra 1999",
        region="middle or all",
    ),
    Metric(
        "headache_index",
        lambda frame: frame.power_in(7, 9) / frame.total,
        "power in 7–9 Hz / power in 1–50 Hz (reported for chronic pain, not headache as such)",
        "share",
        "0–1",
        "Sarnthein 2006",
    ),
    Metric(
        "migraine_index",
        lambda frame: frame.shares[THETA],
        "theta's share, between attacks",
        "share",
        "0–1",
        "Bjørk 2009",
    ),
    Metric(
        "narcolepsy_index",
        lambda frame: 1 - frame.shares[ALPHA],
        "1 − alpha's share, with eyes closed",
        "share",
        "0–1",
        "after Alloway 1997",
        region="back or all",
    ),
    Metric(
        "insomnia_index",
        lambda frame: frame.shares[BETA],
        "beta's share, in non-REM sleep",
        "share",
        "0–1",
        "Perlis 2001",
        region="middle or all",
    ),
    Metric(
        "epilepsy_index",
        lambda frame: np.abs(np.diff(frame.x)).mean(1) * frame.rate,
        "line length: the sum of absolute steps from sample to sample, each second",
        "µV/s",
        "≥ 0",
        "Esteller 2001",
    ),
]
METRICS = [
    replace(
        metric,
        formula=f"{metric.formula}. No diagnosis",
        research=True,
        checked="SciPy, 1e-6",
        min_window=2.0,
        band=BANDS["beta"],
    )
    for metric in _CORRELATES
]
