"""Recording a session or records from a pipe, and finishing recordings that were interrupted."""

import contextlib
import os
import subprocess
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from itertools import chain
from pathlib import Path
from typing import ClassVar

from neurocli import __version__, config
from neurocli.api import files, sessions
from neurocli.api.inputs import StdinRecords, stdin_has_data, stdin_is_file
from neurocli.api.streams import connect_for_reading, selection
from neurocli.daemon.conversion import conversion_command, not_converted, not_replaced, write_failed
from neurocli.daemon.wire import END, RING_SECONDS
from neurocli.errors import (
    NeuroError,
    NoSessionError,
    UsageError,
    file_error,
    refuse_merged,
    refuse_other_subject,
)
from neurocli.formats import captures
from neurocli.formats.captures import PLAIN_SUFFIXES, Capture
from neurocli.formats.compression import GZIP_MAGIC, open_bytes
from neurocli.formats.finished import note_finished
from neurocli.formats.finishing import convert, discard_if_empty, is_jsonl, mend
from neurocli.formats.writers import ExportOptions, check_target
from neurocli.formats.writers.target import check_side_files
from neurocli.history import store
from neurocli.history.store import store_path
from neurocli.records.codec import decode, encode, sample_count
from neurocli.records.durations import format_duration
from neurocli.records.files import write_all
from neurocli.records.notices import warn
from neurocli.records.sessions import Error, Interrupted, Recorded, Recovered
from neurocli.records.types import SAMPLE_TYPES, Record, is_a, is_from_running_session, is_number, unchecked
from neurocli.sources.spec import checked_file
from neurocli.stages.base import (
    FOR,
    FORCE,
    PACKED,
    SESSION,
    SOURCE,
    SOURCE_OPTIONS,
    SUBJECT,
    Input,
    Option,
    Stage,
    duration,
)

Progress = Callable[[Record], None]
_SLACK_SECONDS = 1.0  # some formats, such as XDF, tell their length only roughly
FractionDone = Callable[[float], None]


@dataclass(frozen=True)
class Plan:
    path: Path
    options: ExportOptions = ExportOptions()  # noqa: RUF009 (frozen)
    duration: float | None = None

    def for_subject(self, noted: str | None) -> "Plan":
        """The subject that was asked for, else the one that the source has, else the usual one."""
        asked = self.options.subject
        subject = noted if noted and not asked else config.subject(asked)
        return replace(self, options=replace(self.options, subject=subject))

    @property
    def notes(self) -> Record:
        given = {name: getattr(self.options, name) for name in ("subject", "ses", "task", "run")}
        return {name: value for name, value in given.items() if value is not None}


@dataclass
class Save(Stage):
    """Save a session, or the records on stdin, until the time is up or Ctrl-C.

    If stdin is an empty pipe, as under cron, the session is saved. A session has one recording at a time. The
    command returns once the file is converted; a second Ctrl-C returns at once, and the conversion goes on.

    With --force, the old file stays if the source or the pipe fails, or if the samples end over 1 s early.
    neuro recover --force can then still finish the new one. To shorten a file on purpose, use --for. If
    another program replaces the file meanwhile, the recording is saved as NAME.recovered.jsonl.

    Examples:
      neuro record rest.jsonl --for 5s --pre 10s
      neuro record night.edf --background
      neuro record --stop
      neuro record morning.jsonl --source sim -s morning --for 5s
      neuro record study --subject 01 --ses 1 --task rest --run 1 --for 5s
    """

    target: str | None = Option(
        None,
        "Where to save: .jsonl, .edf, .fif, .csv, … or a BIDS folder. Without one: under the home.",
        "[FILE]",
        is_argument=True,
    )
    seconds: float | None = FOR
    pre: float | None = duration(None, "Begin this far in the past, up to 60 s.", ignores_input=True)
    background: bool = Option(False, "Return at once; the daemon goes on.", ignores_input=True)
    stop: bool = Option(False, "Finish the session's recording.", ignores_input=True)
    source: str | None = replace(SOURCE, ignores_input=True)
    options: dict[str, str] | None = SOURCE_OPTIONS
    subject: str | None = SUBJECT
    ses: str | None = Option(None, "Which visit of a study, like 1 or pre.", "NAME")
    task: str | None = Option(None, "What the subject is doing.", "NAME")
    number: int | None = Option(None, "Which repeat of the task.", "N", int, flags="--run", within=(0, 10**9))
    packed: bool = PACKED
    force: bool = FORCE

    role = "sink"
    writes = ("recorded",)
    takes: ClassVar = {"session": SESSION}

    def run(self, source: Input) -> Iterator[Record]:
        if self.stop:
            yield stop_recording(source.session)
            return
        if (past := self.pre or 0.0) > RING_SECONDS:
            raise UsageError("usage", f"--pre reaches back at most {RING_SECONDS:g} s", "Ask for less.")
        path = destination(self.target, config.session_name(source.session))
        options = ExportOptions(self.force, self.subject, self.task, self.number, self.packed, ses=self.ses)
        plan = Plan(path, options, self.seconds)
        if waiting := len(captures.interrupted()):
            warn(f"{waiting} interrupted recording(s) wait to be finished with: neuro recover")
        is_daemons = self.background or self.source or self.pre is not None
        from_stdin = source.kind == "stdin" and not is_daemons and stdin_has_data()
        with self.progress_bar(f"Recording to {path.name}", not self.background) as update:

            def show(state: Record) -> None:
                if (converted := state.get("converted")) is not None:
                    update(converted, state["duration"] or None, "ended; converting")
                    return
                note = f"{format_duration(state['duration'])}, {state['labels']} label(s); Ctrl-C ends it"
                update(state["duration"], plan.duration and plan.duration + past, note)

            if from_stdin:
                piped = _piped(must_be_whole=self.force and os.path.exists(path))  # noqa: PTH110
                saved = record_pipe(plan, piped, show, is_whole=stdin_is_file())
            elif source.kind in ("file", "records"):
                with source.open() as records:
                    saved = record_pipe(plan, records, show)
            else:
                saved = record_session(
                    plan,
                    source.session,
                    pre=past,
                    source=self.source,
                    options=self.options,
                    background=self.background,
                    progress=show,
                )
        yield saved


def _piped(must_be_whole: bool) -> Iterator[Record]:
    """A torn last line shows that the program before was killed."""
    yield from (records := StdinRecords(needs_header=True))
    if must_be_whole and records.reader.is_cut_short:
        raise records.reader.broken("it is cut short")


def destination(file: str | None, session: str) -> Path:
    if file == "-":
        raise UsageError("bad-file", "record writes to a file", "To write to stdout, use: neuro stream")
    return captures.new_home_recording(session) if file is None else Path(file).expanduser().absolute()


def _checked_capture(plan: Plan) -> Capture:
    """Where the records will go. Whatever is wrong with the target is found before any device is woken."""
    path, options = plan.path, plan.options
    is_device = os.path.exists(path) and not (path.is_file() or path.is_dir())  # noqa: PTH110 (never raises)
    is_plain = options.format is None and (is_device or path.suffix.lower() in PLAIN_SUFFIXES)
    is_tree = False
    if is_device and is_plain:
        if not options.force:
            raise file_error(path, FileExistsError(0, "it already exists"), "write")
    elif is_plain:
        if os.path.isdir(path):  # noqa: PTH112
            raise file_error(path, IsADirectoryError(0, "it is a folder"), "write")
        check_target(path, replace(options, format="jsonl"))
    else:
        is_tree = check_target(path, options) == "bids"
        check_side_files(path, options)
    for other in captures.under_way():
        same_run = all(other.options.get(name) == value for name, value in plan.notes.items())
        if other.target == path and (same_run or not is_tree):
            raise NeuroError("file-busy", f"{path} is being recorded to", "Choose another name or --run.")
    store.keep_up(store_path())  # it is recordings that fill a disk
    if is_plain and not path.is_file():
        return Capture(path, path, asdict(options))
    capture = captures.beside(path, asdict(options))
    if is_tree and not os.access(path.parent, os.W_OK):
        capture.path = captures.beside(path / path.name, {}).path
    return capture


def record_session(
    plan: Plan,
    session: str | None = None,
    *,
    pre: float = 0.0,
    source: str | None = None,
    options: dict[str, str] | None = None,
    background: bool = False,
    progress: Progress | None = None,
) -> Record:
    """Has the daemon record. Unless in the `background`, returns when the target exists.

    An interrupt ends the recording properly, and is no failure.
    """
    name = config.session_name(session)
    sessions.require_own(name, plan.options.subject)
    running = sessions.status(name)
    plan = plan.for_subject(running.get("subject") if running["state"] != "stopped" else None)
    capture = _checked_capture(plan)
    connection, to_start = connect_for_reading(name, source, options, plan.options.subject)
    wanted = selection(duration=plan.duration, packed=plan.options.packed)
    with connection:
        if progress and not background:
            connection.on_converting = progress
        state = connection.request(
            "record",
            timeout=None,
            session=name,
            capture=capture.to_json(),
            notes=plan.notes,
            selection=wanted,
            pre=pre,
            source=to_start,
            background=background,
        )
        try:
            while state["active"] and not background:
                if progress:
                    progress(state)
                state = connection.receive()
        except KeyboardInterrupt:
            connection.send(END)
            while state["active"]:
                state = connection.receive()
    return state


def stop_recording(session: str | None = None) -> Record:
    return sessions.ask("record_stop", session)


def record_pipe(
    plan: Plan, records: Iterable[Record], progress: Progress | None = None, is_whole: bool = False
) -> Record:
    """Writes records that come from another program. An interrupt ends it properly.

    Only a finished one replaces a file: its records were complete, or a running session's.
    `is_whole` says that they come straight from a file, so that no program can have broken off.
    """
    rest = iter(records if plan.duration is None else files.take_seconds(records, plan.duration))
    first = next(rest, None)
    if first is None:
        raise NeuroError("nothing-recorded", "no record came in that time", "Give a longer --for.")
    if first["type"] == "error":
        raise NeuroError.from_record(first)
    refuse_merged(first)
    noted = first.get("subject") if first["type"] == "header" else None
    if "sid" in first and (asked := config.subject(plan.options.subject)):
        refuse_other_subject(first.get("session"), noted, asked)
        if not noted:
            with contextlib.suppress(NoSessionError):
                sessions.ask("claim", str(first.get("session")), sid=first["sid"], subject=asked)
    plan = plan.for_subject(noted if isinstance(noted, str) else None)
    capture = _checked_capture(plan)
    state = Recorded(type="recorded", path=str(plan.path), duration=0.0, labels=0, gaps=0)
    try:
        pipe = _capture_pipe(capture, plan, _counted(chain([first], rest), state, progress))
        warnings, failure = capture.secure(pipe.size), pipe.failure
        state |= {"path": str(capture.target), "bytes": pipe.size}
        # Results may well end before their signal does, so only samples show that a pipe broke off.
        if capture.replaces and pipe.is_finished and pipe.has_samples and not (pipe.is_live or is_whole):
            failure = _shortfall(capture, plan, first, state["duration"])
        if capture.replaces and (failure or not pipe.is_finished):
            raise not_replaced(capture, failure)
        if capture.direct:
            note_finished([capture.path], capture.path, state["duration"], plan.notes)
            capture.forget()
        else:
            converted = _convert(
                capture, lambda done: progress and progress({**state, "converted": done}), failure
            )
            state = {**state, **unchecked(converted)}
    finally:
        capture.release()
    if failure:
        raise failure
    if warnings:
        state["warnings"] = [*warnings, *state.get("warnings", ())]
    return {**state, "active": False}


@dataclass
class _Pipe:
    size: int = 0
    is_finished: bool = False
    is_live: bool = False
    has_samples: bool = False
    failure: NeuroError | None = None
    """What ended the records. Those before it are still worth saving."""


def _capture_pipe(capture: Capture, plan: Plan, records: Iterable[Record]) -> _Pipe:
    fd, pipe = capture.begin(), _Pipe()
    try:
        capture.sync()
        for record in records:
            if record["type"] == "header":
                record = {key: value for key, value in record.items() if key != "until"} | dict(plan.notes)
                record.setdefault("version", __version__)
            line = encode(record, plan.options.packed)
            write_all(fd, line)
            pipe.size += len(line)
            pipe.has_samples = pipe.has_samples or record["type"] in SAMPLE_TYPES
            pipe.is_live = pipe.is_live or is_from_running_session(record)
        pipe.is_finished = True
    except (KeyboardInterrupt, BrokenPipeError):
        pipe.is_finished = pipe.is_live
        with contextlib.suppress(OSError):  # it may have come between a line and its count
            os.ftruncate(fd, min(pipe.size, os.fstat(fd).st_size))
    except NeuroError as error:
        pipe.failure = error
    except OSError as error:
        with contextlib.suppress(OSError):
            os.ftruncate(fd, pipe.size)
        capture.secure(pipe.size)
        raise write_failed(capture, error) from error
    finally:
        os.close(fd)
    return pipe


def _shortfall(capture: Capture, plan: Plan, header: Record, seconds: float) -> NeuroError | None:
    """A program that is killed between two lines reports nothing, so only the length of its signal tells.

    That is due to last `until` its header says; else, if it begins as the file it replaces does, as long as that.
    """
    from neurocli.formats.readers import open_recording

    came = open_recording(capture.path)
    due = header["until"] - came.start if is_number(header.get("until")) else 0.0
    with contextlib.suppress(NeuroError, OSError):
        earlier = None if due else open_recording(capture.target)
        if earlier and (earlier.start, earlier.header.get("source")) == (came.start, header.get("source")):
            due = earlier.duration or files.inspect(capture.target)["duration"]
    if seconds >= (due := min(due, plan.duration or due)) - _SLACK_SECONDS:
        return None
    return NeuroError("cut-short", f"the input ended after {seconds:.1f} s of {due:.1f} s")


def _convert(capture: Capture, progress: Callable[[float], object], failure: NeuroError | None) -> Record:
    """In a process of its own, which a second interrupt leaves to finish."""
    child = subprocess.Popen(
        conversion_command(capture),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        pass_fds=() if capture.lock is None else (capture.lock,),
        start_new_session=True,
    )
    last: Record = {"type": "converting"}
    for last in map(decode, child.stdout or ()):
        if last["type"] == "converting":
            progress(last["done"])
    status = child.wait()
    if last["type"] == "converting":
        raise not_converted(capture, f"the conversion ended with status {status}")
    if is_a(last, Error):
        raise failure if failure and last["code"] == "nothing-recorded" else NeuroError.from_record(last)
    return dict(last["target"])


def _counted(records: Iterable[Record], state: Recorded, progress: Progress | None) -> Iterator[Record]:
    streams: Record = {}
    first: float | None = None
    for record in records:
        kind = record["type"]
        if kind == "error":
            raise NeuroError.from_record(record)
        yield record
        if kind == "header":
            streams = record["streams"]
        elif kind in ("label", "gap"):
            state["labels" if kind == "label" else "gaps"] += 1
        elif kind not in ("state", "stim") and is_number(end := record.get("t")):
            first = record["t"] if first is None else first
            if kind in SAMPLE_TYPES:
                end += sample_count(record["data"], len(streams[kind]["channels"])) / streams[kind]["rate"]
            state["duration"] = max(state["duration"], round(end - first, 6))
        if progress:
            progress(state)


def waiting(file: str | None = None) -> list[Capture]:
    """Every interrupted recording of this home, or just `file`."""
    if file is None:
        return captures.interrupted()
    return [captures.capture_at(Path(os.path.abspath(checked_file(Path(file)))))]  # noqa: PTH100 (keeps links)


def describe(capture: Capture) -> Interrupted:
    info = capture.path.stat()
    return {
        "type": "interrupted",
        "path": str(capture.target),
        "capture": str(capture.path),
        "bytes": info.st_size,
        "modified": info.st_mtime,
    }


def recover(
    capture: Capture, to: str | None = None, force: bool = False, progress: FractionDone | None = None
) -> Record:
    """Finishes one recording, into `to` if that is given. Its `outcome` is `recovered`, `whole` or `empty`."""
    # The --force of a recording was meant for the file that was there at that time.
    capture = replace(capture, options={**capture.options, "force": force})
    try:
        capture.claim()
        return _finish(
            capture, Path(to).expanduser().absolute() if to else None, progress or (lambda _: None)
        )
    except OSError as error:
        raise file_error(capture.path, error) from error
    finally:
        capture.release()


def _finish(capture: Capture, to: Path | None, progress: FractionDone) -> Record:
    from neurocli.formats.readers import open_recording
    from neurocli.formats.summary import summarise

    path, is_ours = capture.path, capture.lock is not None
    result: Recovered = {"type": "recovered", "capture": str(path), "path": str(to or capture.target)}
    if is_ours and (not is_jsonl(path) if capture.direct else discard_if_empty(capture)):
        capture.forget()
        return {**result, "outcome": "empty"}
    with path.open("rb") as file:
        compressed = file.read(2) == GZIP_MAGIC
    if not (compressed or is_jsonl(path)):
        raise NeuroError(
            "not-jsonl",
            f"{path} does not begin with a whole JSON Lines record, so it cannot be recovered",
            "To save what can be read of another format, use: neuro export FROM TO",
        )
    damaged = _is_cut(path) if compressed else mend(path, warn)
    if compressed and damaged and to is None:  # an archive cannot be mended in place
        to = path.with_name(f"{path.name.removesuffix('.gz').removesuffix('.jsonl')}.recovered.jsonl.gz")
    summary = summarise(open_recording(path), progress)
    result |= {"duration": summary["duration"], "labels": summary["labels"], "gaps": summary["gaps"]}
    if capture.direct and to in (None, path):
        capture.forget()
        outcome = "recovered" if damaged or is_ours else "whole"
        if outcome == "recovered":
            note_finished([path], path, summary["duration"], capture.options)
        return {**result, "outcome": outcome, "bytes": path.stat().st_size}
    keep = capture.direct  # the user's own file, not a capture
    capture.target = to or capture.target
    return {**result, "outcome": "recovered", **convert(capture, progress, keep), "path": str(capture.target)}


def _is_cut(archive: Path) -> bool:
    complaints: list[str] = []
    with open_bytes(archive, None, complaints.append) as content:
        while content.read(1 << 20):
            pass
    return bool(complaints)
