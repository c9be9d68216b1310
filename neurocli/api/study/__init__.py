"""A study: its folder, which is a BIDS tree with a log, and its seal, which is in the home.

While a study is blind, nothing that depends on an arm is written to its folder, its sessions or the history.
The seal has the seed, and a file for each attempt at a visit with what the person was given.
"""

import contextlib
import getpass
import hashlib
import os
import secrets
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson
import tomlkit

from neurocli import config
from neurocli.api.study import design as designs
from neurocli.errors import NeuroError, UsageError, file_error, suggest
from neurocli.records.codec import decode, encode
from neurocli.records.files import create_recording_file, replace_file, turn_in, write_all
from neurocli.records.practice import Allocation, StudyEvent, StudyStatus, Visit
from neurocli.records.types import Record
from neurocli.stim.ledger import BLIND

LOG = Path("sourcedata", "study-log.jsonl")
REPORT = "report.md"
OUTCOMES = Path("derivatives", "outcomes.csv")


def append(path: Path, record: Record) -> None:
    """Adds a line that outlives a crash, also after a line that a crash tore."""
    try:
        with open(path, "ab+", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            is_torn = file.tell() and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n"
            write_all(file.fileno(), b"\n" * bool(is_torn) + encode(record))
            os.fsync(file.fileno())
    except OSError as error:
        raise file_error(path, error, "write") from error


def lines_of(path: Path) -> Iterator[Record]:
    """The whole records of a file, if it is there."""
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        for line in file:
            with contextlib.suppress(ValueError):
                yield decode(line)


class Study:
    """The study in a folder. Its state is read from its log each time, since two visits may run at once."""

    def __init__(self, folder: str | os.PathLike[str] = ".") -> None:
        path = Path(folder).expanduser().absolute()
        self.folder = path.parent if path.name == designs.FILE else path
        self.design = designs.read_design(self.folder)

    def events(self, event: str) -> list[Record]:
        """The entries of one kind in the log."""
        return [entry for entry in lines_of(self.folder / LOG) if entry.get("event") == event]

    def note(self, event: str, **facts: Any) -> None:
        """Adds an entry to the log."""
        append(self.folder / LOG, {**StudyEvent(type="study_event", event=event, time=time.time()), **facts})

    def attempts(self) -> list[Record]:
        """The latest `visit` record of each attempt, in the order in which they began."""
        visits = (entry for entry in lines_of(self.folder / LOG) if entry["type"] == "visit")
        return list(
            {(visit["subject"], visit["visit"], visit["attempt"]): visit for visit in visits}.values()
        )

    def enrolled(self) -> list[str]:
        """In the order of enrolment, which is that of the allocation."""
        return list(dict.fromkeys(visit["subject"] for visit in self.attempts()))

    def completed(self, subject: str) -> list[Record]:
        """That person's finished visits."""
        return [one for one in self.attempts() if one["subject"] == subject and one["state"] == "completed"]

    @property
    def is_blind(self) -> bool:
        """Unblinding one person leaves the study blind."""
        return self.design.blind and all(entry["subject"] for entry in self.events("unblinded"))

    def require_listed(self, subject: str) -> None:
        """Refuses a name that is not in the file."""
        if subject not in self.design.people:
            hint = f"{suggest(subject, self.design.people, 'People')} More can be added in {designs.FILE}."
            raise UsageError("not-in-study", f"{subject!r} is not in the study", hint)

    def check(self) -> None:
        """The whole file, and that it is as it was when the first person was enrolled."""
        designs.check(self.design, self.folder)
        self.require_unchanged()

    def require_unchanged(self) -> None:
        """An edit could change who is in which arm, or choose the outcome after the data."""
        for entry in self.events("fixed")[:1]:
            now = designs.fixed_part(self.design, self.folder)
            if changed := [key for key, value in entry["design"].items() if now.get(key) != value]:
                raise NeuroError(
                    "study-changed",
                    f"{', '.join(changed)} changed after the first person was enrolled",
                    f"Put it back as {self.folder / LOG} has it.",
                )

    def seal_up(self, seed: int | None = None) -> None:
        """Draws the seed, unless there is one. The log gets a salted digest, which proves it later."""
        with turn_in(self.folder):
            if self.events("sealed"):
                return
            name, chosen = secrets.token_hex(6), secrets.randbits(62) if seed is None else seed
            secret = orjson.dumps({"seed": chosen, "salt": secrets.token_hex(16), "folder": str(self.folder)})
            try:
                (self.folder / LOG).parent.mkdir(mode=0o700, exist_ok=True)
                (config.folder("studies") / name).mkdir(mode=0o700)
                with (self.folder / ".bidsignore").open("a", encoding="utf-8") as ignored:
                    ignored.write(f"\n{designs.FILE}\n{REPORT}\n")
            except OSError as error:
                raise file_error(self.folder, error, "write") from error
            replace_file(config.home() / "studies" / name / "seal.json", secret)
            self.note("sealed", seal=name, digest=hashlib.sha256(secret).hexdigest(), chosen=seed is not None)

    @property
    def seal(self) -> Path:
        """Its folder in the home."""
        return config.home() / "studies" / config.checked_name(self.events("sealed")[0]["seal"], "seal")

    @property
    def seed(self) -> int:
        """From the seal, which must be the one that the log has the digest of."""
        secret = b""
        with contextlib.suppress(OSError):
            secret = (self.seal / "seal.json").read_bytes()
        if hashlib.sha256(secret).hexdigest() != self.events("sealed")[0]["digest"]:
            hint = "Use the NEURO_HOME in which the study was made, or restore that folder from a backup."
            raise NeuroError("seal-lost", f"the study's seal in {self.seal} is missing or altered", hint)
        return int(orjson.loads(secret)["seed"])

    def arms(self) -> dict[str, str]:
        """Each enrolled person's arm. It is not for showing while the study is blind."""
        people = self.enrolled()
        seed = self.seed if people else 0
        return {subject: self.design.arm_at(place, seed) for place, subject in enumerate(people)}

    def given(self, visit: Record) -> Path:
        """The file with what an attempt's loop did, and its outcome."""
        name = "{sid}.{subject}.{visit}.{attempt}.jsonl".format_map(visit)
        places = [self.seal / BLIND / name, self.seal / "open" / name]
        return next(filter(Path.exists, places), places[not self.is_blind])


def new(
    folder: str,
    people: int = 20,
    visits: int = 5,
    source: str | None = None,
    seed: int | None = None,
    duration: str = "10m",
    calibration: str = "60s",
) -> StudyStatus:
    """Writes a study's file to be edited, and seals the seed of its allocation. No file is replaced."""
    path = Path(folder).expanduser().absolute()
    if not (1 <= people <= designs.MAX_PEOPLE and 1 <= visits <= designs.MAX_VISITS):
        limits = f"1 to {designs.MAX_PEOPLE:,} people and 1 to {designs.MAX_VISITS:,} visits"
        raise UsageError("usage", f"a study has {limits}", "Like: --people 20 --visits 5")
    designs.check_length(duration)
    designs.check_length(calibration, is_calibration=True)
    values = {
        "title": path.name.encode(errors="replace").decode(),
        "people": [f"{number:0{max(2, len(str(people)))}}" for number in range(1, people + 1)],
        "visits": visits,
        "duration": duration,
        "calibration": calibration,
        "source": source or config.default_source() or "",
    }
    text = designs.TEMPLATE.format_map({key: tomlkit.item(one).as_string() for key, one in values.items()})
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if any(path.iterdir()):
            raise NeuroError("file-exists", f"{path} is not empty", "Name a new folder.")
        (path / "code").mkdir(mode=0o700)  # for a pilot or a protocol, which BIDS allows nowhere else
    except OSError as error:
        raise file_error(path, error, "write") from error
    with os.fdopen(create_recording_file(path / designs.FILE), "w", encoding="utf-8") as file:
        file.write(text)
    (study := Study(path)).seal_up(seed)
    return status(study)


def status(study: Study) -> StudyStatus:
    """Progress and data quality, once the whole file has been checked. Arms are null while it is blind."""
    study.check()
    design, attempts = study.design, study.attempts()
    arms = {} if study.is_blind else study.arms()
    people: dict[str, list[Record]] = {name: [] for name in (*design.people, *study.enrolled())}
    for visit in attempts:
        people[visit["subject"]].append(
            {key: visit.get(key) for key in ("visit", "attempt", "state", "clean")}
        )
    return {
        "type": "study",
        "title": design.title,
        "path": str(study.folder / designs.FILE),
        "blind": study.is_blind,
        "arms": list(design.arms),
        "outcome": design.outcome.metric,
        "visits": design.visits,
        "completed": sum(visit["state"] == "completed" for visit in attempts),
        "planned": design.visits * len(people),
        "people": [{"subject": name, "arm": arms.get(name), "attempts": own} for name, own in people.items()],
        "unblindings": [
            {key: e[key] for key in ("time", "subject", "reason")} for e in study.events("unblinded")
        ],
    }


def unblind(study: Study, subject: str | None = None, reason: str | None = None) -> list[Allocation]:
    """Everyone's arm, or one person's. It is logged before anything is shown; early, it needs a reason."""
    config.refuse_for_agent("unblind a study")
    study.require_unchanged()
    arms = study.arms()
    if not arms or (subject and subject not in arms):
        raise UsageError(
            "not-enrolled",
            f"{subject} is not enrolled" if subject else "nobody is enrolled",
            "See: neuro study status",
        )
    if study.is_blind:
        left = study.design.visits * len({*study.design.people, *arms})
        left -= sum(visit["state"] == "completed" for visit in study.attempts())
        if (left or subject) and not (reason and reason.strip()):
            why = "to unblind one person needs a reason" if subject else f"{left} visit(s) are still to come"
            raise UsageError("needs-reason", why, "It cannot be undone. To go on, add: --reason TEXT")
        said = reason and reason.encode(errors="replace").decode()
        study.note("unblinded", subject=subject, reason=said, by=getpass.getuser(), visits_left=left)
    return [
        Allocation(type="allocation", subject=s, arm=arm) for s, arm in arms.items() if subject in (None, s)
    ]


def logged(study: Study, visit: Visit) -> Visit:
    """Adds an attempt's new state to the log."""
    append(study.folder / LOG, visit)
    return visit
