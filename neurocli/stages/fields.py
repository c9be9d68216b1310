"""Finds a condition's fields in records, and catches the ones that will never be there."""

from collections.abc import Iterable
from typing import Any

from neurocli.errors import UsageError, nearest, suggest
from neurocli.records.types import EVENT_TYPES, SAMPLE_TYPES, Record
from neurocli.stages.expression import Field

ABSENT: Any = object()
STAMP_FIELDS = ("type", "session", "sid", "t", "n", "rx", "seq", "via")
# These come with occasional records, so their absence so far proves nothing.
_EVENT_FIELDS = (
    *("text", "by", "duration", "context", "gesture", "onset", "action", "state", "stream", "reason"),
    *("target", "ok", "params", "sent", "latency_ms", "stage", "confidence", "name", "category"),
)
_PATIENCE_SECONDS = 3.0


def find(record: Record, field: Field) -> Any:
    """`O1.alpha` is short for `channels.O1.alpha`; a channel's name may be in any case."""
    value: Any = record
    if field[0] not in record and len(field) > 1 and isinstance(channels := record.get("channels"), dict):
        name = field[0] if field[0] in channels else _channel_named(field[0], channels)
        value, field = channels, (name, *field[1:])
    for part in field:
        if not isinstance(value, dict) or part not in value:
            return ABSENT
        value = value[part]
    return value


def _channel_named(name: str, channels: Iterable[str]) -> str:
    return next((channel for channel in channels if channel.casefold() == name.casefold()), name)


class FieldCheck:
    """Raises once it is plain that a field is misspelt, or that nothing upstream makes it."""

    def __init__(self, fields: Iterable[Field], promised: Iterable[str] = ()) -> None:
        known = {*STAMP_FIELDS, *_EVENT_FIELDS, *promised}
        self._unseen = [field for field in fields if field[0] not in known]
        self._names: dict[str, None] = {}
        self._channels: dict[str, None] = {}
        self._channel_names: dict[str, None] = {}
        self._first_t: float | None = None
        self._metrics_announced = False

    def start(self, header: Record) -> None:
        self._metrics_announced = "metrics" in header and "when" not in header

    def see(self, record: Record) -> None:
        if not self._unseen:
            return
        self._unseen = [field for field in self._unseen if find(record, field) is ABSENT]
        kind = record["type"]
        if not self._unseen or (kind in SAMPLE_TYPES and self._metrics_announced):
            return
        if kind not in SAMPLE_TYPES:
            self._learn(record)
        if kind == "metrics" and self._guess(self._unseen[0]):
            raise self._error()
        steady = kind == "metrics" or not (kind in EVENT_TYPES or self._metrics_announced)
        if steady and isinstance(t := record.get("t"), int | float):
            self._first_t = t if self._first_t is None else self._first_t
            if t - self._first_t > _PATIENCE_SECONDS:
                raise self._error()

    def finish(self) -> None:
        if self._unseen and (self._names or not self._metrics_announced):
            raise self._error()

    def _learn(self, record: Record) -> None:
        if record["type"] not in EVENT_TYPES:
            self._names |= {key: None for key in record if key not in STAMP_FIELDS}
        if isinstance(channels := record.get("channels"), dict):
            self._channels |= dict.fromkeys(channels)
            for values in channels.values():
                self._channel_names |= dict.fromkeys(values if isinstance(values, dict) else ())

    def _misspelt_part(self, field: Field) -> tuple[str, list[str], str]:
        if field[0] == "channels" and len(field) > 2:
            field = field[1:]
        if len(field) == 1 or not self._channels:
            return field[0], list(self._names), "Fields"
        if _channel_named(field[0], self._channels) in self._channels:
            return field[1], list(self._channel_names), "Fields of a channel"
        return field[0], list(self._channels), "Channels"

    def _guess(self, field: Field) -> str | None:
        word, choices, _ = self._misspelt_part(field)
        return nearest(word, choices)

    def _error(self) -> UsageError:
        field = self._unseen[0]
        word, choices, noun = self._misspelt_part(field)
        if guess := nearest(word, _EVENT_FIELDS) if not self._guess(field) else None:
            hint = f"Did you mean {guess!r}?"
        elif choices:
            hint = suggest(word, choices, noun) + " (If it only comes later, add --field NAME.)"
        else:
            hint = "The input has no metrics. Put neuro metrics first, and give any earlier when --pass."
        if len(field) == 1 and not self._guess(field):
            hint += f' Text goes in quotes: "{field[0]}".'
        return UsageError("unknown-field", f"no record has a field {'.'.join(field)!r}", hint)
