"""Labels, gestures, pulses and gaps, into the store and out again."""

import sqlite3
import unicodedata
from typing import Any

import orjson

from neurocli.history.entry import Entry
from neurocli.history.store import Store
from neurocli.records.types import Record, is_marker, is_number, make_label

_NAMED_BY = {"gesture": "gesture", "stim": "target", "gap": "stream"}
_DETAILS = {
    "gesture": ("action",),
    "stim": ("ok", "sham", "reason", "why", "params", "latency_ms"),
    "gap": ("duration", "reason"),
}
KEPT_TYPES = ("label", *_NAMED_BY)


def folded(text: str) -> str:
    """Labels that differ only in case or spacing are the same label."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def add_event(db: Store, session: int, record: Record) -> None:
    kind, t = record["type"], record.get("t")
    if kind not in KEPT_TYPES or not is_number(t) or is_marker(record):
        return
    if kind == "label":
        text, lasting, context = str(record.get("text", "")), record.get("duration"), record.get("context")
        lasting = lasting if is_number(lasting) and lasting > 0 else None
        if isinstance(context, dict) and isinstance(context.get("ends"), str):
            _cut_short(db, session, context["ends"], t)
        db.execute(
            "INSERT INTO labels (session, t, duration, text, folded, author, context) VALUES (?, ?, ?, ?, ?, ?, ?)",
            (session, t, lasting, text, folded(text), str(record.get("by", "user")), _json(context)),
        )
        return
    detail = {key: record[key] for key in _DETAILS[kind] if record.get(key) is not None}
    db.execute(
        "INSERT INTO events VALUES (?, ?, ?, ?, ?)",
        (session, t, kind, str(record.get(_NAMED_BY[kind])), _json(detail or None)),
    )


def _cut_short(db: Store, session: int, text: str, t: float) -> None:
    """A block is labelled as it begins, with its planned length, so only a later label can say that it ended."""
    db.execute(
        "UPDATE labels SET duration = max(?3 - t, 0.001)"  # without a length it would stand for a moment
        " WHERE session = ?1 AND folded = ?2 AND t <= ?3 AND ?3 < t + duration - 0.001",
        (session, folded(text), t),
    )


def _json(value: Any) -> str | None:
    return None if value is None else orjson.dumps(value).decode()


def label_record(row: sqlite3.Row, entry: Entry) -> dict[str, Any]:
    """A row of `labels` as a `label` record, with its `id`, and its `time` as Unix time."""
    context = None if row["context"] is None else orjson.loads(row["context"])
    label = make_label(row["t"], row["text"], row["author"], row["duration"], context)
    return {**label, "id": row["id"], "sid": entry.sid, "time": entry.unix_time(row["t"])}


def event_record(row: sqlite3.Row, entry: Entry) -> dict[str, Any]:
    stamp = {"type": row["type"], "sid": entry.sid, "t": row["t"], "time": entry.unix_time(row["t"])}
    return {**stamp, _NAMED_BY[row["type"]]: row["name"], **orjson.loads(row["detail"] or "{}")}
