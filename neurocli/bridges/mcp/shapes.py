"""Output schemas. Each names the main fields of a record; docs/records.md has the rest."""

from collections.abc import Iterable
from typing import Any, get_args

from pydantic import BaseModel, ConfigDict, create_model

from neurocli.records.types import Record

Object = dict[str, Any]
Numbers = list[float | None]
_OPEN = ConfigDict(extra="allow", defer_build=True)


def part(title: str, /, **fields: Any) -> Any:
    """A field that may be null may be absent too."""
    declared: dict[str, Any] = {
        name: (kind, None if type(None) in get_args(kind) else ...) for name, kind in fields.items()
    }
    return create_model(title, __config__=_OPEN, **declared)


def reply(title: str, /, **fields: Any) -> type[BaseModel]:
    """`cut` says what was left out to keep it short."""
    model: type[BaseModel] = part(title, **fields, cut=list[str] | None)
    return model


def many(title: str, /, **fields: Any) -> type[BaseModel]:
    return reply(f"{title}List", items=list[part(title, **fields)], total=int)  # type: ignore[misc]


def listing(records: Iterable[Record], limit: int | None = None) -> Record:
    found = list(records)
    is_cut = limit is not None and len(found) > limit
    cut = {"cut": [f"items: the first {limit} of {len(found)}"]} if is_cut else {}
    return {"items": found[:limit], "total": len(found), **cut}
