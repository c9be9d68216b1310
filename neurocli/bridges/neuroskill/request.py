"""One message from a client, and its fields checked as they are read."""

from dataclasses import dataclass
from typing import Any

import orjson

from neurocli.errors import NeuroError, UsageError
from neurocli.records.types import is_number

Reply = dict[str, Any]
MAX_MESSAGE_BYTES = 256 * 1024
_LATEST_TIME = 1e11
_EXAMPLE = 'Send one JSON object, like {"command": "status"}.'


@dataclass(frozen=True)
class Request:
    command: str
    fields: dict[str, Any]

    def text(self, name: str, default: str | None = None) -> str:
        if (value := self.fields.get(name)) is None:
            value = default
        if not isinstance(value, str):
            raise self.bad(name, "a string")
        return value

    def count(self, name: str, default: int | None, most: int) -> int:
        if (value := self.fields.get(name)) is None:
            value = default
        if value is None or not is_number(value) or not 1 <= value <= most or value % 1:
            raise self.bad(name, f"a whole number from 1 to {most}")
        return int(value)

    def time(self, name: str) -> float:
        value: Any = self.fields.get(name)
        if not is_number(value) or not 0 <= value < _LATEST_TIME:
            raise self.bad(name, "a Unix time in seconds")
        return float(value)

    def range(self, side: str = "") -> tuple[float, float]:
        start, end = self.time(f"{side}start_utc"), self.time(f"{side}end_utc")
        if end <= start:
            raise self.bad(f"{side}end_utc", f"a time after {side}start_utc")
        return start, end

    def bad(self, name: str, wanted: str) -> UsageError:
        return UsageError("bad-request", f"{self.command} needs {name!r} to be {wanted}")


def parse(message: bytes) -> Request:
    if len(message) > MAX_MESSAGE_BYTES:
        raise too_large()
    try:
        fields = orjson.loads(message)
    except orjson.JSONDecodeError as error:
        raise UsageError("bad-json", f"the message is not JSON: {error.msg}", _EXAMPLE) from error
    if not isinstance(fields, dict) or not isinstance(fields.get("command"), str):
        raise UsageError("bad-request", "the message names no command", _EXAMPLE)
    return Request(fields["command"], fields)


def too_large() -> UsageError:
    return UsageError("too-large", f"a message may have at most {MAX_MESSAGE_BYTES // 1024} KiB")


def failure(command: str | None, error: NeuroError) -> Reply:
    """Clients show only `error`, so the hint goes there too."""
    record = error.to_record()
    said = ". ".join(filter(None, (record["message"], record["hint"])))
    return {"command": command, "ok": False, "error": said, "code": error.code}
