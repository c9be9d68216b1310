"""The one gate that every pulse passes. It logs before it sends."""

import os
import time
from typing import Any

from neurocli import config
from neurocli.errors import UsageError, file_error, suggest
from neurocli.records.codec import encode
from neurocli.records.types import Record, is_number, stamp_of

TARGETS = ("log",)


def check_target(target: str) -> None:
    if target not in TARGETS:
        raise UsageError(
            "unknown-target", f"there is no target {target!r}", suggest(target, TARGETS, "Targets")
        )


class Gate:
    def __init__(self) -> None:
        self._path = config.folder() / "stim.jsonl"
        self._log: int | None = None

    def send(self, target: str, trigger: Record, params: dict[str, Any]) -> dict[str, Any]:
        """The `stim` record of the attempt."""
        check_target(target)
        record = {"type": "stim", **stamp_of(trigger), "target": target, "ok": True, "params": params}
        record["why"] = trigger.get("why")
        if trigger.get("replayed"):
            record |= {"ok": False, "reason": "the trigger was read back from a recording", "sent": None}
        else:
            record["sent"] = time.time()
            if is_number(trigger.get("rx")):
                record["latency_ms"] = round((record["sent"] - trigger["rx"]) * 1000, 3)
        try:
            if self._log is None:
                self._log = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            os.write(self._log, encode(record))
        except OSError as error:
            raise file_error(self._path, error, "write") from error
        return record
