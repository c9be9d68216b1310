"""Sleep stages and a night's figures, from a file, a stream or the history."""

import math
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import orjson

from neurocli import config
from neurocli.api import files
from neurocli.api.history import file_named, history, reading_for, stretch_of
from neurocli.api.inputs import stdin_has_data
from neurocli.api.raw import check_unchanged, recordings_of
from neurocli.dsp.sleep_features import EPOCH_SECONDS
from neurocli.errors import NeuroError, UsageError
from neurocli.history.recordings import reading_of, shift_of
from neurocli.history.references import sessions_of
from neurocli.history.sessions import MADE_UP, Entry, Span, Stretch, activity_of
from neurocli.history.store import Store
from neurocli.records.durations import format_duration
from neurocli.records.notices import Progress
from neurocli.records.types import Record
from neurocli.stages.base import PASS, SUBJECT, Input, Option, Stage, run_stage
from neurocli.stages.sleep.derivations import eeg_derivations
from neurocli.stages.sleep.live import LiveSleep
from neurocli.stages.sleep.model import forest
from neurocli.stages.sleep.night import Choice, Measurements, from_stored, hypnograms, measure

_BEST_CHANNELS = Choice()
_SHORTEST_NIGHT_SECONDS, _SHORTEST_LATE_SECONDS = 3600, 1500
_NEEDED_COVER = 0.9  # of a session's usable epochs, for its recordings to be staged instead
_EDGE_EPOCHS = 2  # a recording begins a little after its session, and ends a little before


@dataclass
class Sleep(Stage):
    """Stage sleep in 30 s epochs with YASA's model: a hypnogram and the night's figures.

    --channel C4-M1 --eeg-only matches yasa.SleepStaging(raw, eeg_name="C4-M1"). Otherwise the first EOG and
    the chin's EMG are used too. A break of over two hours begins another night.

    Every session makes the live estimate, which takes the night to last eight hours. Given a file, a pipe
    or --channel, --live begins an estimate of its own.

    Examples:
      neuro replay sim --speed max --for 5m | neuro sleep
      neuro replay sim --speed max --for 2m | neuro sleep --live | neuro when 'stage == "N3"'
    """

    file: str | None = Option(
        None,
        "A file, a session's id, last, last-night, 7d… Without one: stdin if piped, else the latest night.",
        "[REF]",
        is_argument=True,
    )
    live: bool = Option(False, "Stage each epoch as it ends, from a file, stdin or the session.")
    channel: str | None = Option(None, "The EEG to stage from, like C3, or C3-M2 to subtract.", "NAME")
    eog: str | None = Option(None, "The EOG, if not the first.", "NAME")
    emg: str | None = Option(None, "The chin's EMG.", "NAME")
    eeg_only: bool = Option(False, "Leave out the EOG and EMG.")
    pass_all: bool = PASS
    subject: str | None = SUBJECT

    writes = ("sleep_epoch", "sleep")
    agent_may_set = "live channel pass"

    def __post_init__(self) -> None:
        if (self.eog or self.emg) and (self.live or self.eeg_only):
            flag = "--live" if self.live else "--eeg-only"
            raise UsageError("usage", f"{flag} uses the EEG alone", "Leave out --eog and --emg.")

    def run(self, source: Input) -> Iterator[Record]:
        if (self.pass_all or (source.session and source.kind != "records")) and not self.live:
            raise UsageError(
                "usage", "--pass and --session go with --live", "Add --live, or name a REF like last."
            )
        forest()
        choice = Choice(self.channel, self.eog, self.emg, self.eeg_only)
        if self.live and source.kind == "session" and not (source.reading or self.channel or self.pass_all):
            yield from session_epochs(source.session)
        elif self.live:
            with source.open() as records:
                yield from run_stage(LiveSleep(self.channel), records, self.pass_all)
        elif source.kind == "records" or (source.kind == "stdin" and (self.file or stdin_has_data())):
            with source.open() as records:
                night = sleep_of(records, "stdin", choice)
            yield from night
        else:
            with self.progress_bar("Staging") as update:
                night = sleep(
                    source.file, subject=self.subject, reading=source.reading, choice=choice, progress=update
                )
            yield from night


def sleep(
    ref: str | Path | None = None,
    *,
    subject: str | None = None,
    reading: Mapping[str, str] | None = None,
    choice: Choice = _BEST_CHANNELS,
    progress: Progress | None = None,
) -> list[Record]:
    """Each night's `sleep_epoch` records, then its `sleep` summary. By default: the latest night, else `last`."""
    forest()
    reader = _Reader(dict(reading or {}), choice, progress)
    if ref is not None and (path := ref if isinstance(ref, Path) else file_named(ref)):
        return _staged(reader.of_file(path), str(ref))
    name = str(ref or latest_night(subject))
    with stretch_of(name, subject, reader.reading) as stretch:
        records = _staged(reader.of_stretch(stretch), name)
    return records if ref else main_night(records)


def sleep_of(records: Iterable[Record], name: str, choice: Choice = _BEST_CHANNELS) -> list[Record]:
    """The same, for a stream that ends."""
    return _staged(measure(records, choice), name)


def session_epochs(session: str | None = None) -> Iterator[Record]:
    """A running session's own causal estimate, which knows the night so far."""
    from neurocli.api.streams import subscribe

    for record in subscribe("sleep_epoch", session=session):
        if record["type"] == "header":
            eeg_derivations(record)  # raises if no epoch will ever come
        yield record


def _staged(found: Measurements, name: str) -> list[Record]:
    if not found.epochs:
        raise NeuroError(
            "too-short",
            f"{name} has no 30 s of EEG, which is the least that can be staged",
            " ".join(found.notes) or "Stages are reliable only on hours of signal, best a whole night.",
        )
    return list(hypnograms(found, name))


def latest_night(subject: str | None) -> str:
    """Last night if it is long or known for a night, else the latest such session: not the sit that came after."""
    with history() as db:
        own = sessions_of(db, config.subject(subject))
        night = next((entry for entry in own if _is_late(entry) or activity_of(db, entry) == "night"), None)
    with suppress(NeuroError), stretch_of("last-night", subject) as stretch:
        is_real = stretch.sessions[0].kind not in MADE_UP
        has_night = night is not None and night.id in {entry.id for entry in stretch.sessions}
        if has_night or (stretch.duration >= _SHORTEST_NIGHT_SECONDS and (is_real or not night)):
            return "last-night"
    return night.sid if night else "last"


def _is_late(entry: Entry) -> bool:
    """The running estimate may have missed the sleep in a short night, but its hour tells."""
    is_unnamed = entry.kind not in MADE_UP and not entry.task
    return (
        is_unnamed
        and entry.duration >= _SHORTEST_LATE_SECONDS
        and not 5 <= time.localtime(entry.began).tm_hour < 22
    )


def main_night(records: list[Record]) -> list[Record]:
    """Leaves out a session of the evening before or the morning after."""
    summaries = (i for i, record in enumerate(records) if record["type"] == "sleep")
    end = max(summaries, key=lambda i: (records[i]["total_sleep"] or 0, i))
    return records[end - records[end]["epochs"] : end + 1]


def _not_yet_in(earlier: Measurements, later: Measurements) -> Measurements:
    """A recording and its spare copy hold the same time, which must not count twice towards the cover."""
    times = [epoch.t for _, epoch in earlier.epochs.get("eeg", ())]
    first, last = min(times, default=math.inf), max(times, default=-math.inf)
    return later.within(lambda t: not first - EPOCH_SECONDS / 2 < t < last + EPOCH_SECONDS / 2)


@dataclass
class _Reader:
    reading: dict[str, str]
    choice: Choice
    progress: Progress | None
    _files: dict[tuple[Path, str | None], Measurements] = field(default_factory=dict)

    def of_file(self, path: Path) -> Measurements:
        return self._measured(path, reading_for(path, self.reading))

    def _of_catalogued(self, row: sqlite3.Row) -> Measurements:
        check_unchanged(row)
        found = self._measured(Path(row["path"]), reading_of(row) | self.reading)
        return found.shifted(shift_of(row, found.epochs["eeg"][0][1].t)) if found.epochs.get("eeg") else found

    def _measured(self, path: Path, reading: dict[str, str]) -> Measurements:
        if (key := (path, reading.get("member"))) not in self._files:
            self._files[key] = measure(self._followed(files.read(path, **reading)), self.choice)
        return self._files[key]

    def _followed(self, records: Iterable[Record]) -> Iterator[Record]:
        first = None
        for record in records:
            if self.progress and record["type"] == "eeg":
                first = record["t"] if first is None else first
                self.progress(done := record["t"] - first, None, format_duration(round(max(done, 0))))
            yield record

    def of_stretch(self, stretch: Stretch) -> Measurements:
        found, is_pooled = Measurements(), len(stretch.sessions) > 1
        for span in stretch.spans:
            part = self._of_span(stretch, span)
            # Undated sessions all count from 0, so several need a common clock.
            found.extend(part.shifted(span.session.unix_time(0)) if is_pooled else part)
        if not found.epochs and not is_pooled and "streams" in stretch.sessions[0].header:
            eeg_derivations(stretch.sessions[0].header)  # raises if the signal itself is the cause
        return found

    def _of_span(self, stretch: Stretch, span: Span) -> Measurements:
        stored, raw = from_stored(_stored_epochs(stretch.db, span)), Measurements()
        for recording in [stretch.file] if stretch.file else recordings_of(stretch, span.session):
            try:
                whole = (
                    self.of_file(recording) if isinstance(recording, Path) else self._of_catalogued(recording)
                )
                raw.extend(_not_yet_in(raw, whole.within(lambda t: _holds_epoch(span, t))))
            except UsageError:
                raise
            except NeuroError as error:
                stored.notes.append(f"a recording was not used: {error.message}")
        is_chosen = bool(self.choice.channel or self.choice.eog or self.choice.emg)
        if raw.epochs and (is_chosen or raw.usable + _EDGE_EPOCHS >= _NEEDED_COVER * stored.usable):
            return raw
        if is_chosen and stored.epochs:
            raise NeuroError(
                "no-raw-signal",
                f"session {span.session.sid} has no raw recording, so its channels cannot be chosen",
                "Leave out --channel, --eog and --emg. To keep a night's signal, run: neuro record",
            )
        stored.notes += ["the raw recording covers only a part, and was not used"] if raw.epochs else []
        return stored


def _holds_epoch(span: Span, t: float) -> bool:
    """An epoch belongs where its middle is."""
    return span.begin <= t + EPOCH_SECONDS / 2 < span.end


def _stored_epochs(db: Store, span: Span) -> list[Record]:
    rows = db.execute(
        "SELECT t, detail FROM sleep_epochs WHERE session = ? AND t BETWEEN ? AND ? ORDER BY t",
        (span.session.id, span.begin - EPOCH_SECONDS, span.end),
    )
    return [{**orjson.loads(detail or "{}"), "t": t} for t, detail in rows if _holds_epoch(span, t)]
