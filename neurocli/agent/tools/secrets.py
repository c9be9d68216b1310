"""Keeps keys out of a command's environment, and out of what a model is shown."""

import contextlib
import os
import re

from neurocli import keys
from neurocli.errors import NeuroError

_SECRET_NAME = re.compile(
    r"(^|_)(API_?KEY|KEY|TOKEN|PAT|CLIENT_ID)S?($|_)|SECRET|PASSW|CREDENTIAL", re.IGNORECASE
)
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY.*?(-----END [A-Z ]{1,40}-----|\Z)", re.DOTALL)
_SHORTEST = 8  # a shorter value is a switch, and hiding it would garble ordinary text
HIDDEN = "[a key, hidden]"


def environment_without_keys() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not _SECRET_NAME.search(name)}


def without_keys(text: str) -> str:
    known = [value.strip() for name, value in os.environ.items() if _SECRET_NAME.search(name)]
    with contextlib.suppress(NeuroError):
        known += [value for key in keys.stored().values() for value in key.values()]
    for secret in sorted(known, key=len, reverse=True):
        if len(secret) >= _SHORTEST:
            text = text.replace(secret, HIDDEN)
    return _PRIVATE_KEY.sub(HIDDEN, text)
