"""The newest word on a session's signal, from its source and from its standard pipeline."""

from typing import Any

from neurocli.daemon.ambient import Ambient
from neurocli.daemon.clock import steady
from neurocli.daemon.wire import STANDARD
from neurocli.records.types import Record

_STALE_SECONDS = 15.0  # Emotiv's scores come every 10 s
_STALE_SLEEP_SECONDS = 45.0  # an epoch comes every 30 s


class Latest:
    """With raw EEG, our own measurements come first; without it, the vendor's."""

    def __init__(self) -> None:
        self.has_eeg = False
        self.ambient = Ambient()
        self.quality: Record | None = None
        self._quality_at = 0.0
        self._metrics: dict[str | None, tuple[float, Record]] = {}
        self._sleep: tuple[float, Record] | None = None

    def note(self, record: Record) -> None:
        """Takes a `metrics`, `quality` or `sleep_epoch` record."""
        via = record.get("via")
        if via not in (None, STANDARD):
            return
        if record["type"] == "sleep_epoch":
            self._sleep = steady(), {key: value for key, value in record.items() if key != "features"}
        elif record["type"] == "metrics":
            self._metrics[via] = steady(), record
            if via == STANDARD:
                self.ambient.add_movement(record)
            if (via == STANDARD) == self.has_eeg or "hr" in record:
                self.ambient.add_metrics(record)
        elif via == STANDARD or not self.has_eeg:
            self.quality, self._quality_at = record, steady()
            self.ambient.add_quality(record)

    def forget_standard(self) -> None:
        self._metrics.pop(STANDARD, None)
        self.quality = self._sleep = None
        self.ambient.reset()

    def fresh_quality(self) -> Record | None:
        return self.quality if steady() - self._quality_at < _STALE_SECONDS else None

    def fresh_sleep(self) -> Record | None:
        return self._sleep[1] if self._sleep and steady() - self._sleep[0] < _STALE_SLEEP_SECONDS else None

    def fresh_metrics(self) -> dict[str, Any] | None:
        fresh = {via: record for via, (at, record) in self._metrics.items() if steady() - at < _STALE_SECONDS}
        own, vendors = fresh.get(STANDARD), fresh.get(None)
        if own and vendors and self.has_eeg:
            return {**own, "vendor_metrics": vendors}
        return {**(own or {}), **(vendors or {})} or None
