"""What a prompt is about when none of its words tell, by a multilingual sentence model that is already here."""

import hashlib
import io
import math
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neurocli import config
from neurocli.errors import NeuroError, missing_extra
from neurocli.records.files import replace_file

if TYPE_CHECKING:
    from numpy.typing import NDArray

REPOSITORY = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_FILES = ("tokenizer.json", "model.safetensors")
_LIBRARIES = ("huggingface_hub", "safetensors", "tokenizers")
_LAYERS = _HEADS = 12
_MOST_TOKENS = 64
_LEAST_SIMILARITY = 0.45
_EXAMPLES = {
    "sleep": (
        "How well did I sleep?",
        "I kept waking up in bed",
        "Was my rest deep or light?",
        "How was last night?",
    ),
    "trend": (
        "Am I getting better at meditating over time?",
        "Is all this effort paying off for me?",
        "Have I become calmer lately?",
        "Has my meditation improved?",
    ),
    "session": (
        "How was my latest meditation?",
        "How am I doing?",
        "My mind keeps wandering",
        "I feel scattered and restless",
    ),
    "score": ("How is this score calculated?", "Is this brain measurement scientifically reliable?"),
    "protocols": ("Guide me through a relaxing exercise", "I need something to calm my nerves"),
    "labels": ("What did I write in my diary?",),
    "": (
        "Fix the bug in my program",
        "How do I make this software faster?",
        "Move the keyboard focus to the input field",
        "Make the program sleep for a second",
        "The login session expires too early",
        "How do I install and configure it on my computer?",
        "Explain this fact of history, geography or science",
        "Write a letter or a poem for me",
        "Write a note or a message to someone",
        "What should I cook, buy or watch?",
        "Hello, thank you",
    ),
}


def download() -> Path:
    """Fetches the model, which nothing else does. Returns its folder."""
    if not all(map(find_spec, _LIBRARIES)):
        raise missing_extra("search", "reading prompts by meaning")
    from huggingface_hub import hf_hub_download

    try:
        paths = [Path(str(hf_hub_download(REPOSITORY, name))) for name in _FILES]
    except Exception as error:  # which ones depends on the HTTP library of that release
        cause = f"{REPOSITORY} could not be downloaded ({type(error).__name__})"
        raise NeuroError("no-model", cause, "Try again when online.") from error
    _examples(paths[0].parent)
    return paths[0].parent


def folder() -> Path | None:
    """Where the model is, if it and the `search` extra are there."""
    whole = (one for one in config.model_snapshots(REPOSITORY) if all((one / f).is_file() for f in _FILES))
    found = next(whole, None)
    return found if found and all(map(find_spec, _LIBRARIES)) else None


def domain_of(prompt: str, model: Path) -> str:
    """That of the nearest example, or nothing."""
    names = [name for name, examples in _EXAMPLES.items() for _ in examples]
    cosines = _examples(model) @ _embedded(prompt, model)
    return names[cosines.argmax()] if cosines.max() >= _LEAST_SIMILARITY else ""


def _examples(model: Path) -> "NDArray[Any]":
    import numpy as np

    digest = hashlib.sha256(repr((model.name, _EXAMPLES)).encode()).hexdigest()[:16]
    if not (kept := config.folder("run") / f"examples-{digest}.npy").exists():
        vectors = [_embedded(one, model) for examples in _EXAMPLES.values() for one in examples]
        np.save(written := io.BytesIO(), vectors)
        replace_file(kept, written.getvalue())
    return np.asarray(np.load(kept))


@cache
def _loaded(model: Path) -> tuple[Any, Any, dict[str, "NDArray[Any]"]]:
    """The table of tokens is four fifths of the model, and stays on the disk."""
    from safetensors import safe_open
    from tokenizers import Tokenizer

    tokenizer: Any = Tokenizer.from_file(str(model / _FILES[0]))
    file: Any = safe_open(model / _FILES[1], "np")  # type: ignore[no-untyped-call, unused-ignore]
    table = "embeddings.word_embeddings.weight"
    weights = {name: file.get_tensor(name) for name in file.keys() if name != table}  # noqa: SIM118
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer, file.get_slice(table), weights


def _embedded(text: str, model: Path) -> "NDArray[Any]":
    """BERT's encoder (Devlin 2019) with mean pooling, of length one.

    For one sentence NumPy is enough, and the libraries that run this model need PyTorch.
    """
    import numpy as np

    tokenizer, table, weights = _loaded(model)

    def dense(x: Any, name: str) -> Any:
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def normed(x: Any, name: str) -> Any:
        scaled = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-12)
        return scaled * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    encoding = tokenizer.encode(text[: 10 * _MOST_TOKENS].encode(errors="replace").decode())
    ids = list(encoding.ids)[: min(sum(encoding.attention_mask), _MOST_TOKENS)]
    x = np.concatenate([table[int(i) : int(i) + 1] for i in ids])
    x = x + weights["embeddings.position_embeddings.weight"][: len(ids)]
    x = normed(x + weights["embeddings.token_type_embeddings.weight"][0], "embeddings")
    for layer in (f"encoder.layer.{n}" for n in range(_LAYERS)):
        query, key, value = (
            dense(x, f"{layer}.attention.self.{part}").reshape(len(ids), _HEADS, -1).swapaxes(0, 1)
            for part in ("query", "key", "value")
        )
        scores = query @ key.swapaxes(1, 2) / math.sqrt(key.shape[2])
        shares = np.exp(scores - scores.max(2, keepdims=True))
        attended = (shares / shares.sum(2, keepdims=True) @ value).swapaxes(0, 1).reshape(x.shape)
        x = normed(x + dense(attended, f"{layer}.attention.output.dense"), f"{layer}.attention.output")
        wide = dense(x, f"{layer}.intermediate.dense")
        wide *= 0.5 * (1 + np.tanh(math.sqrt(2 / math.pi) * (wide + 0.044715 * wide * wide * wide)))
        x = normed(x + dense(wide, f"{layer}.output.dense"), f"{layer}.output")
    return np.asarray(x.mean(0) / np.linalg.norm(x.mean(0)))
