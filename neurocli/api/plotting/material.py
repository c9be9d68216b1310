"""Everything that can be drawn of one stream or stretch, on one axis of time."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from neurocli.api.plotting.courses import Courses
from neurocli.api.plotting.signal import Signal
from neurocli.api.plotting.spectra import Spectra
from neurocli.records.types import Record

MOST_EVENTS = 20_000


@dataclass(frozen=True)
class View:
    """What the user chose to see. `skip` and `seconds` count from the beginning."""

    pick: Sequence[str] = ()
    only: Sequence[str] = ()
    band: tuple[float, float] | None = None
    skip: float = 0.0
    seconds: float | None = None


@dataclass
class Material:
    name: str
    view: View = field(default_factory=View)
    sids: list[str] = field(default_factory=list)
    simulated: bool = False
    signal: Signal | None = None
    spectra: Spectra | None = None
    courses: Courses | None = None
    events: list[Record] = field(default_factory=list)
    """Labels, gestures, pulses and gaps, with `t` on the axis."""
    results: dict[str, list[Record]] = field(default_factory=dict)
    """Records that are drawn as they are, by type."""
    parts: list[tuple[float, str]] = field(default_factory=list)
    """Several sessions lie end to end on the axis: where each begins, and its name."""
    notes: list[str] = field(default_factory=list)
    _counts: Counter[str] = field(default_factory=Counter)

    def note(self, text: str) -> None:
        if text not in self.notes and len(self.notes) < 10:
            self.notes.append(text)

    def add_event(self, event: Record) -> None:
        self._counts[event["type"]] += 1
        if self._counts[event["type"]] <= MOST_EVENTS:
            self.events.append(event)
        else:
            self.note(f"only the first {MOST_EVENTS:,} {event['type']} records are marked")

    def events_of(self, kind: str) -> list[Record]:
        return [event for event in self.events if event["type"] == kind]
