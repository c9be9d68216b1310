"""Gestures as a way to answer the companion: a held bite says no, and two firm double blinks may say yes."""

import contextlib
import socket
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass

from neurocli import config
from neurocli.agent.scope import Scope, sense
from neurocli.api.sessions import connect_to
from neurocli.api.streams import selection
from neurocli.errors import NeuroError
from neurocli.records.codec import decode
from neurocli.records.types import Gesture, Record, is_a, is_number
from neurocli.stages.gestures.vocabulary import action_of

APPROVING = ("double_blink", "push")
_NEEDED_TWICE = ("double_blink",)  # even a firm one comes by chance a few times an hour
_APART_SECONDS = 0.5  # any closer, and two pipelines have reported the same one
READING_SECONDS = 1.0
WINDOW_SECONDS = 5.0  # short, so that chance seldom fills it
_FRESH_SECONDS = 2.0
_RETRY_SECONDS = 1.0


def can_gesture(status: Record) -> bool:
    """What a played file holds was done at another time, maybe by someone else."""
    return status["state"] == "streaming" and bool(status.get("live") or status.get("simulated"))


def approving_gestures(is_harmless: bool) -> tuple[str, ...]:
    chosen = config.setting("ask.approve_by")
    if chosen is None:
        return APPROVING if is_harmless else ()
    if unknown := [name for name in chosen if name not in APPROVING]:
        raise NeuroError(
            "bad-config",
            f"ask.approve_by in {config.settings_path()} cannot hold {unknown[0]!r}",
            f"It takes {' and '.join(APPROVING)}.",
        )
    return tuple(chosen)


def seconds_after(since: float, gesture: Record, now: float) -> float | None:
    """How long after `since`, on the data clock, a gesture began. None if it must not count."""
    onset, arrived = gesture.get("onset"), gesture.get("rx")
    if gesture.get("replayed") or not (is_number(onset) and is_number(arrived)):
        return None
    after = float(gesture["onset"] - since)
    return after if after >= 0 and now - gesture["rx"] <= _FRESH_SECONDS else None


class Watch:
    """Until it is closed, passes on each gesture that begins from now on, its action, and its onset from now."""

    def __init__(self, scope: Scope, take: Callable[[str, str | None, float], None]) -> None:
        self._scope, self._take = scope, take
        self._closed = threading.Event()
        self._socket: socket.socket | None = None
        threading.Thread(target=self._keep_watching, daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        if self._socket:
            with contextlib.suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

    def _keep_watching(self) -> None:
        while not self._closed.is_set():
            with contextlib.suppress(NeuroError, OSError):
                if can_gesture(status := sense(self._scope).status):
                    self._follow(status)
            self._closed.wait(_RETRY_SECONDS)

    def _follow(self, status: Record) -> None:
        with connect_to(status["session"]) as connection:
            self._socket = connection.socket
            wanted = selection(["gesture"])
            connection.ask("subscribe", session=status["session"], selection=wanted, last=0.0, source=None)
            for record in (decode(line) for block in connection.blocks() for line in block.splitlines()):
                if self._closed.is_set() or record.get("sid") != status["sid"]:
                    return
                after = seconds_after(status["t"], record, time.time())
                if is_a(record, Gesture) and after is not None:
                    self._take(str(record.get("gesture")), action_of(record), after)


@dataclass(frozen=True)
class Offer:
    """The gestures that can answer one question."""

    approving: tuple[str, ...] = ()
    clench_declines: bool = False

    @classmethod
    def for_question(cls, scope: Scope, by_gesture: bool, is_harmless: bool) -> "Offer":
        if not by_gesture:
            return cls()
        approving = approving_gestures(is_harmless)
        return cls(approving, True) if can_gesture(sense(scope).status) else cls()

    def verdict(self, gesture: str, made: Mapping[float, str | None]) -> bool | None:
        """`made` has the seconds from the question to each time that this gesture was made, with its action."""
        if "cancel" in made.values() and self.clench_declines:
            return False
        in_time = [after for after in made if READING_SECONDS <= after <= READING_SECONDS + WINDOW_SECONDS]
        # One with an action will do, since the other comes too soon after it to have one.
        if gesture not in self.approving or not any(made[after] for after in in_time):
            return None
        is_repeated = max(in_time) - min(in_time) >= _APART_SECONDS
        return True if is_repeated or gesture not in _NEEDED_TWICE else None

    @property
    def hint(self) -> str:
        yes = " or ".join("firm " * (name == "double_blink") + _as_asked(name) for name in self.approving)
        ways = [f"{yes} within {READING_SECONDS + WINDOW_SECONDS:g} s: yes"] * bool(yes)
        return " · ".join(ways + ["held clench: no"] * self.clench_declines)

    @contextlib.contextmanager
    def open(self, scope: Scope, answer: Callable[[bool, str], None]) -> Iterator[None]:
        """To be entered once the question is on screen. `answer` is called from another thread."""
        shown_at = time.monotonic()
        made: dict[str, dict[float, str | None]] = defaultdict(dict)

        def take(gesture: str, action: str | None, after: float) -> None:
            # The wall clock must agree, since a session may stall, run fast, or begin anew.
            waited = time.monotonic() - shown_at
            is_timely = READING_SECONDS <= waited <= READING_SECONDS + WINDOW_SECONDS + _FRESH_SECONDS
            made[gesture][after] = action or made[gesture].get(after)
            if (is_yes := self.verdict(gesture, made[gesture])) is False or (is_yes and is_timely):
                answer(is_yes, _as_asked(gesture))

        with contextlib.closing(Watch(scope, take)) if self.hint else contextlib.nullcontext():
            yield


def _as_asked(gesture: str) -> str:
    return gesture.replace("_", " ") + " twice" * (gesture in _NEEDED_TWICE)


def until_clench(records: Iterator[Record], scope: Scope) -> Generator[Record, None, None]:
    """A turn's records, until a held bite. While a tool runs, that is left to it: a protocol may ask for one."""
    clenched = threading.Event()

    def take(_gesture: str, action: str | None, _after: float) -> None:
        if action == "cancel":
            clenched.set()
            scope.cancel.set()

    with contextlib.ExitStack() as watching:
        for record in records:
            if record["type"] == "tool_call":
                watching.close()
            elif record["type"] in ("context", "tool_result") and scope.person:
                watching.enter_context(contextlib.closing(Watch(scope, take)))
            is_by_clench = record.get("ended") == "cancelled" and clenched.is_set()
            yield {**record, "cancelled_by": "clench"} if is_by_clench else record
