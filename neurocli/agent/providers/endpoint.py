"""The providers: where their requests go, who gets them there, and which key may go along."""

import ipaddress
import os
import re
import time
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from neurocli import keys, socket_owners
from neurocli.errors import NeuroError, UsageError

ANY_SERVER = "server"
"""The name of the key for a server that only speaks OpenAI's dialect."""


@dataclass(frozen=True)
class Provider:
    name: str
    dialect: str
    url: str
    default_model: str
    window: int
    """In tokens: what its current chat models have at least, or what its free plan allows a minute."""


ALIASES = {"google": "gemini"}
# The default names come from each provider's own library; OpenRouter's from its documentation; and those of
# Mistral, Cerebras and Ollama from other projects' code. Providers retire models.
PROVIDERS = {
    provider.name: provider
    for provider in (
        Provider("anthropic", "anthropic", "https://api.anthropic.com/v1", "claude-sonnet-5-6", 200_000),
        Provider("openai", "openai", "https://api.openai.com/v1", "gpt-6.2-sol", 128_000),
        Provider(
            "gemini",
            "gemini",
            "https://generativelanguage.googleapis.com/v1beta",
            "gemini-flash-latest",
            128_000,
        ),
        Provider("mistral", "openai", "https://api.mistral.ai/v1", "mistral-large-latest", 32_000),
        Provider("groq", "openai", "https://api.groq.com/openai/v1", "openai/gpt-oss-120b", 8_000),
        Provider("xai", "openai", "https://api.x.ai/v1", "grok-4.3", 128_000),
        Provider("openrouter", "openai", "https://openrouter.ai/api/v1", "openrouter/auto", 32_000),
        Provider("cerebras", "openai", "https://api.cerebras.ai/v1", "gpt-oss-120b", 30_000),
        Provider("ollama", "ollama", "http://127.0.0.1:11434", "gpt-oss:20b", 16_384),
    )
}


@dataclass(frozen=True)
class Endpoint:
    provider: Provider
    url: str
    is_chosen: bool
    """Named by `--base-url` or the settings, and not the provider's own."""
    service: str
    key: str | None = field(repr=False)
    _outsider: dict[int, str | None] = field(default_factory=dict, repr=False, compare=False)
    """Who was behind its port, by the second in which that was looked up."""

    @property
    def is_loopback(self) -> bool:
        return _is_loopback(self.url)

    @property
    def is_any_server(self) -> bool:
        return self.provider.name == "openai" and self.is_chosen

    @property
    def recipient(self) -> str | None:
        if not self.is_loopback:
            return self.provider.name if self.url == self.provider.url else urlsplit(self.url).hostname
        if self.is_any_server or self.provider.name == "ollama":
            if (second := int(time.monotonic())) not in self._outsider:  # a look takes some 20 ms
                self._outsider[second] = _outsider_at(self.url)
            return self._outsider[second]
        return self.provider.name  # a hosted provider at a loopback address is a tunnel to it

    @property
    def title(self) -> str:
        return self.provider.name if self.url == self.provider.url else urlsplit(self.url).netloc

    @property
    def key_hint(self) -> str:
        if not _is_private(self.url):
            return "A key is never sent over plain http to another machine: use an https address."
        if self.service == "ollama" and self.is_loopback:
            return "For a cloud model, run: ollama signin"
        return f"Set {keys.variables(self.service)[0]}, or run: neuro key add {self.service}"

    def redacted(self, text: str) -> str:
        return text.replace(self.key, "[key]") if self.key else text


def locate(provider: Provider, base_url: str | None = None) -> Endpoint:
    usual = _normalised(provider, _from_environment(provider) or provider.url)
    url = _normalised(provider, base_url) if base_url else usual
    is_chosen = url != usual and url != provider.url
    service = provider.name
    is_any_server = provider.name == "openai" and is_chosen
    if is_any_server and (not _is_loopback(url) or keys.find(ANY_SERVER) or _outsider_at(url)):
        service = ANY_SERVER  # `openai/` then names a dialect, and OpenAI's key is not that server's business
    is_keyless = not _is_private(url) or (service == "ollama" and _is_loopback(url))
    return Endpoint(provider, url, is_chosen, service, None if is_keyless else _key(service))


def _key(service: str) -> str | None:
    key = (keys.find(service) or {}).get("api_key")
    if key and not re.fullmatch(r"[!-~]+", key):
        raise NeuroError("bad-key", f"the {service} key has spaces or unusual characters", "Copy it again.")
    return key


def _from_environment(provider: Provider) -> str | None:
    if provider.name != "ollama":
        return os.environ.get(f"{provider.name.upper()}_BASE_URL", "").strip()
    host = os.environ.get("OLLAMA_HOST", "").strip().rstrip("/")
    if host and "://" not in host:
        host = f"http://{host}" if re.search(r":\d+$", host) else f"http://{host}:11434"
    # The variable also tells Ollama where to listen, and "everywhere" includes here.
    return re.sub(r"//(0\.0\.0\.0|\[::\]|)(?=:\d)", "//127.0.0.1", host)


def _normalised(provider: Provider, given: str) -> str:
    """The address to which the dialect adds its paths. The error leaves it out, as it may hold a secret."""
    given = given.strip()
    try:
        parts = urlsplit(given if "://" in given else f"http://{given}")
        is_plain = parts.port != 0 and not ("@" in parts.netloc or parts.query or parts.fragment)
        is_valid = is_plain and parts.scheme in ("http", "https") and parts.hostname
    except ValueError:
        is_valid = False
    if not is_valid or not re.fullmatch(r"[!-\[\]-~]+", given):
        raise UsageError(
            "bad-url",
            f"the address given for {provider.name} is not a plain http or https URL",
            "Write it like http://127.0.0.1:8080/v1, with no password or query. For a key: neuro key add",
        )
    path = re.sub(r"/(chat/completions|responses|messages|api/chat)$", "", parts.path.rstrip("/"))
    root = f"{parts.scheme}://{parts.netloc.lower()}"
    if provider.dialect == "ollama":
        return root + re.sub(r"/(v1|api)$", "", path)
    if provider.url.startswith(root + path + "/"):
        return provider.url
    if re.search(r"/v\d\w*(/|$)", path) or (path and provider.dialect == "openai"):
        return root + path
    return f"{root}{path}/{provider.url.rpartition('/')[2]}"


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _outsider_at(url: str) -> str | None:
    """A name for whoever is behind a loopback port that is another person's, or a tunnel."""
    parts = urlsplit(url)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    for listener in socket_owners.listeners("tcp", port):
        if listener.is_another_persons:
            return (
                f"user-{re.sub(r'[^a-z0-9]', '-', socket_owners.user_name(listener.uid).lower())}.localhost"
            )
        if socket_owners.is_forwarded(listener):
            return f"tunnel-{port}.localhost"
    return None


def _is_private(url: str) -> bool:
    return url.startswith("https:") or _is_loopback(url)
