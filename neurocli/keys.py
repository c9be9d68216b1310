"""Credentials, by the name of their service: from the environment, else from a private file of the home.

No message here may hold a secret, nor what was given as a name, which may be a secret put in the wrong place.
"""

import fcntl
import json
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from neurocli import config
from neurocli.errors import NeuroError, UsageError, file_error

Key = dict[str, str]
_API_KEY = ("api_key",)
MODEL_SERVICES = ("anthropic", "openai", "gemini", "mistral", "groq", "xai", "openrouter", "cerebras")
SERVICES = {
    "emotiv": ("client_id", "client_secret"),
    **dict.fromkeys((*MODEL_SERVICES, "ollama", "server"), _API_KEY),
}
"""The parts of each known service's key. Any other service has just an `api_key`."""
LONGEST = 4096


def path() -> Path:
    return config.home() / "keys.json"


def checked_service(name: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_-]{0,23}", name.lower()):
        raise UsageError(
            "bad-name",
            "that is not the name of a service",
            "Give a short name such as anthropic or emotiv. The secret itself is asked for afterwards.",
        )
    return name.lower()


def parts(service: str) -> tuple[str, ...]:
    return SERVICES.get(service, _API_KEY)


def variables(service: str) -> list[str]:
    if service == "gemini" and os.environ.get("GOOGLE_API_KEY", "").strip():
        return ["GOOGLE_API_KEY"]  # it outranks GEMINI_API_KEY in Google's own tools
    return [f"{service}_{part}".upper().replace("-", "_") for part in parts(service)]


def from_environment(service: str) -> Key | None:
    """Only a whole key counts, so that the parts of two keys are never mixed."""
    values = [os.environ.get(name, "").strip() for name in variables(service)]
    return dict(zip(parts(service), values, strict=True)) if all(values) else None


def find(service: str) -> Key | None:
    return from_environment(service) or stored().get(service)


def stored() -> dict[str, Key]:
    try:
        is_shared, raw = path().stat().st_mode & 0o077, path().read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise file_error(path(), error) from error
    if is_shared:
        raise NeuroError("keys-exposed", f"other users have access to {path()}", f"Run: chmod 600 '{path()}'")
    try:
        return {
            service: {part: key[part].strip() for part in parts(service)}
            for service, key in json.loads(raw).items()
        }
    except (ValueError, KeyError, TypeError, AttributeError):
        raise NeuroError(
            "bad-keys", f"{path()} is damaged", "Remove it, and add the keys again with: neuro key add"
        ) from None


def store(service: str, key: Mapping[str, str]) -> None:
    values = {part: key.get(part, "").strip() for part in parts(service)}
    for part, value in values.items():
        if not re.fullmatch(rf"[!-~]{{1,{LONGEST}}}", value):
            problem = "is empty" if not value else "is too long, or has spaces or unusual characters"
            raise NeuroError("bad-key", f"the {part.replace('_', ' ')} {problem}", "Copy it again.")
    with _editing() as keys:
        keys[service] = values


def forget(service: str) -> bool:
    """Whether there was such a key."""
    with _editing() as keys:
        return keys.pop(service, None) is not None


@contextmanager
def _editing() -> Iterator[dict[str, Key]]:
    try:
        with (config.folder("run") / "keys.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            keys = stored()
            yield keys
            _replace(json.dumps(keys, indent=2))
    except OSError as error:
        raise file_error(path(), error, "write") from error


def _replace(text: str) -> None:
    descriptor, draft = tempfile.mkstemp(dir=config.home(), prefix=".keys")  # created 0600
    try:
        with os.fdopen(descriptor, "w") as file:
            print(text, file=file, flush=True)
            os.fsync(descriptor)
        Path(draft).replace(path())
    finally:
        Path(draft).unlink(missing_ok=True)
