"""Scores from 0 to 1. Each is a band ratio put through a logistic curve, not a reading of a mind.

A score is r / (r + usual), so 0.5 at a ratio that is usual for a waking adult. A personal baseline
moves that midpoint, and sets the steepness.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from neurocli.dsp.spectrum import BANDS
from neurocli.records.samples import Array
from neurocli.stages.metrics.frame import Frame
from neurocli.stages.metrics.metric import Metric
from neurocli.stages.metrics.relations import FAA, FRONTAL_PAIR
from neurocli.stages.metrics.spectral import ALPHA, BETA, DELTA, THETA


def _score(
    key: str,
    ratio: str,
    usual: float,
    log_ratio: Callable[[Frame], Any],
    region: str,
    source: str,
    needs: str = "",
) -> Metric:
    return Metric(
        key,
        lambda frame: log_ratio(frame) - math.log(usual),
        f"r / (r + {usual:g}), with r = {ratio}",
        "score",
        "0–1",
        source,
        per_channel=not needs,
        region=region,
        needs=needs,
        min_window=1.0,
        band=BANDS["beta"],
        score=True,
    )


def _over_sum(frame: Frame, band: int, first: int, second: int) -> Array:
    log_ratio: Array = frame.log_power[band] - np.log(frame.power[first] + frame.power[second])
    return log_ratio


def _over_mean(frame: Frame, band: int, first: int, second: int) -> Array:
    log_ratio: Array = frame.log_power[band] - (frame.log_power[first] + frame.log_power[second]) / 2
    return log_ratio


def _load(frame: Frame) -> float:
    return frame.mean(frame.log_power[THETA], "front") - frame.mean(frame.log_power[ALPHA], "back")


METRICS = [
    _score(
        "focus",
        "beta / theta",
        0.7,
        lambda f: f.log_power[BETA] - f.log_power[THETA],
        "front or all",
        "Monastra 1999",
    ),
    _score(
        "relaxation",
        "alpha / (beta + theta)",
        0.5,
        lambda f: _over_sum(f, ALPHA, BETA, THETA),
        "back or all",
        "Klimesch 1999",
    ),
    _score(
        "engagement",
        "beta / (alpha + theta)",
        0.4,
        lambda f: _over_sum(f, BETA, ALPHA, THETA),
        "all",
        "Pope 1995",
    ),
    _score(
        "meditation",
        "alpha / √(beta × delta)",
        0.7,
        lambda f: _over_mean(f, ALPHA, BETA, DELTA),
        "all",
        "after Lomas 2015",
    ),
    _score(
        "cognitive_load",
        "frontal theta / posterior alpha",
        1.0,
        _load,
        "all",
        "Holm 2009",
        "frontal and posterior EEG",
    ),
    _score(
        "drowsiness",
        "theta / √(alpha × beta)",
        1.0,
        lambda f: _over_mean(f, THETA, ALPHA, BETA),
        "all",
        "after Lal 2002",
    ),
    _score(
        "wakefulness",
        "√(alpha × beta) / theta, so 1 − drowsiness",
        1.0,
        lambda f: -_over_mean(f, THETA, ALPHA, BETA),
        "all",
        "after Klimesch 1999",
    ),
    _score(
        "mood",
        "right / left frontal alpha",
        1.0,
        lambda f: f.value(FAA),
        "all",
        "after Coan 2004",
        FRONTAL_PAIR,
    ),
    _score(
        "stress",
        "beta / alpha",
        1.5,
        lambda f: f.log_power[BETA] - f.log_power[ALPHA],
        "front or all",
        "after Angelidis 2016",
    ),
]
