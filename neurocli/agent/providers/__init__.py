"""Language models behind one interface, `messages.Model`. Only the dialect in use is imported."""

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from neurocli import config, keys
from neurocli.agent.messages import Model, Reply, Request
from neurocli.agent.providers.endpoint import ALIASES, PROVIDERS, Endpoint, Provider, locate
from neurocli.errors import NeuroError, UsageError, suggest

if TYPE_CHECKING:
    from neurocli.agent.providers.dialect import Dialect


def choose_model(
    flag: str | None = None, base_url: str | None = None, remembered: tuple[str, str | None] | None = None
) -> Model:
    """The flag's, else the conversation's, the settings', the first provider with a key, the first in Ollama."""
    settings = (config.setting("ask.model"), config.setting("ask.base_url"))
    earlier = [(model, url) for model, url in (remembered or (None, None), settings) if model]
    if flag:
        return _named(flag, base_url or next((url for model, url in earlier if _shares(flag, model)), None))
    if earlier and not base_url:
        return _named(*earlier[0])
    if base_url := base_url or settings[1]:
        # An address alone does not ask for a hosted provider's key to be sent there.
        served = (model for model, _ in earlier if model.partition("/")[0] in ("openai", "ollama"))
        return _named(next(served, "openai"), base_url)
    return _named(next(iter(_with_keys()), "ollama"), None)


def list_models() -> list[str]:
    """As `--model` takes them: the settings', those of each provider with a key, and Ollama's."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(len(PROVIDERS)) as pool:
        offered = [model for models in pool.map(_offered, [*_with_keys(), "ollama"]) for model in models]
    return list(dict.fromkeys(filter(None, [config.setting("ask.model"), *offered])))


@dataclass(frozen=True)
class _StandIn:
    id: str = "none"
    base_url: str | None = None
    recipient: str | None = None
    window: int = PROVIDERS["ollama"].window
    takes_tools: bool = True

    def check_key(self) -> None:
        pass

    def stream(self, request: Request, cancel: threading.Event) -> Iterator[str | Reply]:
        raise _no_model()


def stand_in() -> Model:
    """Gets the context that a model on this machine would, and cannot answer."""
    return _StandIn()


def _shares(flag: str, earlier: str) -> bool:
    """Whether the address that went with an earlier model also holds for this one."""
    provider = flag.partition("/")[0]
    return flag == earlier or "openai" != provider == earlier.partition("/")[0]


def _with_keys() -> list[str]:
    return [name for name in PROVIDERS if name != "ollama" and keys.find(name)]


def _named(model: str, base_url: str | None) -> Model:
    prefix, _, name = model.strip().partition("/")
    endpoint = locate(_provider(prefix), base_url)
    return _dialect(endpoint, name or _default_name(endpoint))


def _provider(prefix: str) -> Provider:
    if provider := PROVIDERS.get(ALIASES.get(prefix.lower(), prefix.lower())):
        return provider
    raise UsageError(
        "bad-model",
        f"{prefix!r} is not a provider",
        f"Write PROVIDER/NAME, such as ollama/gpt-oss:20b. {suggest(prefix, PROVIDERS, 'Providers')}",
    )


def _dialect(endpoint: Endpoint, name: str = "") -> "Dialect":
    module = import_module(f"{__package__}.{endpoint.provider.dialect}")
    model: Dialect = module.Chat(endpoint, name)
    return model


def _default_name(endpoint: Endpoint) -> str:
    default = endpoint.provider.default_model
    if endpoint.provider.name != "ollama" and not endpoint.is_any_server:
        return default
    try:
        names = _dialect(endpoint).names()
    except NeuroError:
        if endpoint.is_chosen:
            raise
        names = []
    if not names:
        raise _no_model(f"{endpoint.title} has no model" if endpoint.is_chosen else "")
    return default if default in names else names[0]


def _offered(provider: str) -> list[str]:
    """A hosted provider that does not answer is still listed with its default."""
    names = [] if provider == "ollama" else [PROVIDERS[provider].default_model]
    with contextlib.suppress(NeuroError):
        names += _dialect(locate(PROVIDERS[provider])).names()
    return [f"{provider}/{name}" for name in names]


def _no_model(message: str = "") -> NeuroError:
    return NeuroError(
        "no-model",
        message or "there is no language model: no provider has a key, and Ollama is not running with one",
        "For one on this machine, install Ollama and run: ollama pull gpt-oss:20b. "
        "For a hosted one: neuro key add anthropic (or openai, gemini, …). See: neuro help models",
    )
