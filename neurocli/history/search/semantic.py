"""Which labels mean something like a query. The model is fetched once, and each phrase is embedded once."""

import contextlib
import logging
import os
import sqlite3
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from neurocli import config
from neurocli.errors import NeuroError, missing_extra
from neurocli.history.labels import IN_SCOPE
from neurocli.history.search.keywords import Scope, Wording
from neurocli.history.store import Store, transaction
from neurocli.records.blocks import folded_texts
from neurocli.records.notices import Progress, tell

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
LEAST_SIMILARITY = 0.28
_SURELY_RELEVANT = 0.4
_SHARE_OF_BEST = 0.7
_BATCH = 200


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
    return next(filter(_weights_in, config.model_snapshots(REPOSITORY)), None)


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


def has_meaning(phrase: str) -> bool:
    return any(map(str.isalpha, phrase))


def similarities(
    db: Store,
    scope: Scope,
    query: str,
    fields: tuple[str, ...],
    encoder: Encoder,
    deadline: float | None = None,
    progress: Progress | None = None,
) -> dict[Wording, float]:
    """Cosines, for the wordings that are near enough. What is not embedded by the deadline is passed over."""
    context_phrase = cache(_context_phrase)

    def phrase(field: str, text: str, context: str | None) -> str:
        return text if field == "text" else context_phrase(context)

    stored = "SELECT field, folded, context, vector FROM meanings JOIN labels ON id = label WHERE model = ?"
    vectors = {phrase(f, text, context): v for f, text, context, v in db.execute(stored, (encoder.name,))}
    wordings = f"SELECT max(id), folded, context FROM labels WHERE {IN_SCOPE} GROUP BY 2, 3 ORDER BY 1 DESC"
    uses = [
        (phrase(field, text, context), label, field, (text, context))
        for label, text, context in db.execute(wordings, scope)
        for field in fields
    ]
    new = {
        said: (label, field) for said, label, field, _ in uses if said not in vectors and has_meaning(said)
    }
    vectors.update(_embedded(db, new, encoder, deadline, progress))
    near = _near(vectors, encoder, query)
    found: dict[Wording, float] = {}
    for said, _, _, wording in uses:
        if said in near:
            found[wording] = max(near[said], found.get(wording, 0))
    enough = min(_SHARE_OF_BEST * max(found.values(), default=0), _SURELY_RELEVANT)
    return {wording: similarity for wording, similarity in found.items() if similarity >= enough}


def _near(vectors: dict[str, bytes], encoder: Encoder, query: str) -> dict[str, float]:
    wanted = encoder.encode(query)
    table = np.frombuffer(b"".join(vectors.values()), np.int8).reshape(-1, len(wanted))
    lengths = np.sqrt(np.einsum("ij,ij->i", table, table, dtype=np.float32))
    cosines = np.einsum("ij,j->i", table, wanted) / np.maximum(lengths, 1)
    return {
        said: min(c, 1.0) for said, c in zip(vectors, cosines.tolist(), strict=True) if c >= LEAST_SIMILARITY
    }


def _context_phrase(context: str | None) -> str:
    """Its strings alone: keys and numbers say little about what happened."""
    return folded_texts(orjson.loads(context)) if context else ""


def _embedded(
    db: Store,
    new: dict[str, tuple[int, str]],
    encoder: Encoder,
    deadline: float | None,
    progress: Progress | None,
) -> Iterator[tuple[str, bytes]]:
    """Newest first, and saved in batches, so that an interruption loses little."""
    batch: list[tuple[str, str, bytes, int]] = []
    for done, (said, (label, field)) in enumerate(new.items()):
        if deadline is not None and time.monotonic() > deadline:
            break
        vector = encoder.encode(said)
        packed = np.rint(vector * (127 / max(np.abs(vector).max(), 1e-6))).astype(np.int8).tobytes()
        yield said, packed
        batch.append((field, encoder.name, packed, label))
        if len(batch) == _BATCH:
            _save(db, batch)
            batch = []
            if progress:
                progress(done, len(new), "indexing labels")
    if batch:
        _save(db, batch)


def _save(db: Store, batch: list[tuple[str, str, bytes, int]]) -> None:
    save_unless_busy(db, "REPLACE INTO meanings SELECT id, ?, ?, ? FROM labels WHERE id = ?", batch)


def save_unless_busy(db: Store, statement: str, rows: list[Any]) -> None:
    """An index can be worked out again, so a search does not wait long for another writer."""
    usual = db.execute("PRAGMA busy_timeout").fetchone()[0]
    db.execute("PRAGMA busy_timeout = 50")
    try:
        with transaction(db):
            db.executemany(statement, rows)
    except sqlite3.OperationalError as error:
        if not error.sqlite_errorname.startswith("SQLITE_BUSY"):
            raise
    finally:
        db.execute(f"PRAGMA busy_timeout = {usual}")
