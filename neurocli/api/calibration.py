"""Making, listing and forgetting personal baselines."""

import contextlib
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, cast

from neurocli.api import events, files, processors, sessions, streams
from neurocli.api.events import Instructions
from neurocli.daemon.wire import STANDARD
from neurocli.errors import NeuroError, UsageError
from neurocli.formats.finished import header_of
from neurocli.formats.provenance import note_of
from neurocli.history.store import open_store, store_path
from neurocli.history.upgrading import check_old_scores
from neurocli.records.blocks import CALIBRATION_LABELS
from neurocli.records.notices import warn
from neurocli.records.results import BaselineReset
from neurocli.records.types import MIN_EEG_RATE, Record
from neurocli.stages import baseline
from neurocli.stages.calibration import Block, alpha_response
from neurocli.stages.metrics.stage import midpoints_of

BLOCK_SECONDS = 60.0
MIN_SECONDS, MAX_SECONDS = 5.0, 600.0
SETTLE_SECONDS = 3.0
_STOPPED = "calibration stopped"
Progress = Callable[[float], None]
Guide = Callable[[str], AbstractContextManager[Progress]]
"""Entered with `open` or `closed` for each block. What it gives is told the seconds done."""


def _unguided(_: str) -> AbstractContextManager[Progress]:
    return contextlib.nullcontext(lambda _: None)


def checked_seconds(seconds: float | None) -> float:
    """The length of a guided block; the usual one for None."""
    seconds = BLOCK_SECONDS if seconds is None else seconds
    if not MIN_SECONDS <= seconds <= MAX_SECONDS:
        raise UsageError(
            "usage",
            f"a block cannot last {seconds:g} s",
            f"Give --for {MIN_SECONDS:g}s to {MAX_SECONDS / 60:g}m.",
        )
    return seconds


def calibrate_session(
    session: str | None = None,
    seconds: float = BLOCK_SECONDS,
    subject: str | None = None,
    guide: Guide = _unguided,
) -> Record:
    """Takes a block with eyes open and one with eyes closed from a session, and stores the baseline."""
    checked_seconds(seconds)
    signal = streams.subscribe(session=session, subject=subject)
    with closing(cast(Generator[Record, None, None], signal)) as records:
        header = _eeg_header(records, "the session")
        _require_a_wearer(header, sessions.status(session))
        baseline.baseline_path(header, subject)  # a bad name is refused before anyone has sat still
        heeded = (record for record in records if not _is_only_held_up(header, record))
        blocks = []
        for eyes in ("open", "closed"):
            with (
                guide(eyes) as progress,
                Instructions(header, session) as instructions,
                _labelled(CALIBRATION_LABELS[eyes], seconds, session, subject) as begin,
            ):
                instructions.give(f"eyes {eyes}", 2 * (SETTLE_SECONDS + seconds))
                taken = _timed(heeded, seconds, progress, begin)
                blocks.append(Block(eyes, chain([header], taken)))
    return _store(blocks[0], blocks[1], subject, session)


def calibrate_files(
    eyes_open: files.StrPath,
    eyes_closed: files.StrPath,
    subject: str | None = None,
    guide: Guide = _unguided,
    session: str | None = None,
    **reading: Any,
) -> Record:
    """Stores the baseline of two recordings, of which the first ten minutes count."""
    paths = {"open": eyes_open, "closed": eyes_closed}
    opened = {eyes: files.read(path, **reading) for eyes, path in paths.items()}
    headers = {eyes: _eeg_header(opened[eyes], str(path)) for eyes, path in paths.items()}
    if len({baseline.baseline_path(header, subject) for header in headers.values()}) > 1:
        raise NeuroError(
            "different-recordings",
            f"{eyes_open} and {eyes_closed} differ in their channels or their subject, or only one is simulated",
            "Give two recordings of one person and headset. Compare them with: neuro inspect FILE",
        )
    blocks = []
    for eyes, header in headers.items():
        with guide(eyes) as progress:
            blocks.append(Block(eyes, chain([header], _first_minutes(opened[eyes], progress, paths[eyes]))))
    return _store(blocks[0], blocks[1], subject, session, [Path(path) for path in paths.values()])


def baselines(subject: str | None = None, session: str | None = None) -> list[Record]:
    """What is stored for a subject, one record for each montage."""
    folder = baseline.subject_folder(subject or sessions.status(session).get("subject"))
    return [baseline.describe(path) for path in sorted(folder.glob("*.json"))]


def forget(subject: str | None = None, session: str | None = None) -> BaselineReset:
    """Removes all of a subject's baselines."""
    folder = baseline.subject_folder(subject or sessions.status(session).get("subject"))
    paths = sorted(folder.glob("*.json"))
    _use_up_old_baselines()
    for path in paths:
        baseline.remove_baseline(path)
    if paths:
        _refresh_standard_pipeline(session, folder)
    return {"type": "baseline_reset", "subject": baseline.subject_of(folder), "removed": len(paths)}


def _use_up_old_baselines() -> None:
    """One of the release's is needed to undo it in the history, and is about to go."""
    with contextlib.suppress(NeuroError):
        if store_path().exists():
            with open_store() as db:
                check_old_scores(db)


def _eeg_header(records: Iterator[Record], name: str) -> Record:
    header = next(records, {})
    if header.get("type") == "error":
        raise NeuroError.from_record(header)
    if header.get("streams", {}).get("eeg", {}).get("rate", 0) < MIN_EEG_RATE:
        raise NeuroError("no-eeg", f"{name} has no EEG to calibrate on", "Calibration needs raw EEG samples.")
    return header


def _require_a_wearer(header: Record, status: Record) -> None:
    if not (header.get("live") or header.get("simulated")):
        raise NeuroError(
            "replayed",
            "the session is a replay, which cannot follow instructions or become anyone's baseline",
            "To calibrate from recordings, name them: neuro calibrate OPEN CLOSED",
        )
    if status["state"] in ("stalled", "connecting", "paused") and not _is_only_held_up(header, status):
        raise _broken_off("paused" if status["state"] == "paused" else "stalled")


def _is_only_held_up(header: Record, state: Record) -> bool:
    """A simulator that stalls on a busy machine loses no sample."""
    return state.get("state") == "stalled" and bool(header.get("simulated")) and not header.get("live")


def _broken_off(what: str) -> NeuroError:
    return NeuroError(
        "calibration-broken-off",
        f"the session has {what}, so nothing was stored",
        "Look at neuro status, then calibrate again.",
    )


@contextlib.contextmanager
def _labelled(
    text: str, seconds: float, session: str | None, subject: str | None
) -> Iterator[Callable[[float], None]]:
    """Gives what labels the block as it begins. One that is broken off is ended by a second label."""
    label = partial(events.label, session=session, by="protocol", subject=subject)
    attended: list[Callable[[], None]] = []

    def begin(t: float) -> None:
        label(text, at=t, duration=seconds)
        attended.append(events.attend_block(text, _STOPPED, session))

    try:
        yield begin
    except BaseException:
        if attended:
            with contextlib.suppress(NeuroError):
                label(_STOPPED, context={"ends": text})
        raise
    finally:
        for call_off in attended:
            call_off()


def _timed(
    records: Iterable[Record], seconds: float, progress: Progress, begin: Callable[[float], object]
) -> Iterator[Record]:
    """One block by the data clock, after a moment in which to follow the instruction."""
    asked = began = None
    for record in records:
        kind = record["type"]
        if kind == "error":
            raise NeuroError.from_record(record)
        if kind == "header":
            raise _broken_off("changed its source")
        if kind == "state" and record.get("state") in ("stalled", "paused", "stopped"):
            raise _broken_off(record["state"])
        if kind == "eeg":
            t = record["t"]
            asked = t if asked is None else asked
            if began is None and t >= asked + SETTLE_SECONDS:
                begin(began := t)
            if began is not None:
                if t >= began + seconds:
                    return
                progress(t - began)
        if began is not None:
            yield record
    raise _broken_off("ended")


def _first_minutes(records: Iterable[Record], progress: Progress, path: files.StrPath) -> Iterator[Record]:
    began = None
    for record in records:
        if record["type"] == "header":
            warn(f"{path} holds several streams in a row; only the first is used")
            return
        if record["type"] == "eeg":
            began = record["t"] if began is None else began
            if record["t"] - began >= MAX_SECONDS:
                warn(f"only the first {MAX_SECONDS / 60:g} minutes of {path} are used")
                return
            progress(record["t"] - began)
        yield record


def _store(
    eyes_open: Block, closed: Block, subject: str | None, session: str | None, sources: Sequence[Path] = ()
) -> Record:
    header = eyes_open.header
    findings = {
        "source": header.get("source"),
        "sid": header.get("sid"),
        "made_from": [_origin(path) for path in sources],
        "simulated": bool(header.get("simulated")),
        "montage": eyes_open.channels,
        **alpha_response(eyes_open, closed, baseline.reset_command(baseline.baseline_path(header, subject))),
        "midpoints": midpoints_of(eyes_open.signal),
    }
    if not findings["trusted"]:
        _spare_trusted(header, subject, findings["alpha_ratio"])
    _use_up_old_baselines()
    path = baseline.save_baseline(eyes_open.signal, subject, findings)
    _refresh_standard_pipeline(session, path.parent)
    return baseline.describe(path)


def _origin(path: Path) -> Record:
    """So that the baseline is forgotten with the session that the file is of."""
    return {"path": os.path.realpath(path), "sid": header_of(path).get("sid") or note_of(path).get("sid")}


def _spare_trusted(header: Record, subject: str | None, ratio: float) -> None:
    """A weak response does not take the place of a baseline that is trusted, and still fits."""
    try:
        earlier = baseline.load_baseline(header, subject)
    except NeuroError:
        return
    if earlier and earlier.stored.get("trusted"):
        raise NeuroError(
            "weak-response",
            f"the alpha response is too weak to trust ({ratio:.2f} × with eyes closed),"
            f" so the baseline of {earlier.date} is kept",
            "Check the rear electrodes and the order of the blocks, and calibrate again."
            f" To store a weak one all the same, first run: {baseline.reset_command(earlier.path)}",
        )


def _refresh_standard_pipeline(session: str | None, changed: Path) -> None:
    """It reads the baseline when it starts. There may well be no session, or someone else's."""
    try:
        status = sessions.status(session)
        running = status["state"] not in ("none", "stopped")
        if running and baseline.subject_folder(status.get("subject")) == changed:
            processors.reset(STANDARD, session)
    except NeuroError as error:
        warn(f"the session's own scores keep their old baseline: {error.message}")
