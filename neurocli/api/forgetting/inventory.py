"""Everything that the home and the store hold, and how each is forgotten.

A new file, folder or table goes in `HOME` or `TABLES`. The tests fail until it is there.
"""

import html
import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from neurocli import config
from neurocli.api import reports
from neurocli.api.forgetting.erasure import Erasure
from neurocli.decoding import decode_text
from neurocli.formats import captures
from neurocli.history.recordings import facts_of, is_in_home, own_files
from neurocli.history.sessions import entries
from neurocli.history.store import Store
from neurocli.records.blocks import folded, folded_texts
from neurocli.records.files import is_abandoned, replace_file, turn_in
from neurocli.records.types import Record
from neurocli.stages.baseline import signals_of, subject_of
from neurocli.stim.ledger import forget_session


@dataclass(frozen=True)
class Holds:
    """An entry of the home with a person's words or signal. `forget` is given its path, which may not exist.

    It is called for each session that is deleted, and once more, with no session, for a subject.
    """

    forget: Callable[[Erasure, Path], None]


@dataclass(frozen=True)
class Impersonal:
    """An entry of the home that deleting has nothing to do for."""

    why: str


@dataclass(frozen=True)
class Table:
    """How the rows of a table go."""

    with_parent: str | None = None
    """The table whose rows take these with them, by a foreign key or a trigger."""
    by_subject: bool = False
    """Whether it has a column `subject`, by which rows of no session are found."""


def _json(path: Path) -> Any:
    """Empty if it is missing or spoiled."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}


def _recordings(erasure: Erasure, _: Path) -> None:
    erasure.remove(path for row in erasure.recordings for path in own_files(row))
    for row in (*erasure.recordings, *erasure.spared):
        erasure.left += map(Path, (row["path"], *facts_of(row)["files"]))
    erasure.left += erasure.piped_copies()


def _captures(erasure: Erasure, _: Path) -> None:
    """A full disk may have had no room for a ticket."""
    strays = map(captures.capture_at, (config.home() / "recordings").glob("*.capture*.jsonl"))
    for capture in [*captures.unfinished(), *strays]:
        if erasure.owns_stream(Erasure.facts_of(capture)):
            erasure.look_beside(capture.path)
            erasure.look_beside(capture.target)
            erasure.remove([capture.path]) if is_in_home(capture.path) else erasure.left.append(capture.path)
            capture.forget()


def _notes_of_files(erasure: Erasure, folder: Path) -> None:
    for path in sorted(folder.glob("*")):
        note = _json(path)
        if erasure.owns_stream(note) or erasure.paths & {*note.get("files", ())}:
            files = [Path(name) for name in note.get("files", ())]
            erasure.left += files
            for file in files:
                erasure.look_beside(file)
            path.unlink(missing_ok=True)


def _event_logs(erasure: Erasure, _: Path) -> None:
    erasure.remove(erasure.event_logs)


def _names_in_pictures(erasure: Erasure) -> list[str]:
    """A picture of a file goes by the file's name."""
    return [*([erasure.session.sid] if erasure.session else []), *(Path(path).name for path in erasure.paths)]


def _reports(erasure: Erasure, folder: Path) -> None:
    erasure.remove(path for name in _names_in_pictures(erasure) for path in reports.reports_of(name))
    if erasure.session and (phrases := erasure.phrases(erasure.session.subject)):
        stored = {reports.slug(entry.sid) for entry in entries(erasure.db)}
        for path in sorted(folder.glob("*.html")):
            if stored.isdisjoint(reports.sessions_in(path)):  # of a file that may be a copy of the session
                page = folded(html.unescape(path.read_text("utf-8", "replace")))
                erasure.remove([path] if any(f">{phrase}<" in page for phrase in phrases) else [])


def _plots(erasure: Erasure, _: Path) -> None:
    erasure.remove(path for name in _names_in_pictures(erasure) for path in reports.plots_of(name))


def _baselines(erasure: Erasure, folder: Path) -> None:
    if not erasure.session:
        return erasure.remove([folder / str(erasure.subject)])
    for path in sorted(folder.glob("*/*.json")):
        stored, subject = _json(path), subject_of(path.parent)
        origins = [{"sid": stored.get("sid"), "path": stored.get("source")}, *stored.get("made_from", ())]
        is_of_it = any(erasure.owns(one["sid"], subject) or one["path"] in erasure.paths for one in origins)
        # The first format named no session.
        is_alike = "sid" not in stored and stored.get("source") == erasure.session.source
        if is_of_it or (is_alike and erasure.was_running(subject, stored.get("created", 0))):
            erasure.remove([*signals_of(path), path])
    return None


def _decoders(erasure: Erasure, folder: Path) -> None:
    if not erasure.session:
        return erasure.remove([folder / str(erasure.subject)])
    for path in sorted(folder.glob("*/*.json")):
        origins, subject = _json(path).get("made_from", ()), subject_of(path.parent)
        if any(erasure.owns(one["sid"], subject) or one["path"] in erasure.paths for one in origins):
            erasure.remove([path])
    return None


def _tainted(erasure: Erasure) -> Iterator[tuple[Path, int | None, str]]:
    """Each conversation that drew on the session, where it first did, and the text from there on, folded.

    One that only has the words of a label, perhaps by chance, comes with no place.
    """
    assert erasure.session
    session = erasure.session
    for folder in sorted((config.home() / "conversations").glob("*")):
        subject = subject_of(folder)
        is_own = subject in (None, session.subject)
        mentioned, quoted = erasure.mentions(subject), erasure.quotations(subject)
        for path in sorted(folder.glob("*.jsonl")):
            offset, start, typed, said = 0, None, "", []
            is_doubtful = False
            for line in path.read_bytes().split(b"\n"):
                try:
                    turn = dict(json.loads(line))
                except (ValueError, TypeError):  # torn
                    turn = {"prompt": decode_text(line), "time": session.began}
                typed += f" {_text(turn.get('prompt'))}"
                text, time = _text(turn.get("prompt"), turn.get("messages")), turn.get("time", 0)
                could_know = is_own and (time >= session.began or session.kind == "imported")
                if start is None and (
                    session.sid.encode() in line
                    or (could_know and _repeats_a_label(turn, typed, mentioned, quoted))
                    or (
                        "sessions" not in turn and turn.get("snapshot") and erasure.was_running(subject, time)
                    )
                ):
                    start = max(offset - 1, 0)
                is_doubtful = is_doubtful or bool(could_know and mentioned.search(text))
                said += [] if start is None else [text]
                offset += len(line) + 1
            if start is not None or is_doubtful:
                yield path, start, " ".join(said)


def _text(*parts: Any) -> str:
    return folded_texts(list(parts))


def _repeats_a_label(turn: Record, typed: str, mentioned: re.Pattern[str], quoted: re.Pattern[str]) -> bool:
    """For a turn that does not name the session. `typed` is all that the person has said so far."""
    messages = turn.get("messages") or []
    if "sessions" in turn:  # the model was told of no others, but by a tool or in the prompt
        return bool(quoted.search(_text([one for one in messages if one["role"] != "assistant"])))
    # The first format does not say what the model was told, so a word that it came up with is suspect.
    text = _text(turn.get("prompt"), messages)
    unprompted = any(words not in typed for words in mentioned.findall(text))
    return bool(quoted.search(text) or (turn.get("private") and unprompted))


def _conversations(erasure: Erasure, folder: Path) -> None:
    """Each is cut back to before it drew on the session, since any later answer may repeat that."""
    if not erasure.session:
        return erasure.remove([folder / str(erasure.subject)])
    for path, start, _ in _tainted(erasure):
        if start is None:
            erasure.left.append(path)
        elif start == 0:
            erasure.remove([path])
        else:
            before = path.stat()
            os.truncate(path, start)
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))  # the latest must stay the latest
            erasure.edited.append(path)
    return None


def _unnamed_memory(erasure: Erasure, path: Path) -> None:
    if erasure.session and path.is_file():
        _cut_from_memory(erasure, path, None)


def _memories(erasure: Erasure, folder: Path) -> None:
    if not erasure.session:
        erasure.remove([folder / str(erasure.subject)])
    elif (subject := erasure.session.subject) and (path := folder / subject / "memory.md").is_file():
        _cut_from_memory(erasure, path, subject)


def _cut_from_memory(erasure: Erasure, path: Path, subject: str | None) -> None:
    """Notes go that name the session, or in which the companion quoted it. What the person wrote stays."""
    assert erasure.session
    sid, quoted = erasure.session.sid, erasure.mentions(subject)
    said = " ".join(text for _, start, text in _tainted(erasure) if start is not None)
    with turn_in(config.home()):
        lines = decode_text(path.read_bytes()).encode().splitlines(keepends=True)
        notes = [folded(line.decode()) for line in lines]
        goes = [sid in note or bool(quoted.search(note) and note in said) for note in notes]
        if any(goes):
            kept = b"".join(line for line, gone in zip(lines, goes, strict=True) if not gone)
            replace_file(path.resolve(), kept)
            erasure.edited.append(path)
    if any(quoted.search(note) and not gone for note, gone in zip(notes, goes, strict=True)):
        erasure.left.append(path)


def _consent(erasure: Erasure, path: Path) -> None:
    answers = [] if erasure.session else _json(path)
    if len(kept := [one for one in answers if one.get("subject") != erasure.subject]) < len(answers):
        replace_file(path, json.dumps(kept, indent=1).encode())
        erasure.edited.append(path)


def _named_for_subject(erasure: Erasure, folder: Path) -> None:
    """Files like SUBJECT.ANYTHING."""
    if not erasure.session:
        erasure.remove(path for path in folder.glob("*") if path.stem == erasure.subject)


def _resonance(erasure: Erasure, folder: Path) -> None:
    _named_for_subject(erasure, folder)
    for path in sorted(folder.glob("*.txt")):
        if erasure.was_running(None if path.stem == "_" else path.stem, path.stat().st_mtime):
            erasure.remove([path])


def _pulses(erasure: Erasure, _: Path) -> None:
    if erasure.session:
        erasure.pulses_kept = forget_session(erasure.session.sid)


def _studies(erasure: Erasure, folder: Path) -> None:
    """Visits in a seal are named SID.SUBJECT.VISIT.ATTEMPT. The study's own folder is the researcher's."""
    for seal in sorted(folder.glob("*")):
        study = Path(_json(seal / "seal.json").get("folder", seal))
        for path in sorted(seal.glob("*/*.*.jsonl")):
            sid, subject = path.name.split(".")[:2]
            if erasure.owns(sid, subject):
                erasure.remove([path])
                erasure.left += [study / f"sub-{subject}", *study.glob(f"sourcedata/sub-{subject}")]
                named = ("study.toml", "participants.tsv", "report.md", "sourcedata/study-log.jsonl")
                erasure.left += [*(study / name for name in named), *study.glob("derivatives/outcomes.csv")]


def _cache(_: Erasure, folder: Path) -> None:
    """Its results do not say whose they are, and can be made again. Those of a running batch are in use."""
    for path in folder.rglob("*"):
        if path.is_file() and (path.suffix != ".part" or is_abandoned(path)):
            path.unlink(missing_ok=True)


def _log(_: Erasure, path: Path) -> None:
    """It quotes whatever pipelines print, with no session's id. The daemon only ever appends."""
    with suppress(FileNotFoundError):
        os.truncate(path, 0)


def _monitors(erasure: Erasure, folder: Path) -> None:
    for path in () if erasure.session else sorted(folder.glob("*.json")):
        if _json(path).get("subject") == erasure.subject:
            if is_abandoned(path):
                erasure.remove([path, path.with_suffix(".html")])
            else:
                erasure.left.append(path)


def _settings(erasure: Erasure, path: Path) -> None:
    if not erasure.session and config.setting("subject") == erasure.subject:
        erasure.left.append(path)


_BY_TABLES = Impersonal("the store is forgotten as TABLES says")

# In this order. What makes room comes first, and the memory is judged by the conversations before they are cut.
HOME: dict[str, Holds | Impersonal] = {
    "recordings": Holds(_recordings),
    "captures": Holds(_captures),
    "cache": Holds(_cache),
    "daemon.log": Holds(_log),
    "daemon.log.1": Holds(_log),
    "reports": Holds(_reports),
    "plots": Holds(_plots),
    "baselines": Holds(_baselines),
    "decoders": Holds(_decoders),
    "finished": Holds(_notes_of_files),
    "exports": Holds(_notes_of_files),
    "memory.md": Holds(_unnamed_memory),
    "memory": Holds(_memories),
    "conversations": Holds(_conversations),
    "consent.json": Holds(_consent),
    "companion": Holds(_named_for_subject),
    "avoid": Holds(_named_for_subject),
    "resonance": Holds(_resonance),
    "stim": Holds(_pulses),
    "studies": Holds(_studies),
    "monitors": Holds(_monitors),
    "config.toml": Holds(_settings),
    "events": Holds(_event_logs),
    "history.db": _BY_TABLES,
    "history.db-journal": _BY_TABLES,  # for a moment, while a new store turns to WAL
    "history.db-wal": _BY_TABLES,
    "history.db-shm": _BY_TABLES,
    "keys.json": Impersonal("the user's keys"),
    "serve.token": Impersonal("a random token"),
    "plugins": Impersonal("the user's own code"),
    "protocols": Impersonal("the user's own protocols"),
    "run": Impersonal("locks, the socket and reserved space"),
}

_WITH_SESSION = Table("sessions")
TABLES: dict[str, Table] = {
    "sessions": Table(by_subject=True),
    "minutes": _WITH_SESSION,
    "epochs": _WITH_SESSION,
    "labels": Table("sessions", by_subject=True),
    "corrections": _WITH_SESSION,
    "events": _WITH_SESSION,
    "sleep_epochs": _WITH_SESSION,
    "signatures": _WITH_SESSION,
    "replies": _WITH_SESSION,
    "journals": _WITH_SESSION,
    "comparisons": _WITH_SESSION,
    "meanings": Table("labels"),
    "label_words": Table("labels"),
    "recordings": Table("sessions", by_subject=True),
    "protocol_runs": Table("sessions", by_subject=True),
    "protocol_offers": Table(by_subject=True),
}


def sids_with_traces_of(db: Store, subject: str) -> set[str]:
    """The sessions in which that person was recorded, labelled, calibrated or guided."""
    rows = db.execute(
        "SELECT sid FROM sessions WHERE id IN (SELECT session FROM recordings WHERE subject = ?1"
        " UNION SELECT session FROM protocol_runs WHERE subject = ?1)",
        (subject,),
    )
    found = {sid for (sid,) in rows}
    found |= {
        facts["sid"] for facts in map(Erasure.facts_of, captures.unfinished()) if facts["subject"] == subject
    }
    found |= {_json(path).get("sid") for path in (config.home() / "baselines" / subject).glob("*.json")}
    mark = f'"subject":"{subject}"'.encode()
    unnamed = "SELECT sid, file FROM journals JOIN sessions ON sessions.id = session WHERE subject ISNULL"
    for sid, name in db.execute(unnamed).fetchall():
        with suppress(FileNotFoundError):
            found |= {sid} if mark in (config.home() / "events" / name).read_bytes() else set()
    return found
