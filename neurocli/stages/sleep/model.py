"""YASA's trained trees, read from the installed package and evaluated without importing it.

Its classifier is a compressed pickle that holds LightGBM's model as text. Only that text is read.
Importing YASA would cost a session more time and memory than all its other work.
"""

import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from neurocli.dsp.sleep_features import EPOCH_SECONDS, FEATURES, in_context
from neurocli.errors import NeuroError, missing_extra
from neurocli.records.samples import Array
from neurocli.stages.sleep.cutter import Measured

STAGES = ("W", "N1", "N2", "N3", "REM")
_CLASSES = ("N1", "N2", "N3", "REM", "W")
_VERSION = "0.5.0"  # of the classifiers, which outlast YASA's releases; another may want other features
_LINE = re.compile(rb"\n(feature_names|split_feature|threshold|left_child|right_child|leaf_value)=([^\n]*)")
_STEP_BYTES = 1 << 15
_BATCH_EPOCHS = 64
_UNKNOWN = np.full(len(FEATURES), np.nan)


class Forest:
    def __init__(self, path: Path) -> None:
        self._steps = self._load(path)

    def load_a_little(self) -> None:
        """About a millisecond of the reading, for a caller that must never stand still for all of it."""
        next(self._steps, None)

    def _load(self, path: Path) -> Iterator[None]:
        parts: dict[bytes, list[Array]] = {}
        try:
            for text in _whole_lines(path):
                for key, values in _LINE.findall(text):
                    if key == b"feature_names":
                        self._columns: list[str] = values.decode().split()
                    else:
                        parts.setdefault(key, []).append(np.fromstring(values, sep=" "))
                yield
            yield from self._join(parts)
        except (OSError, zlib.error, KeyError, ValueError):
            self._columns = []

    def _join(self, parts: dict[bytes, list[Array]]) -> Iterator[None]:
        """Numbers the nodes and leaves of all trees together. A leaf is the complement of its index."""
        sizes = np.array([len(tree) for tree in parts[b"threshold"]])
        self._roots = np.cumsum(sizes) - sizes
        first_node = np.repeat(self._roots, sizes)
        first_leaf = first_node + np.repeat(np.arange(len(sizes)), sizes)
        children = np.array([np.concatenate(parts[key]) for key in (b"left_child", b"right_child")], int)
        self._children = np.where(children < 0, children - first_leaf, children + first_node)
        yield
        self._feature = np.concatenate(parts[b"split_feature"]).astype(int)
        self._threshold = np.concatenate(parts[b"threshold"])
        self._leaves = np.concatenate(parts[b"leaf_value"])

    def probabilities(self, columns: Mapping[str, Array]) -> Array:
        """Epochs × `STAGES`."""
        for _ in self._steps:
            pass
        if not self._columns:
            raise NeuroError("bad-model", "YASA's classifier cannot be read", "Install yasa again.")
        # YASA hands over single precision, and LightGBM takes an unknown value for 0.
        table = np.nan_to_num(np.stack([columns[name] for name in self._columns], 1).astype(np.float32))
        batches = range(0, len(table), _BATCH_EPOCHS)
        scores = np.concatenate([self._scores(table[first : first + _BATCH_EPOCHS]) for first in batches])
        odds = np.exp(scores - scores.max(1, keepdims=True))[:, [_CLASSES.index(name) for name in STAGES]]
        shares: Array = odds / odds.sum(1, keepdims=True)
        return shares

    def _scores(self, table: Array) -> Array:
        places = np.tile(self._roots, len(table))
        walking = np.arange(len(places))
        while len(walking):
            nodes = places[walking]
            goes_right = table[walking // len(self._roots), self._feature[nodes]] > self._threshold[nodes]
            places[walking] = self._children[goes_right.astype(int), nodes]
            walking = walking[places[walking] >= 0]
        scores: Array = self._leaves[~places].reshape(len(table), -1, len(_CLASSES)).sum(1)
        return scores


def _whole_lines(path: Path) -> Iterator[bytes]:
    inflater, rest = zlib.decompressobj(), b""
    with path.open("rb") as file:
        while block := file.read(_STEP_BYTES):
            text, newline, last = (rest + inflater.decompress(block)).rpartition(b"\n")
            rest = newline + last
            yield text
    if not inflater.eof:
        raise ValueError("cut short")


def forest(kinds: Sequence[str] = ("eeg",)) -> Forest:
    """The classifier for `eeg`, and `eog` and `emg` if they follow. Nothing is read until it is used."""
    package = find_spec("yasa")
    if package and package.origin:
        path = Path(package.origin).with_name("classifiers") / f"clf_{'+'.join(kinds)}_lgb_{_VERSION}.joblib"
        if path.is_file():
            return _forest_at(path)
    raise missing_extra("sleep", "sleep staging")


_forest_at = cache(Forest)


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
