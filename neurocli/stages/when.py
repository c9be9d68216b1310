"""The `when` stage: turns a condition into triggers, or lets triggers through while it holds."""

import os
import queue
import re
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from neurocli.errors import NeuroError
from neurocli.records.codec import encode
from neurocli.records.formulas import class_of, probabilities
from neurocli.records.notices import warn
from neurocli.records.types import (
    DERIVED_TYPES,
    EVENT_TYPES,
    SAMPLE_TYPES,
    STAMP_FIELDS,
    Gap,
    Record,
    Trigger,
    is_a,
    is_number,
    stamp_of,
)
from neurocli.stages.base import PASS, REQUIRED, SUBJECT, Input, Option, Stage, duration
from neurocli.stages.expression import Field, Z, parse_expression
from neurocli.stages.fields import ABSENT, FieldCheck, InTimeOrder, Newest, SecondOpinions, find, is_spoiled
from neurocli.stages.zscores import ZScores

_MOMENTS = (*EVENT_TYPES, "gesture", "step")  # things that happen, as against values that last
_SPOILED = object()
_VENDORS_OWN = ("excitement", "interest")
_ROUNDING = 1e-6
_WAITING_LIMIT = 100
_VARIABLE_LIMIT = 30_000  # the system refuses a much longer variable; stdin always has everything
_SETTINGS = ("NEURO_HOME", "NEURO_SOURCE", "NEURO_SUBJECT", "NEURO_DEBUG")
_USUAL_WINDOW, _BLINK_SECONDS = 2.0, 1.0


@dataclass
class When(Stage):
    """Write a trigger once for each episode in which a condition holds. Null never satisfies one.

    For the language, see: neuro help conditions. It consumes metrics and incoming triggers, so a `when`
    before a --gate needs --pass.

    --exec runs /bin/sh with the record on stdin, in NEURO_RECORD (without channels), and by field, as in
    NEURO_T or NEURO_TP9_ALPHA. Commands run one at a time, and their output goes to stderr. If one fails,
    `when` warns, goes on, and exits 1 at the end.

    Examples:
      neuro metrics sample.jsonl | neuro when 'alpha > 0.4' --for 2s --cooldown 5s
      neuro metrics sample.jsonl | neuro when 'TP9.alpha > 0.5' --until 'TP9.alpha < 0.3'
      neuro metrics sample.jsonl | neuro when 'z(alpha) > 1.5'
      neuro metrics sample.jsonl | neuro when 'text == "blink"' --exec 'echo "blink at $NEURO_T"'
    """

    condition: str = Option(REQUIRED, "Like 'alpha > 0.4 and O1.beta < 0.2'.", "EXPR", is_argument=True)
    hold: float | None = duration(None, "It must hold this long first.", flags="--for")
    until: str | None = Option(None, "The episode lasts until this holds.", "EXPR")
    cooldown: float | None = duration(None, "The least time between triggers.")
    once: bool = Option(False, "End at the first trigger; fail if none comes.")
    each: bool = Option(False, "Fire for every matching record.")
    gate: bool = Option(False, "Make no triggers; let incoming ones through.")
    with_artifacts: bool = Option(False, "Also judge values that a blink or muscle spoils.")
    use_baseline: bool = Option(
        True, "Take z() from the recent past, even if calibrated.", flags="--no-baseline"
    )
    subject: str | None = SUBJECT
    command: str | None = Option(
        None,
        "Run this, with the record on stdin and in NEURO_* variables.",
        "CMD",
        flags="--exec",
        runs_programs=True,
    )
    late_fields: Sequence[str] = Option(
        (), "A field of your own that only some records have.", "NAME", flags="--field", repeated="listed"
    )
    pass_all: bool = PASS

    reads = (*EVENT_TYPES, *DERIVED_TYPES)
    writes = ("trigger",)
    needs_header = False
    agent_may_set = (
        "condition for until cooldown once each gate with-artifacts no-baseline subject field pass"
    )

    def __post_init__(self) -> None:
        self._hook: Hook | None = None
        self._condition = parse_expression(self.condition)
        self._until = parse_expression(self.until) if self.until is not None else None
        fields = (*self._condition.fields, *(self._until.fields if self._until else ()))
        self._check = FieldCheck(fields, self.late_fields)
        z_fields = dict.fromkeys((*self._condition.z_fields, *(self._until.z_fields if self._until else ())))
        self._z = ZScores(list(z_fields), self.subject, self.use_baseline)
        self._own_fields = [field for field in dict.fromkeys(fields) if field[0] not in STAMP_FIELDS]
        strings = self._condition.strings | (self._until.strings if self._until else set())
        self._classes, self._has_class = strings if ("class",) in fields else set(), False
        shared = [*fields, *(("p", name) for name in self._classes)]
        shared = [field for field in shared if field[0] != "p" or ("decoder",) not in fields]
        self._second_opinions = SecondOpinions(() if ("via",) in fields else shared)
        self._asks_type = ("type",) in fields
        self._fired_at: float | None = None
        self._fired = self._has_eeg = False
        self._sessions: list[Record] = []
        self._reset()

    def run(self, source: Input) -> Iterator[Record]:
        self._hook = hook = Hook(self.command, self.environment) if self.command else None
        try:
            yield from super().run(source)
        except (Exception, GeneratorExit):
            if hook:
                hook.wait()
            raise
        if hook:
            hook.wait()
            hook.check()

    def _reset(self) -> None:
        self._since: float | None = None
        self._open = self._spent = self._known = False
        self._lasting = False  # whether it holds on values that last, so that no moment is needed
        self._spoiled_since: float | None = None
        self._newest, self._in_order = Newest(), InTimeOrder()

    def start(self, header: Record) -> Record:
        self._reset()
        self._fired_at = None
        self._has_eeg = "eeg" in header["streams"]
        people = header.get("people") or {}
        self._sessions = [{"session": name, "sid": own.get("sid")} for name, own in people.items()]
        self._check.start(header)
        self._z.start(header)
        return {**header, "when": self._condition.text}

    def consumes(self, record: Record) -> bool:
        return record["type"] in ("metrics", "decision", "trigger", "face", "command")

    def feed(self, record: Record) -> Iterator[Record]:
        kind = record["type"]
        if kind == "merged":  # a person's gap or stall is in their metrics, as null
            if record.get("of") in SAMPLE_TYPES:
                self._check.see({**record, "type": record["of"]})
            return
        if kind == "trigger":
            if self.gate and self._open and self._known and self._cooled(record):
                yield self._fire(record, record)
            return
        if self._second_opinions.include(record):
            return
        if kind == "sleep_epoch" and is_number(record.get("t")) and is_number(record.get("duration")):
            record = {**record, "t": record["t"] + record["duration"]}  # its stage is known only at its end
        self._check.see(record)
        if _breaks_the_signal(record):
            yield from self.flush()
            self._reset()
        elif kind == "metrics" and record.get("vendor") and self._has_eeg:
            # A name must mean one thing, and with raw EEG that is our own measure.
            record = {
                key: value for key, value in record.items() if key in (*STAMP_FIELDS, "vendor", *_VENDORS_OWN)
            }
        elif kind == "decision":
            record = self._part_asked_for(record)
        if kind in SAMPLE_TYPES or self.done or not record:
            return
        has = [field for field in self._own_fields if find(record, field) is not ABSENT]
        if self._asks_type or not self._own_fields:
            yield from self._take([record], self._asks_type or kind not in EVENT_TYPES)
        elif has and len(has) < len(self._own_fields) and InTimeOrder.takes(record):
            for together in self._in_order.add(record, self._check.awaits_more):
                yield from self._take(together, True)
        else:
            yield from self._take([record], bool(has))

    def _part_asked_for(self, decision: Record) -> Record:
        """One decoder's decisions must not interrupt an episode of another's."""
        name: dict[Field, Any] = {("decoder",): decision.get("decoder")}
        if ("decoder",) in self._condition.fields and self._condition.holds(name.get) is False:
            return {}
        if not self._classes.isdisjoint(probabilities(decision)):
            self._has_class = True
        elif self._has_class:
            return {key: value for key, value in decision.items() if key != "class"}
        return {**decision, "class": class_of(decision)} if "class" in decision else decision

    def _take(self, records: list[Record], is_judged: bool) -> Iterable[Record]:
        """Records of one moment."""
        for record in records:
            is_lasting = is_judged and not _is_moment(record)
            is_rare = not (InTimeOrder.takes(record) or record.keys().isdisjoint(self.late_fields))
            self._newest.hold(record, is_lasting and not is_rare)
            if is_judged:
                self._z.see(record)
        return self._judge(records[-1]) if is_judged and not self.done else ()

    def flush(self) -> Iterator[Record]:
        for together in self._in_order.rest():
            yield from self._take(together, True)

    def finish(self) -> Iterator[Record]:
        yield from self.flush()
        if not self._fired:
            self._check.finish()
        if self.once and not self._fired:
            raise NeuroError(
                "never-held",
                f"the input ended before {self._condition.text!r} held",
                "Without --once, that is not a failure.",
            )

    def _value(self, record: Record, field: Field) -> Any:
        """What the record lacks comes from the newest that has it."""
        plain = field[1:] if field[0] == Z else field
        for holder in (record, *self._newest.at(record.get("t"))):
            if (value := find(holder, plain)) is not ABSENT:
                if not self.with_artifacts and is_spoiled(holder, plain):
                    return _SPOILED
                return self._z.newest.get(plain) if field[0] == Z else value
        return None

    def _judge(self, record: Record) -> Iterator[Record]:
        spoiled = []

        def lookup(field: Field) -> Any:
            if (value := self._value(record, field)) is not _SPOILED:
                return value
            spoiled.append(field)
            return None

        holds = self._condition.holds(lookup)
        undecided = holds is None and bool(spoiled)
        released = bool(self._until and self._until.holds(lookup))
        moment = _is_moment(record)
        if undecided and not released:
            self._pass_over(record, moment)
            return
        if not moment:
            self._lasting = bool(holds)
        elif self._lasting and not released and not (self.each and holds):
            return
        self._known = holds is not None
        self._follow_episode(record, holds, released)
        if not self.gate and self._open and holds and (self.each or not self._spent) and self._cooled(record):
            self._spent = True
            trigger: Trigger = {"type": "trigger", **stamp_of(record), "why": self._condition.text}
            trigger["values"] = {".".join(field): lookup(field) for field in self._condition.fields}
            for field in self._condition.z_fields:
                trigger["values"][f"z({'.'.join(field)})"] = lookup((Z, *field))
            if "origin" in record:
                trigger["origin"] = record["origin"]
            if self._sessions and (stamps := self._stamps_of_all(record)):
                trigger["sessions"] = stamps
            yield self._fire(trigger, record)
        if moment and not (self._lasting or self.until or self.gate or self.hold):
            self._open = self._spent = False

    def _stamps_of_all(self, record: Record) -> list[Record]:
        """Where each session of a merged stream stood. One that has not been measured has no `n`."""
        holders = (record, *self._newest.at(record.get("t")))
        unmeasured = self._sessions if "sid" in record else []
        return list(next((holder["sessions"] for holder in holders if "sessions" in holder), unmeasured))

    def _pass_over(self, record: Record, moment: bool) -> None:
        if not moment:
            self._known = False
        if self._since is not None and self._spoiled_since is None:
            self._spoiled_since = _time_of(record)

    def _discount_spoiled_run(self, record: Record) -> None:
        """The windows that one blink spoils count as time held. A longer run does not."""
        began, self._spoiled_since = self._spoiled_since, None
        if began is None or self._since is None:
            return
        window = record.get("window", self._newest.window)
        length = _time_of(record) - began
        if length > (window if is_number(window) else _USUAL_WINDOW) + _BLINK_SECONDS + _ROUNDING:
            self._since += length

    def _follow_episode(self, record: Record, holds: bool | None, released: bool) -> None:
        """An episode opens once the condition has held for `hold`, and closes when it fails, or at `until`."""
        self._discount_spoiled_run(record)
        if record.get("replayed"):
            holds = None
        if released or (not holds and self._until is None):
            self._open = self._spent = False
        if released or not holds:
            self._since = None
        elif not self.hold:
            self._open = True
        else:
            t = _time_of(record)
            self._since = t if self._since is None else min(self._since, t)
            self._open = self._open or t - self._since >= self.hold - _ROUNDING

    def _cooled(self, record: Record) -> bool:
        if not self.cooldown or self._fired_at is None:
            return True
        return _time_of(record) - self._fired_at >= self.cooldown - _ROUNDING

    def _fire(self, trigger: Record, cause: Record) -> Record:
        self._fired = True
        self._fired_at = _time_of(trigger) if self.cooldown else None
        self.done = self.once
        if self._hook and not trigger.get("replayed"):
            self._hook({**cause, **trigger})
        return trigger


def _is_moment(record: Record) -> bool:
    return record["type"] in _MOMENTS or (record["type"] == "decision" and "onset" in record)


def _breaks_the_signal(record: Record) -> bool:
    if is_a(record, Gap):
        return record.get("stream", "eeg") in ("eeg", "metrics")
    return record["type"] == "state" and record.get("state") == "stalled"


def _time_of(record: Record) -> float:
    if not is_number(record.get("t")):
        raise NeuroError(
            "no-time",
            f"a {record['type']!r} record has no 't', which --for and --cooldown keep time by",
            "Give each record its time in seconds.",
        )
    return float(record["t"])


def hook_environment(record: Record) -> dict[str, str]:
    """`NEURO_RECORD`, and `NEURO_<FIELD>` for each plain field and each value in the condition."""
    values = record.get("values")
    fields = {**record, **(values if isinstance(values, dict) else {})}
    plain = {key: value for key, value in fields.items() if not isinstance(value, dict | list | None)}
    without_channels = {key: value for key, value in record.items() if key != "channels"}
    variables = {
        "NEURO_" + re.sub(r"[^A-Z0-9]", "_", key.upper().removesuffix(")")): _text(v)
        for key, v in plain.items()
    }
    variables["NEURO_RECORD"] = encode(without_channels).decode().rstrip()
    return {k: v for k, v in variables.items() if k not in _SETTINGS and len(k + v) < _VARIABLE_LIMIT}


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value).replace("\0", "")


class Hook:
    """Runs `--exec` without holding up the pipeline.

    Commands run one at a time, in order. Their output goes to stderr, since stdout is for records.
    """

    def __init__(self, command: str, variables: Mapping[str, str] | None = None) -> None:
        """`variables` are added to each command's environment."""
        self._command, self._variables = command, variables or {}
        self._waiting: queue.Queue[Record | None] = queue.Queue(_WAITING_LIMIT)
        self._failures = 0
        self._worker = threading.Thread(target=self._work, daemon=True)
        self._worker.start()

    def __call__(self, record: Record) -> None:
        self._waiting.put(record)

    def wait(self) -> None:
        self._waiting.put(None)
        self._worker.join()

    def check(self) -> None:
        if self._failures:
            raise NeuroError(
                "exec-failed",
                f"the --exec command failed {self._failures} time(s)",
                "See its messages above.",
            )

    def _work(self) -> None:
        while (record := self._waiting.get()) is not None:
            try:
                status: object = subprocess.run(
                    ["/bin/sh", "-c", self._command],
                    input=encode(record),
                    stdout=sys.stderr,
                    env={**os.environ, **hook_environment(record), **self._variables},
                ).returncode
            except OSError as error:
                status = error.strerror
            except (NeuroError, ValueError) as error:  # text that JSON or the environment cannot carry
                status = error
            if status:
                self._failures += 1
                warn(f"the --exec command failed (status {status})")
