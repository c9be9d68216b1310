"""Puts a recording through the standard pipeline, and what comes out into a store."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from neurocli import config
from neurocli.errors import NeuroError, refuse_merged
from neurocli.formats.options import ReadOptions
from neurocli.formats.readers import open_recording
from neurocli.formats.recording import Recording
from neurocli.history.fingerprint import Content
from neurocli.history.keeper import Keeper
from neurocli.history.sessions import KEPT_TYPES, add_event, extend, register
from neurocli.history.store import Store
from neurocli.records.codec import sample_count
from neurocli.records.types import SAMPLE_TYPES, Record, is_number
from neurocli.sources.player import Player
from neurocli.sources.spec import checked_file
from neurocli.stages.joining import joined
from neurocli.stages.standard import derive

_HOP_SECONDS = 1.0  # half-overlapping windows use every sample, and nobody waits for them
_JITTER_SECONDS = 1e-3


@dataclass
class Measured:
    header: Record = field(default_factory=dict)
    keeper: Keeper = field(default_factory=Keeper)
    events: list[Record] = field(default_factory=list)
    first: float = math.inf
    last: float = -math.inf
    has_samples: bool = False

    def cover(self, begin: float, end: float) -> None:
        self.first, self.last = min(self.first, begin), max(self.last, end)

    def save(self, db: Store, notes: Record, began: float) -> int:
        """Within the caller's transaction. `notes` add to the header: `sid`, `session`, `subject` and so on."""
        kind = "simulated" if self.header.get("simulated") else "imported"
        session = register(db, {**self.header, **notes}, began, kind)
        self.keeper.save(db, session)
        if self.first <= self.last:
            extend(db, session, self.first, self.last)
        for event in self.events:
            add_event(db, session, event)
        return session


def open_file(path: Path, reading: dict[str, str]) -> Recording:
    recording = open_recording(checked_file(path), ReadOptions.parse(reading))
    refuse_merged(recording.header)
    return recording


def outline_of(path: Path, reading: dict[str, str]) -> bytes | None:
    player, content = Player(open_file(path, reading), speed=None), Content()
    for _ in content.watching(chain([player.header], player.play())):
        pass
    return content.outline


def measure_file(
    recording: Recording,
    progress: Callable[[float, float | None], object] | None = None,
    through: Callable[[Iterable[Record]], Iterable[Record]] = iter,
    needs_metrics: bool = True,
    subject: str | None = None,
) -> Measured:
    """`progress` is also told the length, if that is known. The records pass `through` on their way.

    A band that counts from the alpha peak takes that of `subject`, if one is given.
    """
    player = Player(recording, speed=None)
    records = through(joined(chain([player.header], player.play()), {}, _JITTER_SECONDS))
    return measure(
        records, progress and (lambda done: progress(done, recording.duration)), needs_metrics, subject
    )


def measure(
    records: Iterable[Record],
    progress: Callable[[float], object] | None = None,
    needs_metrics: bool = True,
    subject: str | None = None,
) -> Measured:
    """`progress` is told the seconds of data done."""
    measured = Measured()
    records = _own_noted(records, measured, progress)
    if subject and config.settings().get("bands"):  # nothing else here goes by a baseline
        records = ({**one, "subject": subject} if one["type"] == "header" else one for one in records)
    try:
        for record in derive(records, _HOP_SECONDS, use_baseline=False):
            if record["type"] == "gesture":
                measured.events.append(record)
            measured.keeper.take(record)
    except NeuroError as error:  # the stages find that nothing can be measured only once all is read
        if needs_metrics or error.code != "no-eeg":
            raise
    return measured


def _own_noted(
    records: Iterable[Record], measured: Measured, progress: Callable[[float], object] | None
) -> Iterator[Record]:
    """Metrics that a file brings along count only if it has no EEG from which to measure them anew."""
    streams: Record = {}
    unsampled = Measured()  # how far a file reaches that has only labels or metrics
    for record in records:
        kind, t = record["type"], record.get("t")
        if kind == "header":
            measured.header, streams = measured.header or record, record["streams"]
        elif kind in SAMPLE_TYPES and kind in streams and is_number(t):
            lasting = sample_count(record["data"], len(streams[kind]["channels"])) / streams[kind]["rate"]
            measured.cover(t, t + lasting)
            measured.has_samples = True
            if progress:
                progress(measured.last - measured.first)
        elif kind in KEPT_TYPES and kind != "gesture":
            measured.events.append(record)
        elif "eeg" not in streams or not measured.has_samples:
            measured.keeper.take(record)
        if kind in ("label", "metrics") and is_number(t) and not measured.has_samples:
            before, after = (
                record[key] if is_number(record.get(key)) else 0 for key in ("window", "duration")
            )
            unsampled.cover(t - before, t + after)
        yield record
    if not measured.has_samples:
        measured.cover(unsampled.first, unsampled.last)
