"""What a protocol is, once its file has been checked and its parameters filled in."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from neurocli.errors import NeuroError
from neurocli.records.types import Record

BREATH_PHASES = ("in", "top_up", "hold", "out", "rest")
SUBCOMMANDS = ("list", "show", "suggest", "run", "evidence", "check")
"""No protocol may have these names. Stored ones may be called `copy` or `avoid`, and are reached with `run`."""
_PAUSE_SECONDS = 2.0  # a longer pause in a breath is a hold
FIXATION = "+"
CUE_FADE_SECONDS = 1.0
"""A cue leaves the screen this long before its block, so that the response to that is over too."""
SEE_FORMAT = "For the format, see: neuro help protocol-files"
CAUTIONS = {
    "breath-hold": "Never strain to hold a breath. Skip the holds if you are pregnant or have a heart, lung or "
    "blood pressure condition, and never practise in water or while driving.",
    "fast-breathing": "Fast breathing can make you dizzy or faint. Sit down, never do it in water or while "
    "driving, and stop at any tingling. Skip it if you are pregnant or have epilepsy, panic attacks, asthma "
    "or a heart or blood pressure condition.",
    "cold": "Cold can jolt the heart and the breath. Skip it if you are pregnant or have a heart, blood "
    "pressure or circulation condition, and keep the headset away from water.",
    "fasting": "Going without food is not for you if you are pregnant or under 18, have diabetes, or have had "
    "an eating disorder. Eat at once if you feel shaky or faint.",
    "neck": "Move your neck slowly and only as far as is easy. Stop at any pain, dizziness or tingling, and "
    "skip this if you have a neck injury or condition.",
    "exertion": "Go at your own pace. Stop at any chest pain, dizziness or unusual breathlessness, and ask a "
    "clinician first if you have a heart condition or an injury, or are pregnant.",
    "distress": "This can stir up strong feelings, and you may stop at any time. It is no substitute for care: "
    "if you feel unsafe, contact someone you trust or your local emergency number.",
    "drowsy": "This may make you sleepy. Never do it while driving or using machinery.",
    "sound": "Start with the volume low, and stop if the sound is uncomfortable.",
    "eating": "If paying close attention to food is hard for you, or you have had an eating disorder, skip "
    "this. Advice from your own clinician comes first.",
    "balance": "Keep a wall or a steady chair within reach, and sit down if you feel unsteady.",
}
"""The standard caution for each thing that a practice may involve."""
# Closing the eyes alone moves most metrics, so a rest with open eyes would flatter a practice with closed ones.
_REST = (
    "This time, simply rest. Sit or lie as you do for the practice, and if you close your eyes for it, "
    "close them now too. Breathe as you usually do. There is nothing else to do."
)


def fault(where: str, cause: str, hint: str = SEE_FORMAT) -> NeuroError:
    """The error for something wrong in a protocol."""
    return NeuroError("bad-protocol", f"{where}: {cause}", hint)


def shown(value: object) -> str:
    """A value as a message quotes it."""
    return text if len(text := repr(value)) <= 60 else text[:59] + "…"


@dataclass(frozen=True)
class Breath:
    phases: tuple[tuple[str, float], ...]
    """Each phase of one breath, with its seconds."""
    personal: bool = False
    """Whether the person's best rate replaces this one, once it is known."""

    @property
    def cycle(self) -> float:
        return sum(seconds for _, seconds in self.phases)

    @property
    def rate(self) -> float:
        return round(60 / self.cycle, 2)

    def whole(self, seconds: float) -> float:
        """The nearest length that does not end in mid-breath. Part of a single breath is taken as meant."""
        return seconds if seconds < self.cycle else round(round(seconds / self.cycle) * self.cycle, 6)

    def at_rate(self, rate: float) -> "Breath":
        scale = 60 / rate / self.cycle
        return Breath(tuple((name, seconds * scale) for name, seconds in self.phases), self.personal)


@dataclass(frozen=True)
class Feedback:
    field: str
    share: float
    direction: str


@dataclass(frozen=True)
class Oddball:
    interval: float
    rare: float


@dataclass(frozen=True)
class Stim:
    target: str
    every: float | None
    params: Mapping[str, Any]


@dataclass(frozen=True)
class Step:
    text: str
    duration: float
    """For a step that waits, the time-out."""
    breath: Breath | None = None
    until: str | None = None
    hold: float = 0.0
    gesture: str | None = None
    moves: tuple[str, ...] = ()
    label: str | None = None
    feedback: Feedback | None = None
    oddball: Oddball | None = None
    stim: Stim | None = None
    trial: str | None = None
    """The metric whose value at the step's end scores its breathing rate."""
    cues: str | None = None
    """The label of the block that this step announces."""
    cued: bool = False
    """Whether it is such a block. Nothing is said or shown in it that could tell its label."""


@dataclass(frozen=True)
class Parameter:
    default: float
    min: float
    max: float
    about: str


@dataclass(frozen=True)
class Protocol:
    name: str
    title: str
    category: str
    purpose: str
    steps: tuple[Step, ...]
    """With every repeat written out."""
    keywords: tuple[str, ...] = ()
    when: str | None = None
    hours: str | None = None
    prompted: bool = False
    quiet_end: bool = False
    """Whether the person may be asleep by the end, so that nothing should announce it."""
    bell: bool = False
    """Whether a bell sounds as it begins and as it ends."""
    train: str | None = None
    """The decoder that its cued blocks train."""
    involves: tuple[str, ...] = ()
    cautions: tuple[str, ...] = ()
    """Its own, then the standard one for each thing it involves."""
    target: str | None = None
    direction: str = "up"
    parameters: Mapping[str, Parameter] = field(default_factory=dict, hash=False)
    params: Mapping[str, float] = field(default_factory=dict, hash=False)
    """The value of each parameter in these steps."""
    file: str = ""
    table: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)
    """As written, so that it can be filled in again with other values."""

    @property
    def demands(self) -> set[str]:
        """What it involves, with the holds that its steps have and its file may not declare."""
        phases = (phase for step in self.steps if step.breath for phase in step.breath.phases)
        holds = any(name in ("hold", "rest") and seconds > _PAUSE_SECONDS for name, seconds in phases)
        return {*self.involves, *["breath-hold"] * holds}

    @property
    def classes(self) -> list[str]:
        """The labels of its cued blocks."""
        return sorted({step.cues for step in self.steps if step.cues})

    @property
    def duration(self) -> float:
        """The longest it can take."""
        return round(sum(step.duration for step in self.steps), 6)


def step_record(protocol: Protocol, number: int, step: Step, at: float) -> Record:
    record: dict[str, Any] = {"type": "step", "name": protocol.name, "category": protocol.category}
    record |= {"step": number, "of": len(protocol.steps), "at": round(at, 6)}
    record |= {key: value for key, value in asdict(step).items() if value}
    if step.moves:
        record["moves"] = list(step.moves)
    if breath := step.breath:
        record["breath"] = {phase: round(seconds, 3) for phase, seconds in breath.phases}
        record["breath"]["rate"] = breath.rate
    return record


def timeline(protocol: Protocol) -> Iterator[Record]:
    """As it goes if every wait runs to its time-out."""
    at = 0.0
    for number, step in enumerate(protocol.steps, 1):
        yield step_record(protocol, number, step, at)
        at += step.duration


def as_control(protocol: Protocol) -> Protocol:
    return replace(
        protocol,
        title=f"Quiet rest, in place of {protocol.title}",
        purpose="Chosen at random, to show what the same time spent resting does.",
        steps=(Step(_REST, protocol.duration),),
        involves=(),
        cautions=(),
    )
