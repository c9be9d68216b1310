"""The JSON Schema of the records."""

import json
from pathlib import Path
from typing import Any

from neurocli.api.packaged import packaged_folder
from neurocli.errors import UsageError, suggest


def path() -> Path:
    return packaged_folder("schema") / "records.schema.json"


def names() -> list[str]:
    return list(schema()["$defs"])


def schema(kind: str | None = None) -> dict[str, Any]:
    """That of any record, or of one type. Each stands by itself."""
    whole: dict[str, Any] = json.loads(path().read_bytes())
    if kind is None:
        return whole
    if kind not in whole["$defs"]:
        raise UsageError("usage", f"no record has the type {kind!r}", suggest(kind, whole["$defs"], "Types"))
    return {"$schema": whole["$schema"], **whole["$defs"][kind]}
