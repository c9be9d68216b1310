"""Keeps a reply small enough for a model's context, and says what that cost."""

from typing import Any

import orjson

from neurocli.records.codec import encode
from neurocli.records.types import Record

MOST_BYTES = 40_000
_MOST_CHARACTERS = 2000
_MOST_NOTES = 8


def bounded(record: Record) -> dict[str, Any]:
    notes: dict[str, str] = {}
    reply: dict[str, Any] = _tidied(orjson.loads(encode(record)), "", notes)
    lengths: dict[str, int] = {}
    while (size := _size(reply)) > MOST_BYTES:
        path, crowded = _most_crowded(reply)
        lengths.setdefault(path, len(crowded))
        keep = max(1, min(len(crowded) - 1, int(0.9 * len(crowded) * MOST_BYTES / size)))
        if isinstance(crowded, list):
            del crowded[keep:]
        else:
            for key in list(crowded)[keep:]:
                del crowded[key]
        notes[path] = f"{path}: the first {keep} of {lengths[path]}"
    if notes:
        told = [note[:200] for note in notes.values()]
        more = [f"and {len(told) - _MOST_NOTES} more"] if len(told) > _MOST_NOTES else []
        reply["cut"] = [*reply.get("cut", ()), *told[:_MOST_NOTES], *more]
    return reply


def _size(value: object) -> int:
    return len(orjson.dumps(value))


def _tidied(value: Any, path: str, notes: dict[str, str]) -> Any:
    if isinstance(value, float):
        return round(value, 4) if abs(value) >= 1 else float(f"{value:.4g}")
    if isinstance(value, str) and len(value) > _MOST_CHARACTERS:
        notes[path] = f"{path}: the first {_MOST_CHARACTERS} characters"
        return value[:_MOST_CHARACTERS] + "…"
    if isinstance(value, list):
        return [_tidied(item, path, notes) for item in value]
    if isinstance(value, dict):
        return {key[:200]: _tidied(item, f"{path}.{key}".lstrip("."), notes) for key, item in value.items()}
    return value


def _most_crowded(reply: dict[str, Any]) -> tuple[str, Any]:
    """The list or table whose size comes from its many members, not from one large one."""
    path = ""
    here: Any = reply
    while True:
        members: Any = here.items() if isinstance(here, dict) else enumerate(here)
        key, largest = max(members, key=lambda member: _size(member[1]))
        is_dominant = here is reply or len(here) == 1 or 2 * _size(largest) > _size(here)
        if not (is_dominant and isinstance(largest, list | dict)):
            return path or "the reply", here
        path, here = f"{path}.{key}".lstrip("."), largest
