"""Keeps a pipeline running on a session: its stdin reads the bus, and its stdout is published."""

import asyncio
import contextlib
import logging
import signal
import time
from collections import deque
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from neurocli.daemon.bus import Listener, Selection
from neurocli.daemon.child import Child
from neurocli.daemon.clock import steady
from neurocli.daemon.reader import QUEUE_BYTES, Reader
from neurocli.daemon.senders import LOOP_BEGAN
from neurocli.daemon.spawn import GROUP_WATCHDOG
from neurocli.errors import printable
from neurocli.records.sessions import Error, Log
from neurocli.records.types import Record, is_a, is_number

OUTPUT_KEPT = 50
_START_SECONDS = 5.0  # by when a pipeline that reads its stdin at all has begun to
_DRAIN_SECONDS = 5.0
_TERM_SECONDS = 2.0
# The standard pipeline is given this multiple of those three. It is known to read and to end, it yields the
# CPU to everything else, and what it has not measured and saved is lost to the history.
_STANDARD_SLACK = 4
_SETTLE_SECONDS = 0.5
_PROMPT_SECONDS = 0.014  # after a user's loop has had the same samples, so as not to vie with it for a core
_UNHURRIED_SECONDS = 0.2  # waking costs more than measuring
_HOP_SECONDS = 0.5  # the standard pipeline's
FAILURE_LIMIT = 10
_HEALTHY_SECONDS = 600.0
_FIRST_WAIT, _LONGEST_WAIT = 0.05, 3.0


@dataclass(frozen=True)
class Launch:
    command: list[str]
    pipeline: str | None = None
    """As the user typed it. The session's own has none."""
    options: dict[str, Any] = field(default_factory=dict)

    def begun_now(self) -> "Launch":
        """As a new loop: a disarm from now on stops its pulses, however often it is restarted."""
        if "env" not in self.options:
            return self
        env = {**self.options["env"], LOOP_BEGAN.encode(): repr(steady()).encode()}
        return replace(self, options={**self.options, "env": env})


def shell_launch(pipeline: str, caller: Record) -> Launch:
    """`caller` has `cwd`, `env` and `umask`. Its text is bytes spelt as Latin-1, since they need not be UTF-8.

    Its `line` is what to run in the pipeline's place.
    """
    options = {
        "cwd": caller["cwd"].encode("latin-1"),
        "env": {name.encode("latin-1"): value.encode("latin-1") for name, value in caller["env"].items()},
        "umask": int(caller["umask"]),
    }
    # With a trap the shell outlasts its commands at SIGTERM, which gives them time to finish their files.
    return Launch(
        ["/bin/sh", "-c", f"trap 'exit 143' TERM; {caller.get('line', pipeline)}"], pipeline, options
    )


class Activity:
    def __init__(self) -> None:
        self.published = self.dropped = self.errors = 0
        self.error: str | None = None
        self._records: deque[tuple[float, Record]] = deque(maxlen=OUTPUT_KEPT)
        self._messages: deque[tuple[float, Record]] = deque(maxlen=OUTPUT_KEPT)
        self._timed = 0
        self._total = self._worst = 0.0

    def took(self, record: Record) -> None:
        now = time.time()
        self.published += 1
        self._records.append((now, record))
        if is_number(rx := record.get("rx")):
            self._timed += 1
            self._total += now - rx
            self._worst = max(self._worst, now - rx)

    def said(self, text: str) -> None:
        now = time.time()
        self._messages.append((now, Log(type="log", t=now, text=text)))

    def complain(self, text: str) -> None:
        self.errors += 1
        self.error = text

    def recent(self) -> list[Record]:
        """Messages are kept apart from records, so that a busy pipeline does not push out its one warning."""
        return [record for _, record in sorted((*self._records, *self._messages), key=lambda pair: pair[0])]

    def describe(self) -> dict[str, Any]:
        return {
            "published": self.published,
            "dropped": self.dropped,
            "mean_ms": round(1000 * self._total / self._timed, 2) if self._timed else None,
            "worst_ms": round(1000 * self._worst, 2) if self._timed else None,
            "errors": self.errors,
            "error": self.error,
        }


class Host(Protocol):
    """What a pipeline needs of the session that it runs on."""

    name: str

    def wants(self, processor: "Processor") -> bool: ...
    def lossless(self) -> bool: ...
    def is_awaited(self) -> bool: ...
    def unjudged_seconds(self) -> float: ...
    def feed(self, listener: Listener, from_start: bool) -> None: ...
    def drop_reader(self, reader: Listener) -> None: ...
    def release_source(self) -> None: ...
    def publish(self, record: dict[str, Any], via: str) -> bool: ...
    def processor_failed(self, processor: "Processor") -> None: ...


class Feed(Reader):
    """A pipeline's stdin. A source that waits for its readers does not wait for one that is never read."""

    keeps_session = False

    def __init__(self, session: Host, stdin: asyncio.WriteTransport, is_standard: bool) -> None:
        super().__init__(
            stdin,
            Selection(),
            lambda: session.lossless() and self._loses_nothing(),
            session.release_source,
            b"",
        )
        self.read_at: float | None = None
        self.slack = _STANDARD_SLACK if is_standard else 1
        self._is_standard = is_standard
        self._began = steady()

    def resume(self) -> None:
        self.read_at = steady()
        super().resume()

    @property
    def holds_source(self) -> bool:
        is_full = self._signal_bytes > QUEUE_BYTES / 2
        return self.congested and (self.read_at is not None or (is_full and self._is_starting()))

    @property
    def ignored(self) -> bool:
        return self.congested and self.read_at is None and not self._is_starting()

    def _is_starting(self) -> bool:
        return steady() - self._began < _START_SECONDS * self.slack

    def _shed(self) -> None:
        """A slow start costs the standard pipeline no signal. A user's loop is better off in the present."""
        if not (self._is_standard and self._is_starting() and self._signal_bytes <= QUEUE_BYTES):
            super()._shed()

    def _loses_nothing(self) -> bool:
        return not self.ignored or self._signal_bytes <= QUEUE_BYTES


class Run:
    def __init__(self, session: Host, name: str, activity: Activity) -> None:
        self.child = Child(f"{session.name}/{name}", self._take, self._hear)
        self.began = steady()
        self._session, self._name, self._activity = session, name, activity
        self._readers: list[Reader] = []
        self._watchdog: Child | None = None
        self._wrote = asyncio.Event()
        self._failure: str | None = None

    async def begin(self, launch: Launch, from_start: bool) -> None:
        await self.child.spawn(launch.command, **launch.options)
        self.child.reader = self._feed = Feed(self._session, self.child.stdin, launch.pipeline is None)
        if launch.pipeline is None:  # the standard one; a user's may be a closed loop
            self._feed.patience = self._standard_patience
            self._feed.selection.with_decisions = True  # for the history
        self._readers.append(self._feed)
        if launch.pipeline:
            self._watchdog = Child(f"{self.child.name}/watchdog", lambda _: None)
            try:
                await self._watchdog.spawn(["/bin/sh", "-c", GROUP_WATCHDOG, "watchdog", str(self.child.pid)])
            except OSError:
                self.child.kill()
                raise
            self.child.exited.add_done_callback(self._dismiss_watchdog)
        self._session.feed(self._feed, from_start)

    def _standard_patience(self) -> float:
        """If nobody is waiting, it is woken once a hop, as soon as it can complete a window."""
        if self._session.is_awaited():
            return _PROMPT_SECONDS
        if not 0 <= (ahead := self._session.unjudged_seconds()) < _HOP_SECONDS + _UNHURRIED_SECONDS:
            return _UNHURRIED_SECONDS
        return _PROMPT_SECONDS if ahead > _HOP_SECONDS else _HOP_SECONDS

    def adopt(self, reader: Reader) -> None:
        """Takes a `neuro stream` within the pipeline as its input: it ends as stdin does."""
        reader.keeps_session = False
        self._readers = [*(earlier for earlier in self._readers if not earlier.ended), reader]

    async def early_failure(self, patience: float) -> str | None:
        """Why it ended, if it does so before or just after its first output."""
        wrote = asyncio.create_task(self._wrote.wait())
        either: list[asyncio.Future[Any]] = [wrote, self.child.exited]
        await asyncio.wait(either, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
        wrote.cancel()
        await asyncio.wait([self.child.exited], timeout=_SETTLE_SECONDS)
        return self._cause() if self.child.exited.done() or self._failure else None

    async def outcome(self) -> str:
        await asyncio.shield(self.child.exited)
        self._end_input()
        return self._cause()

    async def end(self, drain: bool) -> None:
        self._end_input()
        if drain:
            await self._drain()
        elif self._watchdog:  # many programs write their result when their input ends
            await asyncio.wait([self.child.exited], timeout=_SETTLE_SECONDS)
        if not self.child.exited.done():
            self.child.kill(signal.SIGTERM)
            await self.child.finish(_TERM_SECONDS * self._feed.slack)

    async def _drain(self) -> None:
        """Waits for as long as it goes on taking what is queued for it, and then a little more."""
        since, patience = steady(), _DRAIN_SECONDS * self._feed.slack
        while not self.child.exited.done() and steady() - max(since, self._feed.read_at or 0) < patience:
            if self._feed.ignored and self._readers == [self._feed]:
                return
            await asyncio.wait([self.child.exited], timeout=0.1)

    def _end_input(self) -> None:
        for reader in self._readers:
            self._session.drop_reader(reader)

    def _dismiss_watchdog(self, _: object) -> None:
        if self._watchdog:
            self._watchdog.kill()

    def _cause(self) -> str:
        return f"failed: {self._failure}" if self._failure else self.child.cause_of_exit()

    def _take(self, record: dict[str, Any]) -> None:
        if is_a(record, Error):
            self._failure = printable(f"{record.get('message')}. {record.get('hint') or ''}".strip()[:500])
            self._activity.complain(self._failure)
        elif self._session.publish(record, self._name):
            self._activity.took({**record, "via": self._name})
        elif record["type"] != "header":
            self._activity.dropped += 1
        self._wrote.set()

    def _hear(self, text: str, is_fault: bool) -> None:
        self._activity.said(text)
        if is_fault:
            self._activity.complain(text)


class Processor:
    def __init__(self, session: Host, name: str, launch: Launch) -> None:
        self.name, self.launch = name, launch.begun_now()
        self.failures = 0
        self.activity = Activity()
        self.run: Run | None = None
        self._session = session
        self._turn = asyncio.Lock()  # starts and stops come from several clients, and from the session
        self._stopping = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    @property
    def running(self) -> bool:
        return self.run is not None and not self.run.child.exited.done()

    @property
    def disabled(self) -> bool:
        return self.failures >= FAILURE_LIMIT

    @property
    def _supervised(self) -> bool:
        return self._task is not None and not self._task.done()

    async def start(self, from_start: bool = False) -> None:
        """With `from_start`, it is first given what the ring holds. Raises OSError if it cannot be run."""
        async with self._turn:
            if self._session.wants(self) and not (self._supervised or self.disabled):
                self._stopping.clear()
                await self._spawn(from_start)
                self._task = asyncio.create_task(self._supervise())

    async def stop(self, drain: bool = False) -> None:
        """With `drain`, it may first finish what it has been given."""
        async with self._turn:
            self._stopping.set()
            if self.run and self.running:
                await self.run.end(drain)
            if self._task:
                await asyncio.wait([self._task], timeout=2)
                self._task.cancel()

    async def reset(self) -> None:
        await self.stop()
        self.failures, self.activity, self.launch = 0, Activity(), self.launch.begun_now()
        await self.start()

    def note(self) -> dict[str, Any]:
        """What a recording says of it."""
        return {"name": self.name, **({"command": self.launch.pipeline} if self.launch.pipeline else {})}

    def describe(self) -> dict[str, Any]:
        idle = "disabled" if self.disabled else "restarting" if self._supervised else "stopped"
        return {
            **self.note(),
            "state": "running" if self.running else idle,
            "pid": self.run.child.pid if self.run and self.running else None,
            "failures": self.failures,
            **self.activity.describe(),
        }

    async def _spawn(self, from_start: bool = False) -> None:
        run = Run(self._session, self.name, self.activity)
        await run.begin(self.launch, from_start)
        self.run = run
        if self._stopping.is_set():
            run.child.kill()

    async def _supervise(self) -> None:
        while self.run:
            cause = await self.run.outcome()
            if self._stopping.is_set():
                return
            if steady() - self.run.began > _HEALTHY_SECONDS:
                self.failures = 0
            while True:
                self._failed(cause)
                if self.disabled or not await self._back_off():
                    return
                try:
                    await self._spawn()
                    break
                except OSError as error:
                    cause = f"could not start: {error}"

    def _failed(self, cause: str) -> None:
        self.failures += 1
        self.activity.error = f"the {self.name} pipeline {cause}"
        if self.disabled:
            logging.warning("%s: %s is disabled", self._session.name, self.name)
        self._session.processor_failed(self)

    async def _back_off(self) -> bool:
        """Returns False if it was stopped meanwhile."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._stopping.wait(), min(_FIRST_WAIT * 2**self.failures, _LONGEST_WAIT))
        return not self._stopping.is_set()
