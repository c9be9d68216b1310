"""Records in few tokens."""

import time
from collections.abc import Iterable, Mapping, Sequence

from neurocli.records.types import Record, is_dated, is_number

MOST_ITEMS = 20
_MOST_CHARACTERS = 300
_TIMES = ("t", "time", "start", "end", "started")


def line(record: Record, only: Iterable[str] | None = None) -> str:
    """`key=value` pairs, without those that are empty."""
    keys = [key for key in (record if only is None else only) if key != "type"]
    return " ".join(
        f"{key}={_value(key, record[key])}" for key in keys if record.get(key) not in (None, "", [], {}, ())
    )


def listing(rows: Sequence[str], if_none: str, most: int = MOST_ITEMS) -> str:
    more = [f"(and {len(rows) - most} more)"] if len(rows) > most else []
    return "\n".join([*rows[:most], *more]) or if_none


def _value(key: str, value: object) -> str:
    if is_number(value):
        if key in _TIMES and is_dated(value):
            return time.strftime("%Y-%m-%dT%H:%M", time.localtime(value))
        return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
    if isinstance(value, Mapping):
        return f"({line(value)})"
    if isinstance(value, list | tuple):
        return "[" + listing([_value("", item) for item in value], "").replace("\n", ", ") + "]"
    text = " ".join(str(value).split())
    text = text if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + "…"
    return f'"{text}"' if " " in text else text
