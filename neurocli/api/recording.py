"""Recording a session, or records from a pipe."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from neurocli import config
from neurocli.api import files
from neurocli.api.sessions import ask
from neurocli.api.streams import connect_for_reading, selection
from neurocli.daemon.wire import END
from neurocli.errors import NeuroError, UsageError, file_error
from neurocli.records.codec import sample_count
from neurocli.records.types import SAMPLE_TYPES, Record, is_number

Progress = Callable[[Record], None]
_OTHER_FORMATS = (".edf", ".bdf", ".fif", ".vhdr", ".csv", ".tsv", ".parquet", ".gz", ".xdf", ".set")


@dataclass(frozen=True)
class Plan:
    path: Path
    force: bool = False
    duration: float | None = None
    packed: bool = False


def destination(file: str | None, session: str, force: bool) -> Path:
    """Where to record, checked before any device is woken."""
    if file is None:
        stem = f"{time.strftime('%Y%m%d-%H%M%S')}-{session}"
        names = (
            config.folder("recordings") / f"{stem}{f'-{i}' if i > 1 else ''}.jsonl" for i in range(1, 999)
        )
        return next(name for name in names if not name.exists())
    if file == "-":
        raise UsageError("bad-file", "record writes to a file", "To write to stdout, use: neuro stream")
    path = Path(file).expanduser().absolute()
    if path.suffix.lower() in _OTHER_FORMATS:
        raise UsageError(
            "bad-format", f"record writes JSON Lines, not {path.suffix}", "End the name in .jsonl."
        )
    if path.is_dir():
        raise file_error(file, IsADirectoryError(0, "it is a folder"), "write")
    if path.exists() and not force:
        raise file_error(file, FileExistsError(0, "it already exists"), "write")
    return path


def record_session(
    plan: Plan,
    session: str | None = None,
    *,
    pre: float = 0.0,
    source: str | None = None,
    options: dict[str, str] | None = None,
    subject: str | None = None,
    background: bool = False,
    progress: Progress | None = None,
) -> Record:
    """Has the daemon record. Unless in the `background`, returns when the file is finished.

    An interrupt ends the recording properly, and is no failure.
    """
    name = config.session_name(session)
    connection, to_start = connect_for_reading(name, source, options, subject)
    wanted = selection(duration=plan.duration, packed=plan.packed)
    with connection:
        state = connection.request(
            "record",
            timeout=None,
            session=name,
            path=str(plan.path),
            force=plan.force,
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
    return ask("record_stop", session)


def record_pipe(plan: Plan, records: Iterable[Record], progress: Progress | None = None) -> Record:
    """Writes records that come from another program. An interrupt ends it properly."""
    state = {
        "type": "recorded",
        "path": str(plan.path),
        "duration": 0.0,
        "labels": 0,
        "gaps": 0,
        "active": True,
    }
    if plan.duration is not None:
        records = files.take_seconds(records, plan.duration)
    try:
        files.write(_counted(records, state, progress), plan.path, packed=plan.packed, force=plan.force)
    except KeyboardInterrupt:
        if not plan.path.exists():
            raise
    return {**state, "bytes": plan.path.stat().st_size, "active": False}


def _counted(records: Iterable[Record], state: dict[str, Any], progress: Progress | None) -> Iterator[Record]:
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
            state[f"{kind}s"] += 1
        elif kind not in ("state", "stim") and is_number(end := record.get("t")):
            first = record["t"] if first is None else first
            if kind in SAMPLE_TYPES:
                end += sample_count(record["data"], len(streams[kind]["channels"])) / streams[kind]["rate"]
            state["duration"] = max(state["duration"], round(end - first, 6))
        if progress:
            progress(state)
