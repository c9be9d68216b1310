"""A study's file: what it may hold, the check of all of it, and the allocation that follows from a seed."""

import hashlib
import os
import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, TypeVar

from neurocli import config
from neurocli.api import calibration, protocols
from neurocli.api import pipeline as pipelines
from neurocli.errors import NeuroError, file_error, suggest
from neurocli.protocols.model import Protocol
from neurocli.records.durations import parse_duration
from neurocli.records.types import Record
from neurocli.stages.fields import field_named
from neurocli.stages.metrics.registry import BY_KEY
from neurocli.stages.yoking import Yoke
from neurocli.stim.pulses import make_pulse
from neurocli.stim.targets import load_target

FILE = "study.toml"
MAX_PEOPLE, MAX_VISITS, MAX_BYTES = 10_000, 1000, 1 << 20
MEASURES = {
    "mean": "averaged over each person's visits",
    "last": "at the last visit",
    "change": "as the change from the first visit to the last",
}
MAY_CHANGE = ("title", "people", "source")
_SHORTEST = 5.0
_HIDDEN_EFFECTS = ("tone", "stim send")
_Table = TypeVar("_Table")

TEMPLATE = """\
# Edit this file, then check it with: neuro study status
# The first visit fixes everything but the title, the people and the source. See: neuro help studies

title = {title}
task = "training"      # its name in the BIDS tree
people = {people}
visits = {visits}
block = 4              # each block of this many people, in the order of enrolment, is split evenly
blind = true
source = {source}
least_good = 1.0       # the share of electrodes that must be good before a visit begins
calibration = {calibration}    # with eyes open, then as long with eyes closed; "0s" for none
duration = {duration}       # of a pipeline; a protocol has its own length

[outcome]
metric = "alpha"       # the primary outcome, over the loop of each visit
measure = "mean"       # of a person's visits; or "last", or "change" from the first to the last
secondary = ["theta", "beta"]

# The first arm is the control. An arm has a pipeline, or a protocol with params.
# For yoked feedback, give it: yoke = "code/pilot.jsonl" and yoke_to = "real"
[arms.sham]
pipeline = "metrics | when 'alpha > 0.4' --cooldown 5s | stim send --target log --sham 1"

[arms.real]
pipeline = "metrics | when 'alpha > 0.4' --cooldown 5s | stim send --target log"
"""


@dataclass(frozen=True)
class Arm:
    """What one group is given. With neither a pipeline nor a protocol, it is only recorded.

    pipeline: Stages joined by `|`, which are given the session's signal.
    protocol, params: A protocol, by name or as a file in the study's folder, and its parameters.
    yoke, yoke_to: A recording whose feedback is played, unless a partner in the arm `yoke_to` has had the
        same visit.
    """

    pipeline: str = ""
    protocol: str = ""
    params: dict[str, Any] = field(default_factory=dict)
    yoke: str = ""
    yoke_to: str = ""

    def steps(self, yoke: Path | None = None) -> list[pipelines.Step]:
        """The pipeline's stages, with its tone yoked to that recording."""
        steps = pipelines.parse(self.pipeline) if self.pipeline else []
        return [
            pipelines.parse_step([*step.words, "--yoke", str(yoke)]) if yoke and step.name == "tone" else step
            for step in steps
        ]

    def practice(self, folder: Path) -> Protocol:
        """The protocol. A file is found from the study's folder."""
        is_file = "/" in self.protocol or "." in self.protocol
        return protocols.resolve(folder / self.protocol if is_file else self.protocol, self.params)

    def feedback(self, folder: Path) -> tuple[set[str], str]:
        """The metrics that are fed back, and the `mark` of a `Yoke` for them."""
        if self.protocol:
            return {step.feedback.field for step in self.practice(folder).steps if step.feedback}, "threshold"
        return {step.given["field"] for step in self.steps() if step.name == "tone"}, "hz"

    @property
    def targets(self) -> list[str]:
        """Where its pipeline sends pulses."""
        return [step.settings["target"] for step in self.steps() if step.name == "stim send"]


@dataclass(frozen=True)
class Outcome:
    """What the arms are compared on.

    metric: The primary outcome, like `alpha` or `TP9.beta_abs`.
    measure: A person's value: the `mean` of their visits, the `last`, or the `change` from the first to the
        last.
    secondary: More metrics.
    """

    metric: str = ""
    measure: str = "mean"
    secondary: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Design:
    """The contents of a study's file.

    title: The report's heading.
    task: The task's name in BIDS.
    people: Names of up to 32 letters and digits. Each is a subject of the whole home, so give two studies
        different names.
    visits: How many each person has.
    block: The people in each block of the allocation. It must be a multiple of the number of arms.
    blind: With `false`, the arms may differ in any way, and everything is shown.
    source: The headset, if it is not your default source.
    least_good: The share of electrodes that must be good before a visit begins.
    calibration: Each of the two blocks of calibration: 5 s to 10 minutes, or `"0s"` for none.
    duration: The length of a pipeline's loop, from 5 s to 24 hours.
    arms: 2 to 20 tables, as `[arms.NAME]`. The first is the control.
    """

    title: str = ""
    task: str = "training"
    people: list[str] = field(default_factory=list)
    visits: int = 1
    block: int = 4
    blind: bool = True
    source: str = ""
    least_good: float = 1.0
    calibration: str = "60s"
    duration: str = "10m"
    outcome: Outcome = Outcome()
    arms: dict[str, Arm] = field(default_factory=dict)

    @property
    def metrics(self) -> list[str]:
        """The primary outcome, then the others."""
        return list(dict.fromkeys([self.outcome.metric, *self.outcome.secondary]))

    def arm_at(self, place: int, seed: int) -> str:
        """The arm of the person enrolled at that place, from 0. A hash shuffles alike in every Python.

        A block's slots are sorted by the SHA-256 of "SEED BLOCK SLOT". A slot's arm is its number modulo the arms'.
        """
        block, within = divmod(place, self.block)
        order = sorted(
            range(self.block), key=lambda slot: hashlib.sha256(f"{seed} {block} {slot}".encode()).digest()
        )
        return list(self.arms)[order[within] % len(self.arms)]


def read_design(folder: Path) -> Design:
    """Raises with every fault in the file's form. `check` looks at what it names."""
    path, faults = folder / FILE, list[str]()
    try:
        with path.open("rb") as file:
            if len(raw := file.read(MAX_BYTES + 1)) > MAX_BYTES:
                raise ValueError("it is over 1 MB")
        table = config.parse_toml(raw)
    except (FileNotFoundError, NotADirectoryError):
        hint = "Name its folder with --study, or make one with: neuro study new FOLDER"
        raise NeuroError("no-study", f"there is no {FILE} in {folder}", hint) from None
    except OSError as error:
        raise file_error(path, error) from error
    except (ValueError, RecursionError) as error:
        raise _faulty(path, [f"it is not valid TOML: {error}"]) from error
    if isinstance(arms := table.get("arms"), dict):
        table["arms"] = {name: _built(Arm, arm, f"arms.{name}.", faults) for name, arm in arms.items()}
    table["outcome"] = _built(Outcome, table.get("outcome", {}), "outcome.", faults)
    design = _built(Design, table, "", faults)
    if faults := faults or list(_faults_of_form(design)):
        raise _faulty(path, faults)
    return design


def _faulty(path: Path, faults: list[str]) -> NeuroError:
    more = f" (and {len(faults) - 20} more)" * (len(faults) > 20)
    return NeuroError("bad-study", f"{path}: {'; '.join(faults[:20])}{more}", "See: neuro help study-files")


def _built(shape: type[_Table], table: object, where: str, faults: list[str]) -> _Table:
    """Each value must have the type of its default."""
    usual, kept = vars(shape()), {}
    if not isinstance(table, dict):
        faults.append(f"{where[:-1]} must be a table")
        return shape()
    for key, value in table.items():
        kind = type(usual.get(key))
        if key not in usual:
            faults.append(f"there is no setting {where}{key} ({suggest(key, usual, 'Settings')})")
        elif type(value) is not kind and (kind, type(value)) != (float, int):
            faults.append(f"{where}{key} cannot be {value!r:.60}")
        elif kind is list and not all(isinstance(one, str) for one in value):
            faults.append(f"each of {where}{key} must be in quotes")
        else:
            kept[key] = value
    return shape(**kept)


def _faults_of_form(design: Design) -> Iterator[str]:
    for name in (design.task, *design.people, *design.arms):
        if not re.fullmatch("[A-Za-z0-9]{1,32}", name):
            yield f"{name!r:.60} cannot be a name: BIDS allows only letters and digits"
    if len({name.casefold() for name in design.people}) < len(design.people):
        yield "a person is listed twice"
    for what, count, least, most in (
        ("people", len(design.people), 1, MAX_PEOPLE),
        ("visits", design.visits, 1 + (design.outcome.measure == "change"), MAX_VISITS),
        ("arms", len(design.arms), 2, 20),
        ("people in a block", design.block, 2, MAX_PEOPLE),
    ):
        if not least <= count <= most:
            yield f"it needs {least} to {most:,} {what}, not {count}"
    if design.arms and design.block % len(design.arms):
        yield f"a block of {design.block} cannot be split evenly among {len(design.arms)} arms"
    if not 0 < design.least_good <= 1:
        yield "least_good must be over 0, and at most 1"
    if design.outcome.measure not in MEASURES:
        yield f"outcome.measure must be one of: {', '.join(MEASURES)}"


def check(design: Design, folder: Path) -> None:
    """Raises with every fault in what the file names. All arms are tried, so a fault tells nobody's arm."""
    faults: list[str] = []

    def attempt(where: str, look: Callable[..., None], *given: Any) -> None:
        try:
            look(*given)
        except NeuroError as error:
            faults.append(f"{where}: {error.message}")

    attempt("calibration", check_length, design.calibration, True)
    attempt("duration", check_length, design.duration)
    for metric in design.metrics:
        if (key := field_named(metric)[-1]) not in BY_KEY:
            faults.append(f"outcome: there is no metric {key!r} (see neuro metrics --list)")
    for name, arm in design.arms.items():
        attempt(f"arms.{name}", _check_arm, arm, design, folder)
    if design.blind and not faults and len({repr(_outward(arm)) for arm in design.arms.values()}) > 1:
        faults.append(
            "the arms can be told apart, since they differ in their protocol, tone or target."
            " Give the control --sham 1 or a yoke, or set blind = false"
        )
    if faults:
        raise _faulty(folder / FILE, faults)


def _refuse(cause: str) -> NeuroError:
    return NeuroError("bad-study", cause)


def check_length(text: str, is_calibration: bool = False) -> None:
    """Of a loop, or of a block of calibration, which may be left out with 0s."""
    most = calibration.MAX_SECONDS if is_calibration else 86_400.0
    if not (_SHORTEST <= (seconds := parse_duration(text)) <= most or (is_calibration and not seconds)):
        raise _refuse(f"{text!r} is not from {_SHORTEST:g}s to {most / 60:g}m")


def _check_arm(arm: Arm, design: Design, folder: Path) -> None:
    from neurocli.api.sending import pulse_params, sham_share

    if (arm.pipeline and arm.protocol) or (arm.params and not arm.protocol):
        raise _refuse("give it either a pipeline, or a protocol with its params")
    steps = arm.steps()
    pipelines.check_order(steps, is_fed=True)
    for step in steps:
        is_hidden = step.declared.stage.role == "analysis" or step.name in _HIDDEN_EFFECTS
        if design.blind and not is_hidden:
            raise _refuse(f"{step.name} would show the arm")
        if flags := step.given.keys() & {"yoke", "session", "subject", "out"}:
            raise _refuse(f"{shlex.join(step.words)} cannot have --{min(flags)} in a study")
        if step.name == "stim send":
            sham_share(step.settings["sham"])
            make_pulse(load_target(step.settings["target"]), pulse_params(step.given.get("params")))
    if steps:
        pipelines.Pipeline(steps, iter(list[Record]())).records.close()
    has_feedback = bool(arm.feedback(folder)[0])
    if arm.yoke_to and not (arm.yoke and arm.yoke_to in design.arms and not design.arms[arm.yoke_to].yoke):
        raise _refuse("yoke_to must name an arm with true feedback, and needs a yoke for whoever comes first")
    if arm.yoke and not has_feedback:
        raise _refuse("it has no tone or feedback step to yoke")
    if arm.yoke and not os.path.exists(folder / arm.yoke):  # noqa: PTH110 (never raises)
        raise _refuse(f"there is no {arm.yoke} yet. Make this pilot by recording a run with true feedback")
    if arm.yoke:
        Yoke(folder / arm.yoke, *arm.feedback(folder))


def _outward(arm: Arm) -> object:
    """What the person, or anyone who asks the daemon, can notice of an arm."""
    return arm.protocol, sorted(arm.params.items()), arm.targets, sum(s.name == "tone" for s in arm.steps())


def fixed_part(design: Design, folder: Path) -> dict[str, Any]:
    """What must stay as it is once someone is enrolled, with a digest of each protocol's steps."""
    fixed = {one.name: getattr(design, one.name) for one in fields(design) if one.name not in MAY_CHANGE}
    fixed |= {
        "outcome": vars(design.outcome),
        "arms": [{"name": name, **vars(arm)} for name, arm in design.arms.items()],
    }
    tables = [repr(arm.practice(folder).table) for arm in design.arms.values() if arm.protocol]
    return fixed | {"protocol": hashlib.sha256("".join(tables).encode()).hexdigest()[:16]}
