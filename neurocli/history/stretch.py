"""A stretch of data: parts of one or more sessions."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from neurocli.history.entry import Entry
from neurocli.history.events import event_record, label_record
from neurocli.history.store import Store


@dataclass(frozen=True)
class Span:
    """`begin` and `end` are on the session's data clock."""

    session: Entry
    begin: float
    end: float

    @classmethod
    def whole(cls, session: Entry) -> "Span":
        return cls(session, session.first, session.last)

    def cut(self, begin: float, end: float) -> "Span | None":
        begin, end = max(begin, self.begin), min(end, self.end)
        return Span(self.session, begin, end) if begin < end else None

    @property
    def event_range(self) -> tuple[int, float, float]:
        """Events just before a session's first sample or after its last still belong to it."""
        begin = self.begin if self.begin > self.session.first else -1e300
        return self.session.id, begin, self.end if self.end < self.session.last else 1e300


@dataclass(frozen=True)
class Stretch:
    name: str
    db: Store
    spans: list[Span]
    """Oldest first, and never overlapping."""
    file: Path | None = None
    """Set if it was named as a file. `db` may then be a scratch store."""

    @property
    def sessions(self) -> list[Entry]:
        return list({span.session.id: span.session for span in self.spans}.values())

    @property
    def duration(self) -> float:
        return sum(span.end - span.begin for span in self.spans)

    def labels(self) -> list[dict[str, Any]]:
        query = "SELECT * FROM labels WHERE session = ? AND t >= ? AND t < ? ORDER BY t, id"
        return [
            label_record(row, s.session) for s in self.spans for row in self.db.execute(query, s.event_range)
        ]

    def events(self, kind: str) -> list[dict[str, Any]]:
        """Its `gesture`, `stim` or `gap` records."""
        query = "SELECT * FROM events WHERE session = ? AND t >= ? AND t < ? AND type = ? ORDER BY t"
        return [
            event_record(row, span.session)
            for span in self.spans
            for row in self.db.execute(query, (*span.event_range, kind))
        ]


def merged(spans: list[Span]) -> list[Span]:
    """In order, with overlaps joined, so that no moment counts twice."""
    joined: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.session.began, span.session.id, span.begin)):
        if joined and joined[-1].session.id == span.session.id and span.begin <= joined[-1].end:
            joined[-1] = Span(span.session, joined[-1].begin, max(span.end, joined[-1].end))
        else:
            joined.append(span)
    return joined
