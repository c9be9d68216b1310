"""The sentence model: where it lies, fetching it once, and turning a phrase into a vector."""

import contextlib
import logging
import os
import time
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurocli import config
from neurocli.errors import NeuroError, missing_extra
from neurocli.records.notices import tell

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_TOKENIZER = "tokenizer.json"
_WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_MAX_TOKENS = 128
_RETRY_SECONDS = 3600.0
_HOW = (
    "Online, `neuro search --mode meaning TEXT` downloads it (23 MB). "
    "Or name a copy's folder as `model` under [search] in config.toml."
)

Vector = NDArray[np.float32]


class Encoder:
    def __init__(self, folder: Path, weights: Path) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        self.name = f"{weights.name}:{weights.stat().st_size}:{(folder / _TOKENIZER).stat().st_size}"
        tokenizer: Any = Tokenizer.from_file(str(folder / _TOKENIZER))
        self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        # Optimising the graph takes longer than the few phrases of one search could save.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self._session = onnxruntime.InferenceSession(str(weights), options, ["CPUExecutionProvider"])
        self._inputs = [given.name for given in self._session.get_inputs()]
        self._blank = self._pooled("")

    def encode(self, phrase: str) -> Vector:
        """Of length one, and without what it shares with no text at all, which makes any short phrases look alike."""
        vector = self._pooled(phrase)
        return _unit(vector - (vector @ self._blank) * self._blank)

    def _pooled(self, phrase: str) -> Vector:
        """One phrase at a time: a quantised model's result depends on the rest of a batch."""
        encoding = self._tokenizer.encode(phrase[: 10 * _MAX_TOKENS])
        ids = np.array([encoding.ids[: min(sum(encoding.attention_mask), _MAX_TOKENS)]], np.int64)
        fed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        return _unit(self._session.run(None, {name: fed[name] for name in self._inputs})[0][0].mean(0))


def _unit(vector: Vector) -> Vector:
    return np.asarray(vector / max(float(np.linalg.norm(vector)), 1e-6), np.float32)


def encoder(deadline: float | None = None, insist: bool = False) -> Encoder:
    """With a deadline, nothing is downloaded, and a slow load goes on behind the scenes for the next call."""
    if not all(map(find_spec, ("onnxruntime", "tokenizers"))):
        raise missing_extra("search", "search by meaning")
    folder = _configured() or _cached()
    if not folder and deadline is not None:
        raise NeuroError("no-model", "the sentence model has not been downloaded", _HOW)
    folder = folder or _download(insist)
    try:
        return _loading(folder).result(None if deadline is None else max(deadline - time.monotonic(), 0))
    except TimeoutError:
        raise NeuroError("model-loading", "the sentence model is still loading", "Try again.") from None
    except Exception as error:  # the libraries' own errors share no base class
        _loading.cache_clear()
        raise NeuroError(
            "bad-model",
            f"cannot load the sentence model in {folder}: {str(error)[:200]}",
            f"Replace that folder with a fresh copy of {REPOSITORY}.",
        ) from error


@lru_cache(maxsize=1)
def _loading(folder: Path) -> Future[Encoder]:
    pool = ThreadPoolExecutor(1)
    future = pool.submit(Encoder, folder, _weights_in(folder) or folder / _WEIGHTS[0])
    pool.shutdown(wait=False)
    return future


def _weights_in(folder: Path) -> Path | None:
    found = (folder / name for name in _WEIGHTS if (folder / name).is_file())
    return next(found, None) if (folder / _TOKENIZER).is_file() else None


def _configured() -> Path | None:
    if not (named := config.setting("search.model")):
        return None
    folder = config.home() / str(os.path.expanduser(named))  # noqa: PTH111 (never raises)
    if not _weights_in(folder):
        raise NeuroError(
            "no-model",
            f"{folder} holds no sentence model",
            f"It needs {_TOKENIZER} and {_WEIGHTS[0]} (or model.onnx). See [search] in {config.settings_path()}.",
        )
    return folder


def _cached() -> Path | None:
    """Looks where huggingface_hub would, since importing that takes as long as a search."""
    own = os.environ.get("HF_HOME") or f"{os.environ.get('XDG_CACHE_HOME') or '~/.cache'}/huggingface"
    hub = os.environ.get("HF_HUB_CACHE") or os.environ.get("HUGGINGFACE_HUB_CACHE") or f"{own}/hub"
    model = Path(os.path.expandvars(hub)).expanduser() / f"models--{REPOSITORY.replace('/', '--')}"
    return next(filter(_weights_in, sorted(model.glob("snapshots/*"))), None)


def _download(insist: bool) -> Path:
    """A failure is remembered for a while, so that searching offline does not wait for the network each time."""
    failed = config.folder("run") / "model-download-failed"
    if not insist and failed.exists() and time.time() - failed.stat().st_mtime < _RETRY_SECONDS:
        raise NeuroError("no-model", "the sentence model could not be downloaded", _HOW)
    try:
        from huggingface_hub import hf_hub_download
    except ImportError as error:
        raise missing_extra("search", "search by meaning") from error
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    tell(f"neuro: downloading the sentence model {REPOSITORY} (23 MB), once. Your labels stay here.")
    try:
        hf_hub_download(REPOSITORY, _WEIGHTS[0])
        return Path(str(hf_hub_download(REPOSITORY, _TOKENIZER))).parent
    except Exception as error:  # which ones depends on the HTTP library of that release
        with contextlib.suppress(OSError):
            failed.touch()
        cause = f"the sentence model could not be downloaded ({type(error).__name__})"
        raise NeuroError("no-model", cause, _HOW) from error
