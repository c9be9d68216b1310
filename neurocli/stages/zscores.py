"""The `z()` of a condition: against the stored baseline, else against the stream's own recent past."""

import math
from collections import deque
from collections.abc import Sequence

from neurocli.records.notices import tell
from neurocli.records.types import Record, is_number
from neurocli.stages.baseline import Baseline, load_baseline
from neurocli.stages.expression import Field
from neurocli.stages.fields import ABSENT, find, is_spoiled, locate

ROLLING_SECONDS = 300.0
WARM_UP_SECONDS = 10.0
_LEAST_VALUES = 8
_ROUNDING = 1e-12


class Rolling:
    """The mean and spread of the last `ROLLING_SECONDS`, at a constant cost for each value."""

    def __init__(self) -> None:
        self._past: deque[tuple[float, float]] = deque()
        self._origin = self._sum = self._squares = 0.0
        self._until_recount = 0

    def score(self, t: float, value: float, keep: bool) -> float | None:
        """Judges `value` by earlier ones alone, and then adds it to them if `keep`."""
        if self._past and t < self._past[-1][0]:
            self._past.clear()
        while self._past and self._past[0][0] < t - ROLLING_SECONDS:
            self._count_in(self._past.popleft()[1], -1)
        self._until_recount -= 1
        if self._until_recount <= 0 or not self._past:
            self._recount(value)
        z = self._z(t, value)
        if keep:
            self._past.append((t, value))
            self._count_in(value, 1)
        return z

    def _z(self, t: float, value: float) -> float | None:
        count = len(self._past)
        if count < _LEAST_VALUES or t - self._past[0][0] < WARM_UP_SECONDS - 1e-6:
            return None
        mean = self._sum / count
        scatter = self._squares - self._sum * mean
        if not scatter > _ROUNDING * max(self._squares, _ROUNDING * self._origin * self._origin, 0.0):
            return None
        return (value - self._origin - mean) / math.sqrt(scatter / (count - 1))

    def _count_in(self, value: float, sign: int) -> None:
        offset = value - self._origin
        self._sum += sign * offset
        self._squares += sign * offset * offset

    def _recount(self, fallback: float) -> None:
        """Sheds the rounding that taking values out leaves behind."""
        self._origin = self._past[-1][1] if self._past else fallback
        self._sum = self._squares = 0.0
        for _, value in self._past:
            self._count_in(value, 1)
        self._until_recount = len(self._past)


class ZScores:
    """Holds the newest z of each field."""

    def __init__(self, fields: Sequence[Field], subject: str | None, use_baseline: bool) -> None:
        self._fields, self._subject, self._use_baseline = fields, subject, use_baseline
        self._told: set[str] = set()
        self._count = 0
        self.start({})

    def start(self, header: Record) -> None:
        self.newest: dict[Field, float | None] = {}
        self._rolling = {field: Rolling() for field in self._fields}
        self._baseline: Baseline | None = None
        if self._fields and self._use_baseline and "streams" in header:
            self._baseline = load_baseline(header, self._subject)
        described = header.get("metrics")
        self._scored_on = described.get("baseline") if isinstance(described, dict) else None

    def see(self, record: Record) -> None:
        for field in self._fields:
            if (value := find(record, field)) is not ABSENT:
                self.newest[field] = self._z(record, field, value) if is_number(value) else None

    def _z(self, record: Record, field: Field, value: float) -> float | None:
        channel, key = locate(record, field)
        if record["type"] == "metrics" and (stored := self._stored_for(channel, key)):
            self._tell(field, f"the stored baseline of {stored.date}")
            return stored.z(key, channel, value)
        self._tell(field, f"a rolling baseline, after {WARM_UP_SECONDS:g} s: {self._why_rolling(key)}")
        self._count += 1
        t = record["t"] if is_number(record.get("t")) else self._count
        return self._rolling[field].score(t, value, keep=not is_spoiled(record, field))

    def _stored_for(self, channel: str | None, key: str) -> Baseline | None:
        stored = self._baseline
        if stored is None or key not in stored.values.get(channel or "", ()):
            return None
        return None if self._on_another_scale(stored, key) else stored

    def _on_another_scale(self, stored: Baseline, key: str) -> bool:
        """A score that `metrics` made without this baseline cannot be compared with its values."""
        return self._scored_on != stored.created and any(key in keys for keys in stored.log_odds.values())

    def _why_rolling(self, key: str) -> str:
        if not self._use_baseline:
            return "--no-baseline was given"
        if self._baseline is None:
            other = self._scored_on is not None
            return "give when the same --subject as metrics" if other else "neuro calibrate would store one"
        if self._on_another_scale(self._baseline, key):
            return "this score was not made with the stored one"
        return "the stored one has no clean values of it"

    def _tell(self, field: Field, which: str) -> None:
        if which not in self._told:
            self._told.add(which)
            tell(f"neuro: z({'.'.join(field)}) uses {which}")
