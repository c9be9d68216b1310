"""One visit, from the signal check to its run in the BIDS tree."""

import contextlib
import csv
import fcntl
import io
import os
import shlex
import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, field
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path
from typing import cast

from neurocli import __version__, config
from neurocli.api import calibration, events, files, pipeline, protocols, recording, sessions, stim, streams
from neurocli.api.export import export
from neurocli.api.protocols.world import Controls
from neurocli.api.study import Study, append, lines_of, logged
from neurocli.api.study.design import Arm, fixed_part
from neurocli.errors import NeuroError, NoSessionError, RefusedError, UsageError, file_error, missing_extra
from neurocli.formats import captures
from neurocli.formats.writers import ExportOptions
from neurocli.formats.writers.target import bids_stem
from neurocli.records.durations import parse_duration
from neurocli.records.files import create_recording_file, replace_file, turn_in
from neurocli.records.notices import Progress, collected, tell, warn
from neurocli.records.practice import Visit, VisitOutcome
from neurocli.records.sessions import Log
from neurocli.records.types import Record, is_number
from neurocli.stages.fields import field_named, find
from neurocli.stages.metrics.averaging import Mean
from neurocli.stages.yoking import Yoke
from neurocli.stim.ledger import BLIND
from neurocli.stim.targets import load_target

LOOP_LABEL = "intervention"
CHECK_SECONDS = 60.0
_STEADY_SECONDS = 2.0
_TRIAL_SECONDS = 3.0
_SPARE_SECONDS = 600.0  # after which a recording ends by itself, if its visit was killed
_WATCH_SECONDS = 0.5
_SHOWN = ("protocol", "step", "step_end", "measuring", "progress")


@dataclass
class Setting:
    """Where a visit's signal comes from, and how the visit is shown."""

    session: str | None = None
    source: str | None = None
    options: dict[str, str] | None = None
    speed: float | None = 1.0
    speak: bool = False
    guide: calibration.Guide = lambda _: contextlib.nullcontext(lambda _: None)
    bar: Callable[[str], contextlib.AbstractContextManager[Progress]] = lambda _: contextlib.nullcontext(
        lambda *_: None
    )
    show: Callable[[Iterable[Record]], object] = lambda records: deque(records, maxlen=0)
    """Takes a protocol's steps, as they come."""
    controls: Controls = field(default_factory=Controls)


def run(study: Study, subject: str, setting: Setting) -> Visit:
    """The person's next visit. One that is cut short is kept as a run of its own, and is done again next time."""
    config.refuse_for_agent("run a study's visit")
    study.require_listed(subject)
    study.check()
    if find_spec("mne_bids") is None:
        raise missing_extra("bids", "a study")
    study.seal_up()
    _ = study.seed
    with _alone_with(study, subject) as is_free, contextlib.ExitStack() as ending:
        if not is_free:
            raise NeuroError("visit-running", f"a visit of {subject} is under way", "Wait for its end.")
        _file_leftovers(study, subject)
        if len(study.completed(subject)) >= study.design.visits:
            raise NeuroError("visits-done", f"{subject} has had every visit", "See: neuro study status")
        is_own = _open_session(study, subject, setting)
        if is_own:
            ending.callback(_quietly, sessions.stop, setting.session)
        _require_armed(next(iter(study.design.arms.values())) if study.is_blind else None, setting)
        _check_fit(study, setting)
        _check_signal(study.design.least_good, setting)
        visit = _enrol(study, subject, sessions.status(setting.session), is_own)
        try:
            _conduct(study, visit, setting)
            visit["state"] = "completed"
        except BaseException as error:
            visit["state"] = "interrupted"
            visit["reason"] = error.message if isinstance(error, NeuroError) else "it was interrupted"
            tell(f"neuro: what was recorded is kept. To do the visit again: neuro study run {subject}")
            raise
        finally:
            logged(study, visit)
            _end_recording(study, visit, setting.session)
        ending.close()
        with setting.bar("Writing the BIDS run"):
            return _filed(study, visit)


def _quietly(act: Callable[..., object], *given: object, **named: object) -> None:
    with contextlib.suppress(NoSessionError):  # it has ended by itself
        act(*given, **named)


@contextlib.contextmanager
def _alone_with(study: Study, subject: str) -> Iterator[bool]:
    """Whether nobody else is working on that person's visits. The lock ends with its process."""
    folder = study.folder / "sourcedata" / f"sub-{subject}"
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        fd = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise file_error(folder, error, "write") from error
    try:
        is_free = False
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_free = True
        yield is_free
    finally:
        os.close(fd)


def _open_session(study: Study, subject: str, setting: Setting) -> bool:
    """Whether the session was started here. One that is running is used, since hardware is armed on it."""
    now = sessions.status(setting.session)
    if now["state"] not in ("none", "stopped"):
        sessions.require_own(setting.session, subject)
        if now["subject"] != subject or now.get("recording") or setting.source or setting.options:
            hint = f"End it with neuro stop, or start it with --subject {subject} and give no source here."
            raise NeuroError("session-busy", f"session {now['session']!r} is in use", hint)
        return False
    if not (source := setting.source or study.design.source or config.default_source()):
        raise NoSessionError("no-session", "the study has no source", "Name one in study.toml, like muse.")
    sessions.start(source, setting.session, options=setting.options, speed=setting.speed, subject=subject)
    return True


def _require_armed(arm: Arm | None, setting: Setting) -> None:
    """While blind nobody sees a refusal, so an unarmed target would make a real visit a sham unnoticed."""
    hardware = {name for name in arm.targets if load_target(name).is_hardware} if arm else set()
    now: Record = stim.status() if hardware else {"arms": ()}
    session = config.session_name(setting.session)
    for name in hardware - {one["target"] for one in now["arms"] if one["session"] == session}:
        why = now["why_disarmed"].get(name)
        hint = "Start the session with --subject, arm it with neuro stim arm, and then run the visit."
        raise RefusedError("not-armed", f"{name} is not armed" + (f": {why}" if why else ""), hint)


def _check_fit(study: Study, setting: Setting) -> None:
    """Tries every arm, and the outcome, on this headset's channels. To fail later would show the person's arm."""
    signal = streams.watch("eeg", session=setting.session, duration=_TRIAL_SECONDS)
    trial = [{key: value for key, value in one.items() if key != "sid"} for one in signal]
    if not trial or "eeg" not in trial[0]["streams"]:
        raise NeuroError("no-eeg", "a visit needs raw EEG, which this session lacks", "See: neuro doctor")
    tried = {f"arms.{name}": arm.steps() for name, arm in study.design.arms.items()}
    for metric in study.design.metrics:
        tried[f"outcome {metric}"] = pipeline.parse(f"metrics | when {shlex.quote(f'{metric} > 0')}")
    for where, steps in tried.items():
        if analysis := list(takewhile(_is_harmless, steps)):
            try:
                with collected():
                    deque(pipeline.Pipeline(analysis, iter(trial)).records, maxlen=0)
            except UsageError as error:
                raise NeuroError("bad-study", f"{where}: {error.message}", error.hint) from error
            except NeuroError:
                continue  # it needs more signal than this


def _is_harmless(step: pipeline.Step) -> bool:
    return step.declared.stage.role == "analysis" and not step.using("runs_programs")


def _check_signal(least_good: float, setting: Setting) -> None:
    first, good_since, faults = None, None, "no electrode has been judged"
    judged = streams.watch("quality", session=setting.session, duration=CHECK_SECONDS)
    with setting.bar("Checking the signal") as update, _closing(judged):
        for record in (one for one in judged if one["type"] == "quality"):
            t, states = record["t"], {name: one["state"] for name, one in record["channels"].items()}
            first = t if first is None else first
            faults = ", ".join(f"{name} is {state}" for name, state in states.items() if state != "good")
            if sum(state == "good" for state in states.values()) < least_good * len(states):
                good_since = None
            elif t - (good_since := t if good_since is None else good_since) >= _STEADY_SECONDS:
                return
            update(t - first, CHECK_SECONDS, faults or "all electrodes are good")
    raise NeuroError(
        "poor-signal",
        f"the signal was not good for {_STEADY_SECONDS:g} s on end" + f": {faults}" * bool(faults),
        "The visit has not begun. Reseat the headset with neuro top in view, and run it again.",
    )


def _closing(records: Iterator[Record]) -> contextlib.closing[Generator[Record, None, None]]:
    return contextlib.closing(cast(Generator[Record, None, None], records))


def _options(study: Study, subject: str, number: int, attempt: int, force: bool = False) -> ExportOptions:
    return ExportOptions(force, subject, study.design.task, attempt, packed=True, ses=str(number))


def _enrol(study: Study, subject: str, status: Record, is_own: bool) -> Visit:
    """A person's first entry in the log is their place in the allocation."""
    with turn_in(study.folder):
        if not study.events("fixed"):
            study.note("fixed", design=fixed_part(study.design, study.folder))
        number = len(study.completed(subject)) + 1
        attempt = 1 + sum((one["subject"], one["visit"]) == (subject, number) for one in study.attempts())
        while True:  # past whatever someone else has put there
            stem = bids_stem(_options(study, subject, number, attempt))
            path = Path("sourcedata", f"sub-{subject}", f"{stem.name}.jsonl")
            if not ((study.folder / path).exists() or any(study.folder.glob(f"{stem}_*"))):
                break
            attempt += 1
        eeg = status["streams"]["eeg"]
        visit: Visit = {
            "type": "visit",
            "subject": subject,
            "visit": number,
            "attempt": attempt,
            "state": "begun",
            "time": time.time(),
            "sid": status["sid"],
            "blind": study.design.blind
            and all(e["subject"] not in (None, subject) for e in study.events("unblinded")),
            "own_session": is_own,
            "version": __version__,
            "source": status["source"] if status["live"] or status["simulated"] else "a replayed file",
            "eeg": {"rate": eeg["rate"], "channels": eeg["channels"]},
            "calibrated": False,
            "recording": str(path),
        }
        study.given(visit).parent.mkdir(mode=0o700, exist_ok=True)
        os.close(create_recording_file(study.given(visit)))
        return logged(study, visit)


def _conduct(study: Study, visit: Visit, setting: Setting) -> None:
    design, subject, session = study.design, visit["subject"], setting.session
    arm = design.arms[study.arms()[subject]]
    practice = arm.practice(study.folder) if arm.protocol else None
    rest = parse_duration(design.calibration)
    length = practice.duration if practice else parse_duration(design.duration)
    _require_armed(arm, setting)
    tell(f"neuro: visit {visit['visit']} of {design.visits} for {subject}")
    longest = setting.speed and 2 * rest + length + _SPARE_SECONDS * max(1, setting.speed)
    options = _options(study, subject, visit["visit"], visit["attempt"])
    recording.record_session(
        recording.Plan(study.folder / visit["recording"], options, longest), session, background=True
    )
    if rest:
        try:
            calibration.calibrate_session(session, rest, subject, setting.guide)
            visit["calibrated"] = True
        except NeuroError as error:
            if error.code != "weak-response":
                raise
            warn(error.message)
    yoke = _yoke_for(study, visit, arm)
    if study.is_blind:
        sessions.ask("seal", session, path=str(study.given(visit)))
    with _sealing_words(study, visit, arm):
        if practice:
            steps = protocols.run(
                practice,
                session=session,
                subject=subject,
                yoke=yoke,
                speak=setting.speak,
                tick=0.1,
                steered_by=setting.controls,
            )
            with contextlib.closing(steps):
                setting.show(_shown_steps(steps, visit, study.is_blind))
        else:
            _loop(arm, yoke, length, visit, setting)
    if (now := sessions.status(session)).get("sid") != visit["sid"] or not now.get("recording"):
        raise _cut_short("its recording ended early")
    # So that the stretch which the outcome covers can be found in the BIDS run and in the history.
    lasted = visit["end"] - visit["begin"]
    events.label(LOOP_LABEL, session, at=visit["begin"], duration=lasted, by="protocol", subject=subject)


def _cut_short(why: str) -> NeuroError:
    return NeuroError("visit-stopped", f"the visit was stopped: {why}", "See: neuro study status")


@contextlib.contextmanager
def _sealing_words(study: Study, visit: Visit, arm: Arm) -> Iterator[None]:
    """A blind pipeline's warnings and errors could name its arm. A protocol's are the same in every arm."""
    if not study.is_blind or arm.protocol:
        yield
        return
    said: list[str] = []
    try:
        with collected() as said:
            yield
    except NeuroError as error:
        if error.code in ("visit-stopped", "not-armed", "no-player", "no-session"):
            raise
        said.append(f"{error.message}. {error.hint}")
        hint = f"Someone who need not be blind can read the cause at the end of {study.given(visit)}"
        raise NeuroError("loop-failed", "the visit's loop failed", hint) from None
    finally:
        for text in list(dict.fromkeys(said))[-100:]:
            append(study.given(visit), Log(type="log", t=time.time(), text=text))


def _yoke_for(study: Study, visit: Visit, arm: Arm) -> Path | None:
    """The nth person of a yoked arm follows the nth of `yoke_to`, if that one has had this visit."""
    if not arm.yoke:
        return None
    arms = study.arms()
    place = [who for who in arms if arms[who] == arms[visit["subject"]]].index(visit["subject"])
    for partner in [who for who in arms if arms[who] == arm.yoke_to][place : place + 1]:
        for theirs in (one for one in study.completed(partner) if one["visit"] == visit["visit"]):
            with contextlib.suppress(NeuroError):  # it was forgotten, or has too little clean feedback
                return Yoke(_with_loop(study, theirs), *arm.feedback(study.folder)).path
    return study.folder / arm.yoke


def _with_loop(study: Study, visit: Record) -> Path:
    """The file that has an attempt's pulses and feedback."""
    sealed = study.given(visit)
    return sealed if sealed.parent.name == BLIND else study.folder / str(visit["recording"])


def _shown_steps(records: Iterable[Record], visit: Visit, is_blind: bool) -> Iterator[Record]:
    """While blind there are no values, which could be held against the person's own in `neuro top`."""
    for record in records:
        if record["type"] == "protocol_run":
            visit["begin"], visit["end"] = record["begin"], record["end"]
            if record["outcome"] != "completed":
                raise _cut_short(record["reason"])
        if not is_blind:
            yield record
        elif record["type"] in _SHOWN:
            yield {**record, **{key: None for key in ("value", "target") if key in record}}


def _loop(arm: Arm, yoke: Path | None, seconds: float, visit: Visit, setting: Setting) -> None:
    """The pipeline runs here and not attached, so no list of processors has it, and it ends with this process."""
    signal = streams.subscribe(session=setting.session, duration=seconds, subject=visit["subject"])
    with setting.bar("Training") as update, _closing(signal):
        fed = _watched(signal, arm, seconds, visit, setting, update)
        if steps := arm.steps(yoke):
            fed = pipeline.Pipeline(steps, fed, session=setting.session, subject=visit["subject"]).records
        try:
            with _closing(fed):
                deque(fed, maxlen=0)
        except RefusedError as error:
            if error.code != "refused":  # single refusals are in the log and the report
                raise
    if "end" not in visit or visit["end"] - visit["begin"] < seconds - 1:
        raise _cut_short("its loop was disarmed, or its signal ended")


def _watched(
    signal: Iterable[Record], arm: Arm, seconds: float, visit: Visit, setting: Setting, update: Progress
) -> Iterator[Record]:
    """The signal, for as long as nobody has disarmed. That is asked of the gate, so it is prompt in any arm."""
    targets, due, running = set(arm.targets), 0.0, set[str]()
    for record in signal:
        if record["type"] == "error":
            raise _cut_short(record["message"])
        if record["type"] == "eeg":
            visit["end"] = record["t"]
            done = record["t"] - visit.setdefault("begin", record["t"])
            if time.monotonic() >= due:
                due = time.monotonic() + _WATCH_SECONDS
                update(done, seconds, f"{seconds - done:.0f} s left; Ctrl-C stops it")
                _require_armed(arm, setting)
                before, running = running, targets.intersection(stim.status()["loops"] if targets else ())
                if before - running:
                    raise _cut_short("its loop was disarmed, or its signal ended")
        yield record


def _end_recording(study: Study, visit: Record, session: str | None) -> None:
    now = sessions.status(session)
    if now.get("sid") == visit["sid"]:
        if (now.get("recording") or {}).get("path") == str(study.folder / visit["recording"]):
            _quietly(recording.stop_recording, session)
        _quietly(sessions.ask, "seal", session, path=None)


# After the person has left. Each step can be done again, so whatever a crash left is done by the next command.


def _file_leftovers(study: Study, subject: str) -> None:
    for visit in cast(list[Visit], study.attempts()):
        if visit["subject"] != subject or visit.get("filed"):
            continue
        for now in (one for one in sessions.all_statuses() if one.get("sid") == visit["sid"]):
            _end_recording(study, visit, now["session"])
            if visit["own_session"]:
                _quietly(sessions.stop, now["session"])
        if visit["state"] == "begun":
            visit |= {"state": "interrupted", "reason": "neuro was ended"}
        _filed(study, visit)


def _filed(study: Study, visit: Visit) -> Visit:
    """Measures the attempt, and writes it to the BIDS tree."""
    path = study.folder / visit["recording"]
    for capture in (one for one in captures.interrupted() if one.target == path):
        recording.recover(capture)
    if path.exists() and study.given(visit).exists():
        try:
            if visit["state"] == "completed":
                visit["clean"] = _measure(study, visit)
            export(
                path,
                f"{study.folder}/",
                _options(study, visit["subject"], visit["visit"], visit["attempt"], True),
            )
        except NeuroError as error:
            if visit["state"] == "completed":
                raise
            warn(f"{path.name} stays out of the BIDS tree: {error.message}")
    return logged(study, {**visit, "filed": True})


def _measure(study: Study, visit: Visit) -> float | None:
    """Seals the outcome, and returns the share of the loop's windows that were clean."""
    path, metrics, mean, clean = study.folder / visit["recording"], study.design.metrics, Mean(), 0
    keys = ",".join({field_named(name)[-1] for name in metrics})
    with collected():  # its warnings were given when the signal was live
        for window in pipeline.iterate(f"metrics --no-baseline --only {keys}", path):
            if (
                window["type"] == "metrics"
                and visit["begin"] + window["window"] <= window["t"] <= visit["end"]
            ):
                mean.add(window)
                clean += not (window.get("artifact") or window.get("bad") or window.get("missing"))
    summary = mean.record()
    values = {
        name: value if is_number(value := find(summary, field_named(name))) else None for name in metrics
    }
    given = Counter(map(_kind_given, lines_of(_with_loop(study, visit))))
    del given[""]
    append(
        study.given(visit),
        VisitOutcome(type="visit_outcome", values=values, formula=summary.get("formula"), given=given),
    )
    return round(clean / mean.windows, 3) if mean.windows else None


def _kind_given(record: Record) -> str:
    if record["type"] == "stim":
        return "sham pulses" if record.get("sham") else "pulses sent" if record["ok"] else "pulses refused"
    if record["type"] == "feedback":
        return "yoked feedback values" if record.get("yoke") else "true feedback values"
    return ""


def bring_up_to_date(study: Study, progress: Progress = lambda *_: None) -> None:
    """Files what a crash left. Once unblinded, it puts what each person was given into their recordings."""
    people = study.enrolled()
    for done, subject in enumerate(people):
        progress(done, len(people), subject)
        with _alone_with(study, subject) as is_free:
            if not is_free:
                warn(f"a visit of {subject} is under way, and is left out")
                continue
            _file_leftovers(study, subject)
            for visit in () if study.is_blind else study.attempts():
                if visit["subject"] == subject and (sealed := study.given(visit)).parent.name == BLIND:
                    _unseal(study, visit, sealed)
    if people and not study.is_blind:
        _write_groups(study)


def _unseal(study: Study, visit: Record, sealed: Path) -> None:
    path, kinds = study.folder / visit["recording"], ("stim", "feedback", "pipeline")
    given = deque(sorted((one for one in lines_of(sealed) if one["type"] in kinds), key=lambda one: one["t"]))

    def merged() -> Iterator[Record]:
        own = {repr(one) for one in given}  # they are there already, if this was interrupted before
        for record in lines_of(path):
            while given and record["type"] == "eeg" and given[0]["t"] <= record["t"]:
                yield given.popleft()
            if not (record["type"] in kinds and (record.get("blind") or repr(record) in own)):
                yield record
        yield from given

    if given and path.exists():
        files.write(merged(), path, packed=True, force=True)
        options = _options(study, visit["subject"], visit["visit"], visit["attempt"], True)
        if any(study.folder.glob(f"{bids_stem(options)}_*")):
            export(path, f"{study.folder}/", options)
    (study.seal / "open").mkdir(mode=0o700, exist_ok=True)
    sealed.rename(study.seal / "open" / sealed.name)


def _write_groups(study: Study) -> None:
    if not (path := study.folder / "participants.tsv").exists():
        return
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    arms, text = study.arms(), io.StringIO()
    for row in rows:
        row["group"] = arms.get(row["participant_id"].removeprefix("sub-"), row.get("group") or "n/a")
    writer = csv.DictWriter(
        text, rows[0] if rows else (), delimiter="\t", lineterminator="\n", extrasaction="ignore"
    )
    writer.writeheader()
    writer.writerows(rows)
    replace_file(path, text.getvalue().encode(), path.stat().st_mode & 0o777)
