"""From a run of measured epochs to stages."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from neurocli.dsp.sleep_features import EPOCH_SECONDS, FEATURES, in_context
from neurocli.records.samples import Array
from neurocli.stages.sleep.cutter import Measured
from neurocli.stages.sleep.model import STAGES, forest

_UNKNOWN = np.full(len(FEATURES), np.nan)


def columns_of(epochs: Sequence[Measured], kind: str) -> dict[str, Array]:
    return in_context(np.array([_UNKNOWN if e.features is None else e.features for e in epochs]), kind)


def time_columns(seconds: Array, night: float) -> dict[str, Array]:
    return {"time_hour": seconds / 3600, "time_norm": np.minimum(seconds / night, 1)}


def night_probabilities(channels: Mapping[str, Sequence[Measured]]) -> Array:
    """Epochs × stages. An epoch whose EOG or EMG is unusable is judged from its EEG alone."""
    seconds = np.arange(len(channels["eeg"])) * EPOCH_SECONDS
    columns = time_columns(seconds, max(seconds[-1], 1))
    for kind, epochs in channels.items():
        columns |= columns_of(epochs, kind)
    shares = forest(list(channels)).probabilities(columns)
    others = [epochs for kind, epochs in channels.items() if kind != "eeg"]
    if lacking := sorted({i for epochs in others for i, e in enumerate(epochs) if e.features is None}):
        shares[lacking] = forest().probabilities({name: values[lacking] for name, values in columns.items()})
    return shares


def verdict(shares: Array) -> dict[str, Any]:
    rounded = dict(zip(STAGES, shares.round(3).tolist(), strict=True))
    stage = STAGES[int(shares.argmax())]
    return {"stage": stage, "confidence": rounded[stage], "probabilities": rounded}


def no_verdict(reason: str | None) -> dict[str, Any]:
    return {"stage": None, "confidence": None, "reason": reason}
