"""The format of a protocol, as pydantic models. It is loaded only when a protocol is read."""

import random
import re
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    PlainValidator,
    StrictBool,
    Tag,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import ErrorDetails

from neurocli.errors import NeuroError, UsageError, suggest
from neurocli.protocols.model import (
    BREATH_PHASES,
    CAUTIONS,
    FIXATION,
    SEE_FORMAT,
    SUBCOMMANDS,
    Breath,
    Feedback,
    Oddball,
    Parameter,
    Protocol,
    Step,
    Stim,
    fault,
    shown,
)
from neurocli.records.durations import format_duration, parse_duration
from neurocli.records.formulas import CLASS_PREFIX
from neurocli.records.types import is_number
from neurocli.stages.expression import parse_expression
from neurocli.stages.fields import is_decided
from neurocli.stages.gestures.vocabulary import ACTIONS

MAX_STEPS = 1000
MAX_SECONDS = 12 * 3600
_LARGEST = 100_000
_CLOCK = r"([01]?\d|2[0-3]):[0-5]\d"
_PLACEHOLDER = re.compile(r"\{([A-Za-z_][\w-]*)\}|\{(\{[A-Za-z_][\w-]*\})\}")
_TOO_MANY = (f"it has more than {MAX_STEPS} steps", "Split it, or repeat less.")


class _Fault(ValueError):
    """What a validator refuses. The cause of a fault in one value is worded to follow its key."""

    def __init__(self, cause: str, hint: str = SEE_FORMAT) -> None:
        super().__init__(cause)
        self.cause, self.hint = cause, hint


# The kinds of value. A validator's context has the parameters' `values`, and the `metrics` that may be named.
# Its `__doc__` is what docs/settings.md says of the kind.


def _filled(value: Any, info: ValidationInfo) -> Any:
    values = (info.context or {})["values"]

    def value_of(match: re.Match[str]) -> str:
        if match[1] and match[1] not in values:
            hint = f"{suggest(match[1], values, 'Parameters')} " if values else ""
            hint += f"For the braces themselves, write {{{match[0]}}}."
            raise _Fault(f": there is no parameter {match[1]!r}", hint)
        return match[2] or f"{values[match[1]]:g}"

    return _PLACEHOLDER.sub(value_of, value) if isinstance(value, str) and "{" in value else value


def _text(most: int) -> PlainValidator:
    def checked(value: Any) -> str:
        if not isinstance(value, str) or not value.strip():
            raise _Fault(f" must be some text in quotes, not {shown(value)}")
        if len(text := " ".join(value.encode(errors="replace").decode().split())) > most:
            raise _Fault(f" has {len(text)} characters, and the most is {most}", "Shorten it.")
        return text

    checked.__doc__ = f"text of up to {most:,} characters"
    return PlainValidator(checked)


def _number(least: float, most: float) -> PlainValidator:
    def checked(value: Any, info: ValidationInfo) -> float:
        value = _filled(value, info)
        if isinstance(value, str) and re.fullmatch(r"-?\d{1,12}(\.\d+)?", value):
            value = float(value)
        return _within(value, least, most)

    checked.__doc__ = f"{least:,g} to {most:,g}"
    return PlainValidator(checked)


def _within(value: Any, least: float, most: float, key: str = "") -> float:
    if not is_number(value) or not least <= value <= most:
        raise _Fault(f"{key} must be a number from {least:g} to {most:g}, not {shown(value)}")
    return value


def _seconds(least: float, most: float) -> PlainValidator:
    def checked(value: Any, info: ValidationInfo) -> float:
        try:
            seconds = parse_duration(str(value := _filled(value, info))[:80])
        except NeuroError as error:
            raise _Fault(f": {error.message}", error.hint) from None
        if not least <= seconds <= most:
            raise _Fault(f" must be from {least:g} to {most:g} seconds, not {shown(value)}")
        return seconds

    checked.__doc__ = f"{least:g} to {most:,g} s"
    return PlainValidator(checked)


def _among(choices: Collection[str]) -> AfterValidator:
    def checked(word: str) -> str:
        if word not in choices:
            raise _Fault(f" cannot be {shown(word)}", suggest(word, choices))
        return word

    checked.__doc__ = "one of " + ", ".join(f"`{choice}`" for choice in choices)
    return AfterValidator(checked)


def _metric(name: str, info: ValidationInfo) -> str:
    """a metric, like `alpha`, `O1.alpha` or `p.left`"""
    metrics, key = (info.context or {})["metrics"], name.rpartition(".")[2]
    if metrics is not None and key not in metrics and not name.startswith(CLASS_PREFIX):
        raise _Fault(f": there is no metric {key!r}", suggest(key, metrics, "Metrics"))
    return name


def _condition(text: str, info: ValidationInfo) -> str:
    """a [condition](loops.md#conditions)"""
    try:
        fields = parse_expression(text).fields
    except NeuroError as error:
        raise _Fault(f": {error.message}", error.hint) from None
    for field in fields:
        if not is_decided(field):
            _metric(field[-1], info)
    return text


def _name(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name):
        raise _Fault(f": {name!r} cannot be a name", "Use small letters, digits and hyphens, like my-pause.")
    if name in SUBCOMMANDS:
        raise _Fault(f": {name!r} is a command of neuro protocol", "Choose another name.")
    return name


def _hours(hours: str) -> str:
    if not re.fullmatch(rf"{_CLOCK}\.\.({_CLOCK}|24:00)", hours):
        raise _Fault(f" cannot be {hours!r}", 'Write it like "06:00..11:00".')
    return hours


def _pulse_value(value: Any, info: ValidationInfo) -> Any:
    if not isinstance(value, str | int | float):
        raise _Fault(f" must be a number or some text, not {shown(value)}")
    return _filled(value, info)


_FILLED = BeforeValidator(_filled)
_LONE = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)  # it needs no brackets
Text = Annotated[str, _text(220), _FILLED]
Category = Annotated[str, _text(40), _FILLED]
Metric = Annotated[str, _text(64), _FILLED, AfterValidator(_metric)]
Condition = Annotated[str, _text(2000), _FILLED, AfterValidator(_condition)]
Direction = Annotated[Text, _among(("up", "down"))]
Moves = Annotated[tuple[Annotated[Text, _among(("head", "clench"))], ...], _LONE]
Phase = Annotated[float, _seconds(0.2, 60)]
Pause = Annotated[float, _seconds(0, 60)]
Limit = Annotated[float, _number(-_LARGEST, _LARGEST)]


# The tables.


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, table: Any) -> Any:
        """A table from Python or from a model may have them; TOML has none."""
        return {k: v for k, v in table.items() if v is not None} if isinstance(table, Mapping) else table

    @classmethod
    def names(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]


class _Breath(_Table):
    """A breath has either the seconds of its phases, or a rate. A step longer than one breath is rounded to
    whole breaths.

    in, out: Breathing in, and out. Both are needed unless there is a `rate`.
    top_up, hold, rest: A second breath in, the hold after breathing in, and the pause after breathing out.
    rate: Breaths a minute.
    in_share: The share of each breath that is in.
    personal: Use the person's best rate, if that is known.
    """

    in_: Phase | None = Field(None, alias="in")
    top_up: Pause = 0
    hold: Pause = 0
    out: Phase | None = None
    rest: Pause = 0
    rate: Annotated[float, _number(1, 120)] | None = None
    in_share: Annotated[float, _number(0.1, 0.9)] = 0.5
    personal: StrictBool = False

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        given = {name.rstrip("_") for name in self.model_fields_set}
        is_by_rate = bool(given & {"rate", "in_share"})
        if is_by_rate and given.intersection(BREATH_PHASES):
            raise _Fault("give either a rate or the seconds of each phase, not both")
        for key in ("rate",) if is_by_rate else ("in", "out"):
            if key not in given:
                raise _Fault(f"{key!r} is missing")
        return self

    def made(self) -> Breath:
        seconds = [self.in_, self.top_up, self.hold, self.out, self.rest]
        if self.rate:
            seconds = [60 / self.rate * self.in_share, 0, 0, 60 / self.rate * (1 - self.in_share), 0]
        phases = zip(BREATH_PHASES, seconds, strict=True)
        return Breath(tuple((phase, length) for phase, length in phases if length), self.personal)


class _Feedback(_Table):
    """A tone sounds while a metric is among its best values of the last 30 s.

    share: The share of those values that earn the tone.
    """

    field: Metric
    share: Annotated[float, _number(0.05, 0.95)] = 0.6
    direction: Direction = "up"


class _Oddball(_Table):
    """Standard and rare tones. Two standard tones precede each rare one.

    interval: The time between tones, which varies by up to a fifth.
    rare: The share of rare tones.
    """

    interval: Annotated[float, _seconds(0.3, 30)] = 1.2
    rare: Annotated[float, _number(0.02, 0.33)] = 0.2


class _Stim(_Table):
    """Each pulse passes [the gate](safety.md), like `stim send --now`. A protocol cannot arm, and a refusal
    ends it.

    every: The time between pulses. Without it, there is one.
    params: The pulse's parameters.
    """

    target: Annotated[str, _text(64), _FILLED] = "log"
    every: Annotated[float, _seconds(0.1, MAX_SECONDS)] | None = None
    params: dict[str, Annotated[Any, PlainValidator(_pulse_value)] | None] = {}

    def made(self) -> Stim:
        return Stim(self.target, self.every, {k: v for k, v in self.params.items() if v is not None})


class _Step(_Table):
    """Each `[[step]]` is a step, or a group of steps.

    duration: Its length. For a step that waits for something, it is the time-out.
    until: The step ends once this holds.
    hold: How long `until` must have held.
    gesture: The step ends at this gesture, if it is deliberate, whatever `moves` says.
    moves: What the step asks the person to move. With `head`, a nod does not move on. With `clench`, a held
        bite does not stop the run.
    label: The text of its label. The terminal's bell rings as such a block begins and ends.
    trial: Its value at the step's end scores the step's breathing rate.
    cue: The text is given this long before the block, which is then silent and shows only a cross. It needs a
        `label`.
    """

    text: Text
    duration: Annotated[float, _seconds(0.05, MAX_SECONDS)]
    breath: _Breath | None = None
    until: Condition | None = None
    hold: Annotated[float, _seconds(0, MAX_SECONDS)] = 0.0
    gesture: Annotated[Text, _among(ACTIONS)] | None = None
    moves: Moves = ()
    label: Text | None = None
    feedback: _Feedback | None = None
    oddball: _Oddball | None = None
    stim: _Stim | None = None
    trial: Metric | None = None
    cue: Annotated[float, _seconds(2, 60)] | None = None

    @model_validator(mode="after")
    def _fitting(self) -> Self:
        for key, needed in (("hold", "until"), ("trial", "breath"), ("cue", "label")):
            if key in self.model_fields_set and needed not in self.model_fields_set:
                raise _Fault(f"{key} needs {needed!r} in the same step")
        if self.cue and (others := self.model_fields_set - {"text", "duration", "label", "cue", "moves"}):
            raise _Fault(f"a step with a cue is silent and still, so it cannot have {min(others)!r}")
        if self.breath:
            self.duration = self.breath.made().whole(self.duration)
        if self.hold > self.duration:
            raise _Fault(f"hold must be from 0 to {self.duration:g} seconds, not {self.hold:g}")
        return self

    def made(self, moves: tuple[str, ...]) -> list[Step]:
        parts: dict[str, Any] = {
            "breath": self.breath and self.breath.made(),
            "moves": tuple(dict.fromkeys(moves + self.moves)),
            "feedback": self.feedback and Feedback(**vars(self.feedback)),
            "oddball": self.oddball and Oddball(**vars(self.oddball)),
            "stim": self.stim and self.stim.made(),
        }
        step = Step(**{key: value for key, value in vars(self).items() if key != "cue"} | parts)
        if not self.cue:
            return [step]
        cue = Step(self.text, self.cue, moves=step.moves, cues=self.label)
        return [cue, Step(FIXATION, self.duration, moves=step.moves, label=self.label, cued=True)]


class _Group(_Table):
    """A group repeats its steps. Groups cannot be nested.

    moves: As for a step, for all its steps.
    shuffle: A seed, by which each round gets an order of its own.
    """

    repeat: Annotated[float, _number(1, MAX_STEPS)] = 1
    steps: list[_Step] = []
    moves: Moves = ()
    shuffle: Annotated[float, _number(0, _LARGEST)] | None = None

    @model_validator(mode="after")
    def _countable(self) -> Self:
        if self.repeat != int(self.repeat):
            raise _Fault(f"repeat must be a whole number, not {self.repeat:g}")
        if not self.steps:
            raise _Fault("repeat needs a list of steps")
        if len(self.steps) * self.repeat > MAX_STEPS:
            raise _Fault(*_TOO_MANY)
        return self

    def made(self, moves: tuple[str, ...]) -> list[Step]:
        """Each round is shuffled by itself, so that no step drifts towards one end of the run."""
        parts, chance = [step.made(moves + self.moves) for step in self.steps], random.Random(self.shuffle)
        rounds = (
            parts if self.shuffle is None else chance.sample(parts, len(parts))
            for _ in range(int(self.repeat))
        )
        return [step for order in rounds for part in order for step in part]


def _kind(table: Any) -> Literal["<group>", "<step>"]:
    return "<group>" if isinstance(table, Mapping) and ("steps" in table or "repeat" in table) else "<step>"


Steps = list[
    Annotated[Annotated[_Step, Tag("<step>")] | Annotated[_Group, Tag("<group>")], Discriminator(_kind)]
]


class _Parameter(_Table):
    """Each is a number that `-p NAME=VALUE` sets, and that a step uses as `"{NAME}"`. `{{NAME}}` gives the
    braces.

    about: What it sets.
    """

    default: Limit
    min: Limit = 0
    max: Limit = _LARGEST
    about: Text = ""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        _within(self.max, self.min, _LARGEST, "max")
        _within(self.default, self.min, self.max, "default")
        return self


class _Parameters(_Table):
    """They are read first, since they fill in the rest."""

    model_config = ConfigDict(extra="ignore")
    parameters: dict[str, _Parameter] = {}


class _Protocol(_Table):
    """The keys of a protocol stand above its first step.

    name: Small letters, digits and hyphens. A lone protocol takes its file's name.
    keywords: More words by which a search finds it.
    when: It is suggested when this holds.
    hours: It is suggested within these hours, like `"06:00..11:00"` or `"22:00..24:00"`.
    prompted: It is suggested only if asked for in words.
    involves: Each adds a standard caution.
    target: The metric that it should move.
    direction: Which way that should move.
    moves: As for a step, for all steps.
    quiet_end: For a practice to fall asleep in: no notification, speech or bell marks its end.
    bell: A bell sounds as it begins, and when it is completed.
    train: The name of a decoder. The run is recorded, and if it is completed its cued blocks train that
        decoder.
    step, steps: Two spellings of the same key. Use one.
    """

    name: Annotated[str, _text(64), _FILLED, AfterValidator(_name)]
    title: Annotated[str, _text(80), _FILLED] = ""
    category: Category = "custom"
    purpose: Annotated[str, _text(600), _FILLED] = ""
    keywords: Annotated[tuple[Annotated[str, _text(80)], ...], _LONE] = ()
    when: Condition | None = None
    hours: Annotated[Text, AfterValidator(_hours)] | None = None
    prompted: StrictBool = False
    involves: Annotated[tuple[Annotated[Text, _among(CAUTIONS)], ...], _LONE] = ()
    cautions: Annotated[tuple[Annotated[str, _text(500)], ...], _LONE] = ()
    target: Metric | None = None
    direction: Direction = "up"
    parameters: Any = None
    moves: Moves = ()
    quiet_end: StrictBool = False
    bell: StrictBool = False
    train: Annotated[str, _text(64), AfterValidator(_name)] | None = None
    step: Steps = []
    steps: Steps = []

    @model_validator(mode="after")
    def _one_spelling(self) -> Self:
        if {"step", "steps"} <= self.model_fields_set:  # TOML keeps no order between the two
            raise _Fault("it has both 'step' and 'steps'", "Spell them all [[step]].")
        return self

    def written_out(self, where: str) -> tuple[Step, ...]:
        steps: list[Step] = []
        for part in self.step or self.steps:
            steps += part.made(self.moves)
            if len(steps) > MAX_STEPS:
                raise fault(where, *_TOO_MANY)
        if not steps:
            raise fault(where, "it has no steps", "Add a [[step]] with a text and a duration.")
        if self.train and len({step.cues for step in steps if step.cues}) < 2:
            raise fault(where, "train needs steps with a cue, and with two or more labels")
        if sum(step.duration for step in steps) > MAX_SECONDS:
            raise fault(where, f"it lasts longer than {format_duration(MAX_SECONDS)}", "Shorten it.")
        return tuple(steps)


class _File(_Table):
    """Its protocols are checked one by one, so that a faulty one hides no other."""

    category: Category = "custom"
    protocol: Annotated[
        list[Any], BeforeValidator(lambda value: [value] if isinstance(value, dict) else value)
    ]


def protocols_in(document: Mapping[str, Any], file: str) -> list[Any]:
    """The table of each `[[protocol]]` in a file, with the file's category."""
    top = _validated(_File, document, file)
    return [
        {"category": top.category, **table} if isinstance(table, dict) else table for table in top.protocol
    ]


def parse(
    content: Any, file: str, metrics: Collection[str] | None, given: Mapping[str, object], unnamed: str
) -> Protocol:
    """One protocol's table as a `Protocol`. A fault is raised with its file, step and cause."""
    name = content.get("name") if isinstance(content, Mapping) else None
    where = ", ".join(filter(None, (file, name[:64] if isinstance(name, str) else unnamed)))
    declared = _validated(_Parameters, content, where).parameters
    parameters = {name: Parameter(**vars(table)) for name, table in declared.items()}
    values = _values(parameters, given)
    table = _validated(_Protocol, content, where, values, metrics)
    fields: dict[str, Any] = {
        key: value for key, value in vars(table).items() if key not in ("step", "moves")
    } | {
        "title": table.title or table.name.replace("-", " ").capitalize(),
        "cautions": tuple(dict.fromkeys((*table.cautions, *(CAUTIONS[thing] for thing in table.involves)))),
        "steps": table.written_out(where),
        "parameters": parameters,
    }
    written = {key: value for key, value in content.items() if value is not None}
    return Protocol(**fields, params=values, file=file, table=written)


def _values(parameters: Mapping[str, Parameter], given: Mapping[str, object]) -> dict[str, float]:
    values = {name: parameter.default for name, parameter in parameters.items()}
    for name, value in given.items():
        if not (parameter := parameters.get(name)):
            hint = suggest(name, parameters, "Its parameters") if parameters else "It has no parameters."
            raise UsageError("bad-parameter", f"the protocol has no parameter {name!r}", hint)
        try:
            number = float(_within(float(str(value)), parameter.min, parameter.max))
        except ValueError:
            raise UsageError(
                "bad-parameter",
                f"{name} must be a number from {parameter.min:g} to {parameter.max:g}, not {value!r}",
                f"Its default is -p {name}={parameter.default:g}.",
            ) from None
        values[name] = int(number) if number.is_integer() else number
    return values


# Faults, in the words of the file.

_T = TypeVar("_T", bound=_Table)
_INNER: dict[str, type[_Table]] = {
    "<step>": _Step,
    "<group>": _Group,
    "steps": _Step,
    "breath": _Breath,
    "feedback": _Feedback,
    "oddball": _Oddball,
    "stim": _Stim,
    "parameters": _Parameter,
}
_EXPECTED = {
    "bool_type": "true or false",
    "list_type": "a list in [brackets]",
    "tuple_type": "a list in [brackets]",
    "dict_type": "a table",
    "model_type": "a table",
}


def _validated(
    model: type[_T],
    content: Any,
    where: str,
    values: Mapping[str, float] | None = None,
    metrics: Collection[str] | None = None,
) -> _T:
    try:
        return model.model_validate(content, context={"values": values or {}, "metrics": metrics})
    except ValidationError as error:
        first, *_ = found = error.errors()
    # A misspelt key is also a missing one, and the spelling is the cause.
    unknown = (e for e in found if e["type"] == "extra_forbidden" and e["loc"][:-1] == first["loc"][:-1])
    raise _explained(next(unknown, first), model, where)


def _explained(error: ErrorDetails, model: type[_Table], where: str) -> NeuroError:
    kind, path, given = error["type"], list(error["loc"]), error["input"]
    raised = error.get("ctx", {}).get("error")
    if isinstance(raised, _Fault) and raised.cause[0] not in " :":  # of a whole table
        return fault(_place(where, path), raised.cause, raised.hint)
    if kind == "model_type":
        return fault(_place(where, path), f"it must be a table, not {shown(given)}")
    if isinstance(key := path.pop(), int) and raised:  # one of a list of texts
        key = path.pop()
    place = _place(where, path)
    if isinstance(raised, _Fault):
        return fault(place, f"{key}{raised.cause}", raised.hint)
    if kind == "missing":
        return fault(place, f"{key!r} is missing")
    if kind in ("extra_forbidden", "invalid_key"):
        inner = [
            _INNER[part] for part in map(str, path[:1] if "parameters" in path else path) if part in _INNER
        ]
        return fault(place, *_unknown(str(key), (inner or [model])[-1]))
    if key in ("step", "steps") and not path and isinstance(given, Mapping):
        return fault(place, f"[{key}] needs double brackets", "Begin each step with [[step]].")
    return fault(place, f"{key} must be {_EXPECTED.get(kind, 'text')}, not {shown(given)}")


def _unknown(key: str, table: type[_Table]) -> tuple[str, str]:
    """A key that the format has elsewhere is not called unknown."""
    if table in (_Step, _Group) and key in _Protocol.names() and key not in (*_Group.names(), "step"):
        return f"{key!r} belongs to the protocol, not a step", "Move it above the first step."
    if table is _Group and key in _Step.names():
        hint = 'Write it like: repeat = 3, and below it steps = [{ text = "…", duration = "5s" }]'
        return f"repeat is for a group of steps, which has no {key} of its own", hint
    keys = [*table.names(), *(("repeat", "steps") if table is _Step and key not in _Group.names() else ())]
    return f"unknown key {shown(key)}", suggest(key[:80], keys, "Keys")


def _place(where: str, path: list[int | str]) -> str:
    """Steps are numbered as they stand in the file: step 3.2 is the second of the third's group."""
    if path[:1] == ["parameters"]:
        return f"{where}, parameter {path[1]}"
    numbers = ".".join(str(part + 1) for part in path if isinstance(part, int))
    tables = [
        part for part in path if isinstance(part, str) and part.strip("<>") not in ("step", "steps", "group")
    ]
    return ", ".join([where, *([f"step {numbers}"] if numbers else []), *tables])
