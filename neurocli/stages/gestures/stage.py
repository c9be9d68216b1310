"""The `gestures` stage: one record for each gesture, whichever sensor saw it."""

import math
import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import cast

from neurocli import config
from neurocli.errors import NeuroError, UsageError, suggest
from neurocli.records.durations import format_duration
from neurocli.records.types import SAMPLE_TYPES, Gesture, Record, Stamp, is_a, is_number
from neurocli.stages.base import PASS, Input, Option, Stage, duration
from neurocli.stages.gestures import face
from neurocli.stages.gestures.head import Head
from neurocli.stages.gestures.vendor import Vendor
from neurocli.stages.gestures.vocabulary import ACTIONS, Found, action_of

_VENDOR_TYPES = ("face", "command")
_SAME_CLENCH_SECONDS = 1.0
_REFUSALS = ("no", "cancel")
_LONGEST_ALARM = 1e8


def push_is_on() -> bool:
    return bool(config.setting("gestures.push"))


@dataclass
class Gestures(Stage):
    """Report blinks, winks, clenches and moves of the head, with an action if they are deliberate.

    To confirm, do not blink for 2 s, and then blink twice, firmly. To cancel, bite and hold for 2 s.

    --wait prints the gesture and exits 0. It exits 1 at the action no or cancel, at the end of the input, or
    at the timeout, which for a file is in the recording's time. If you name a gesture rather than an action,
    an accidental one counts too. Replayed gestures never count, so rehearse on sim. In a `while read` loop,
    add < /dev/null so that it reads the session.

    Examples:
      neuro gestures sample.jsonl
      neuro gestures sample.jsonl | jq -r '.action // empty'
      neuro gestures sample.jsonl --wait blink --timeout 5s && echo seen
    """

    push: bool = Option(False, "Take Emotiv's trained push, or an attached decoder's, as go_ahead.")
    wait: str | None = Option(None, "Exit 0 at this action or gesture, and 1 at no or cancel.", "ACTION")
    timeout: float | None = duration(None, "With --wait: exit 1 after this long.")
    pass_all: bool = PASS
    insist: bool = False
    """Whether an input that can show no gesture at all is an error."""

    writes = ("gesture",)
    agent_may_set = "push pass"

    def run(self, source: Input) -> Iterator[Record]:
        # The session's own detector already knows the person, but it knows nothing of --push.
        types = ("gesture", "command") if self.push else ("gesture",)
        self.push, self.insist = self.push or push_is_on(), True
        if self.wait is None:
            yield from super().run(source)
            return
        prompt = Prompt(self.wait, self.timeout, self.push)
        with _alarm(None if source.file else self.timeout, prompt.timed_out()), source.open(types) as records:
            answer = prompt.answer(records)
        yield answer

    def __post_init__(self) -> None:
        if self.wait is None and self.timeout is not None:
            raise UsageError("usage", "--timeout goes with --wait", "Like: --wait confirm --timeout 5s")
        if self.wait is not None and self.pass_all:
            raise UsageError("usage", "--wait passes nothing on", "Leave out --pass.")
        self._begin({"streams": {}})

    def start(self, header: Record) -> Record:
        self._begin(header)
        if self.insist and not (self.face or self._head or self._vendor_streams):
            raise NeuroError(
                "no-eeg",
                f"gestures needs EEG at {face.MIN_RATE} Hz or more, motion in known units,"
                " or a headset's own detections",
                "See what a file holds with: neuro inspect FILE",
            )
        return header

    def _begin(self, header: Record) -> None:
        eeg, motion = header["streams"].get("eeg"), header["streams"].get("motion")
        self.face = face.Face(eeg) if eeg and eeg["rate"] >= face.MIN_RATE else None
        self._head = head if motion and (head := Head(motion)).is_usable else None
        self._vendor = Vendor(self.push)
        listed = header.get("vendor_streams")
        self._vendor_streams = {kind for kind in _VENDOR_TYPES if isinstance(listed, list) and kind in listed}
        self._eeg_rate: float | None = eeg["rate"] if eeg else None
        self._last_eeg: Record | None = None
        self._last_clench = dict.fromkeys(("clench", "held_clench"), ("", -math.inf))

    def consumes(self, record: Record) -> bool:
        return super().consumes(record) or record["type"] in (*_VENDOR_TYPES, "gesture")

    def feed(self, record: Record) -> Iterator[Record]:
        kind = record["type"]
        if kind == "eeg":
            self._last_eeg = record
            yield from self._written(self.face.feed(record) if self.face else [], "eeg")
        elif kind == "motion" and self._head:
            yield from self._written(self._head.feed(record), "motion")
        elif kind in _VENDOR_TYPES:
            self._vendor_streams.add(kind)
            yield from self._written(self._vendor.feed(record), "vendor")
        elif kind == "stim" and self.face:
            self.face.note(record)
        elif kind == "quality":
            self._vendor.note(record)
        elif kind == "gap":
            self._break(record.get("stream"))

    def _break(self, stream: str | None) -> None:
        if self.face and stream in ("eeg", None):
            self.face.reset()
        if self._head and stream in ("motion", None):
            self._head.reset()
        self._vendor.reset()

    def _written(self, found: list[Found], origin: str) -> Iterator[Gesture]:
        for gesture, onset, stamp, is_deliberate, _ in found:
            action = ACTIONS[gesture] if is_deliberate else None
            if gesture in self._last_clench:
                if self._is_echo(gesture, origin, onset):
                    continue
                self._last_clench[gesture] = origin, onset
            elif origin == "eeg" and "face" in self._vendor_streams and action != "confirm":
                continue  # the headset reports the eyes, though it cannot tell how firm a blink is
            yield {
                "type": "gesture",
                **(stamp if origin == "eeg" else self._on_eeg_index(stamp)),
                "gesture": gesture,
                "onset": round(onset, 6),
                "action": action,
                "from": origin,
            }

    def _is_echo(self, gesture: str, origin: str, onset: float) -> bool:
        """Whether the other witness has already reported this clench."""
        witness, reported = self._last_clench[gesture]
        if witness in ("", origin):
            return False
        is_held = self._vendor.jaw.is_held if witness == "vendor" else self.face and self.face.jaw.is_held
        # The witness may by now be holding a later clench than the one whose length it reported.
        is_same = reported > self._last_clench["clench"][1] - _SAME_CLENCH_SECONDS
        return bool(is_held and is_same) or abs(onset - reported) < _SAME_CLENCH_SECONDS

    def _on_eeg_index(self, stamp: Stamp) -> Stamp:
        if self._eeg_rate is None:
            return stamp
        chunk = self._last_eeg or {}
        if not is_number(chunk.get("n")):
            return cast(Stamp, {key: value for key, value in stamp.items() if key != "n"})
        return {**stamp, "n": chunk["n"] + math.floor((stamp["t"] - chunk["t"]) * self._eeg_rate + 0.01)}


class Prompt:
    """Reads on until the gesture that was asked for, a refusal, or the time limit."""

    def __init__(self, wanted: str, timeout: float | None, push: bool) -> None:
        choices = [*dict.fromkeys(filter(None, ACTIONS.values())), *ACTIONS]
        if wanted not in choices:
            hint = suggest(wanted, choices, "Actions and gestures")
            raise UsageError("usage", f"there is no action or gesture {wanted!r}", hint)
        if wanted in ("push", ACTIONS["push"]) and not push:
            raise UsageError("usage", "the push command is off", "Add --push.")
        if timeout is not None and timeout <= 0:
            raise UsageError("usage", "--timeout must be more than 0", "Like: --timeout 5s")
        self._wanted, self._timeout, self._stage = wanted, timeout, Gestures(push)

    def answer(self, records: Iterable[Record]) -> Record:
        """The gesture. The limit is kept on the data clock here, from the first sample."""
        deadline = None
        for record in records:
            kind, t = record["type"], record.get("t")
            if kind == "error":
                raise NeuroError.from_record(record)
            if kind == "header":
                if record.get("played"):
                    raise NeuroError(
                        "replayed",
                        "the session plays a file, so its gestures are nobody's answer",
                        "To look for a gesture in a recording, name it: neuro gestures FILE --wait ACTION",
                    )
                self._stage.start(record)
                continue
            if deadline is None and kind in (*SAMPLE_TYPES, "face", "command") and is_number(t):
                deadline = t + (self._timeout or math.inf)
            for each in [record] if kind == "gesture" else [record, *self._stage.feed(record)]:
                if deadline is not None and is_number(each.get("t")) and each["t"] > deadline:
                    raise self.timed_out()
                if is_a(each, Gesture) and not each.get("replayed") and self._settles(each):
                    return each
        raise NeuroError("no-gesture", f"the input ended with no {self._wanted}")

    def _settles(self, gesture: Record) -> bool:
        action = action_of(gesture)
        if self._wanted in (gesture.get("gesture"), action):
            return True
        if action in _REFUSALS:
            raise NeuroError("declined", f"the answer was {action} ({gesture.get('gesture')})")
        return False

    def timed_out(self) -> NeuroError:
        return NeuroError("timed-out", f"no {self._wanted} within {format_duration(self._timeout or 0)}")


@contextmanager
def _alarm(seconds: float | None, error: NeuroError) -> Iterator[None]:
    """The data clock stands still in a stalled session, so the wall clock keeps the limit too."""
    if not seconds or threading.current_thread() is not threading.main_thread():
        yield
        return

    def ring(_number: int, _frame: object) -> None:
        raise error

    previous = signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, min(seconds, _LONGEST_ALARM))
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
