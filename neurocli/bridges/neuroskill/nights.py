"""The reply to `sleep`."""

from collections import Counter
from itertools import groupby

import numpy as np

from neurocli.api import sleep as staging
from neurocli.api.history import stretch_of
from neurocli.bridges.neuroskill import vocabulary as words
from neurocli.bridges.neuroskill.request import Reply, Request
from neurocli.bridges.neuroskill.scope import Scope
from neurocli.dsp.sleep_features import EPOCH_SECONDS
from neurocli.history.series import load_series
from neurocli.history.stretch import Stretch
from neurocli.records.types import BAND_NAMES, Record

_EPOCH_MINUTES = EPOCH_SECONDS / 60


def sleep(scope: Scope, request: Request) -> Reply:
    return staged(scope.reference(*request.range()), scope.subject)


def staged(reference: str, subject: str | None) -> Reply:
    """Of several nights, the one with the most sleep. Epochs without a stage are left out."""
    *epochs, night = staging.main_night(staging.sleep(reference, subject=subject))
    epochs = [epoch for epoch in epochs if epoch["stage"]]
    stages = [epoch["stage"] for epoch in epochs]
    with stretch_of(reference, subject) as stretch:
        first, *others = stretch.sessions  # several come on Unix time already
        times = [epoch["t"] if others else first.unix_time(epoch["t"]) for epoch in epochs]
        bands = _bands(stretch, times)
    return {
        "summary": words.sleep_summary(Counter(stages)),
        "epochs": [
            {"utc": int(t), "stage": list(words.STAGES).index(stage), **shares}
            for t, stage, shares in zip(times, stages, bands, strict=True)
        ],
        "analysis": analysis(night, stages),
        "unusable_epochs": night["epochs"] - len(epochs),
        "warnings": night["warnings"],
    }


def _bands(stretch: Stretch, times: list[float]) -> list[dict[str, float | None]]:
    series = load_series(stretch)
    moments = series.t + np.array([span.session.unix_time(0) for span in stretch.spans])[series.span]
    means = (series.means((moments >= t) & (moments < t + EPOCH_SECONDS)) for t in times)
    return [words.renamed({band: _scaled(own.get(band), 1) for band in BAND_NAMES}) for own in means]


def analysis(night: Record, stages: list[str]) -> Reply:
    runs = [(stage, len(list(run)) * _EPOCH_MINUTES) for stage, run in groupby(stages)]
    bouts = {name: [length for own, length in runs if own == stage] for stage, name in words.STAGES.items()}
    return {
        "efficiency_pct": _scaled(night["efficiency"], 100),
        "onset_latency_min": _scaled(night["sleep_latency"], 1 / 60),
        "rem_latency_min": _scaled(night["rem_latency"], 1 / 60),
        "transitions": max(len(runs) - 1, 0),
        "awakenings": night["awakenings"],
        "stage_minutes": {name: sum(own) for name, own in bouts.items()},
        "bouts": {
            name: {"count": len(own), "mean_min": sum(own) / len(own), "max_min": max(own)}
            for name, own in bouts.items()
            if own
        },
    }


def _scaled(value: float | None, factor: float) -> float | None:
    return None if value is None else round(value * factor, 4)
