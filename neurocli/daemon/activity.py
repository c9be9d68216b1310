"""What a pipeline has done: counts, delays, and the last of its output."""

import time
from collections import deque
from typing import Any

from neurocli.records.types import Record, is_number

OUTPUT_KEPT = 50


class Activity:
    def __init__(self) -> None:
        self.published = self.dropped = self.errors = 0
        self.error: str | None = None
        self._records: deque[tuple[float, Record]] = deque(maxlen=OUTPUT_KEPT)
        self._messages: deque[tuple[float, Record]] = deque(maxlen=OUTPUT_KEPT)
        self._timed = 0
        self._total = self._worst = 0.0

    def took(self, record: Record) -> None:
        now = time.time()
        self.published += 1
        self._records.append((now, record))
        if is_number(rx := record.get("rx")):
            self._timed += 1
            self._total += now - rx
            self._worst = max(self._worst, now - rx)

    def said(self, text: str) -> None:
        now = time.time()
        self._messages.append((now, {"type": "log", "t": now, "text": text}))

    def complain(self, text: str) -> None:
        self.errors += 1
        self.error = text

    def recent(self) -> list[Record]:
        """Messages are kept apart from records, so that a busy pipeline does not push out its one warning."""
        return [record for _, record in sorted((*self._records, *self._messages), key=lambda pair: pair[0])]

    def describe(self) -> dict[str, Any]:
        return {
            "published": self.published,
            "dropped": self.dropped,
            "mean_ms": round(1000 * self._total / self._timed, 2) if self._timed else None,
            "worst_ms": round(1000 * self._worst, 2) if self._timed else None,
            "errors": self.errors,
            "error": self.error,
        }
