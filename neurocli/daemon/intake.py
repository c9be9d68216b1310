"""The daemon's side of a session's driver: starting it, controlling it, and replacing it when a device is lost."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from neurocli.daemon.child import Child
from neurocli.daemon.clock import steady
from neurocli.daemon.driver import RELEASE_SECONDS
from neurocli.daemon.spawn import module_command
from neurocli.errors import NeuroError, NoSessionError
from neurocli.records.codec import encode
from neurocli.records.types import Record
from neurocli.sources.live import DRIVER_HUNG
from neurocli.sources.spec import SourceSpec

_ANSWER_SECONDS = 2.0  # a player that is waiting for a slow reader answers later
_ANSWER_WAITS = 10  # one that is only held up is waited for, since the reply says what it has done
GIVE_UP_SECONDS = 5.0  # of silence: a link often mends itself sooner
FIRST_DELAY, LONGEST_DELAY = 0.5, 30.0
_LONGEST_BLUETOOTH_DELAY = 2.0  # each attempt itself listens for seconds
_STEADY_SECONDS = 30.0
CONNECT_SECONDS = 60.0
_FIRST_ATTEMPTS = 3
_FIRST_SAMPLES_SECONDS = 3.0


class Remote:
    def __init__(self, driver: Child, spec: SourceSpec) -> None:
        self.player: dict[str, Any] | None = None
        self.warnings: list[str] = []
        self.device: dict[str, Any] = {}
        """What a device says of itself, such as its battery."""
        self.awaits_reader = spec.speed is None and not spec.paused
        """At full speed a file would be over before anyone could read it, so it begins paused."""
        self.driver = driver
        self._source = spec.name
        self._sent = 0
        self._answers: dict[int, asyncio.Future[None]] = {}

    def take_note(self, note: Record) -> None:
        self.player, self.warnings = note["player"], note["warnings"]
        if answer := self._answers.pop(note.get("answers", 0), None):
            answer.set_result(None)

    def send(self, action: str, **arguments: Any) -> "asyncio.Future[None]":
        if action in ("pause", "resume"):
            self.awaits_reader = False
        self._sent += 1
        self._answers[self._sent] = answer = asyncio.get_running_loop().create_future()
        self.driver.stdin.write(encode({"type": "control", "id": self._sent, "action": action, **arguments}))
        return answer

    def take_device_note(self, note: Record) -> None:
        self.warnings = note.get("warnings", self.warnings)
        self.device |= {key: value for key, value in note.items() if key not in ("type", "warnings")}

    def tell_device(self, action: str, **arguments: Any) -> None:
        """A driver that is away, or stuck, misses it."""
        if self.driver.is_listening:
            self.driver.stdin.write(encode({"type": "control", "action": action, **arguments}))

    async def control(self, action: str, value: float | None, relative: bool) -> None:
        if self.player is None or self.driver.exited.done():
            raise NeuroError(
                "not-a-player",
                f"{self._source} is not being played, so it cannot {action}",
                "The player controls a session on a file or the simulator: neuro start FILE",
            )
        arguments: dict[str, Any] = {"speed": value} if action == "speed" else {}
        if action == "seek":
            position = max(0.0, (value or 0.0) + (self.player["position"] if relative else 0))
            duration = self.player["duration"]
            if duration is not None and position >= duration:
                raise NeuroError(
                    "past-the-end",
                    f"cannot seek to {position:g} s: the recording is {duration:g} s long",
                    "Seek to an earlier point.",
                )
            arguments = {"position": position}
        answer = self.send(action, **arguments)
        for _ in range(_ANSWER_WAITS):
            await asyncio.wait([answer], timeout=_ANSWER_SECONDS)
            if answer.done() or self.driver.exited.done() or not self.driver.stdout.is_reading():
                return


def _unexplained_death(spec: SourceSpec, driver: Child) -> NeuroError:
    from neurocli.sources.boards import permission_problem

    denied = permission_problem(spec.name, driver.exited.result()) if spec.kind == "board" else None
    return denied or NoSessionError(
        "driver-died",
        f"the driver of {spec.name} {driver.cause_of_exit()}",
        "Start the session again with neuro start.",
    )


class Intake:
    """Runs the driver. What that says, and the news of its end, go to the callbacks."""

    def __init__(
        self,
        session: str,
        spec: SourceSpec,
        on_record: Callable[[dict[str, Any]], None],
        on_death: Callable[[], None],
    ) -> None:
        self.driver = Child(f"{session}/driver", on_record)
        self.remote = Remote(self.driver, spec)
        self.failure: NeuroError | None = None
        self.attempts = 0
        self.reached = asyncio.Event()
        """Set once this driver's header has been taken."""
        self.has_begun = asyncio.Event()
        """Set at the first samples, or once it is plain that none are due."""
        self._spec, self._on_record, self._on_death = spec, on_record, on_death
        self._dismissed: Child | None = None
        self._is_stopped = False
        self._delay = FIRST_DELAY
        self._connected_at = steady()

    @property
    def was_dismissed(self) -> bool:
        """Whether the driver was told to leave, so that its end is no news."""
        return self.driver is self._dismissed

    async def connect(self) -> None:
        for attempt in range(_FIRST_ATTEMPTS):
            if await self._run(Child(self.driver.name, self._on_record) if attempt else self.driver, {}):
                return
            if not self.failure or self.failure.code != DRIVER_HUNG or self._is_stopped:
                break
        raise self.failure or NoSessionError(
            "no-device",
            f"{self._spec.name} did not connect",
            "Check that it is on and in range, and try again.",
        )

    async def first_samples(self) -> None:
        await self._until(self.has_begun, _FIRST_SAMPLES_SECONDS)

    def fail(self, error: NeuroError) -> NeuroError:
        """Returns why the driver failed: the first cause given since it was started."""
        self.failure = self.failure or error
        self._is_stopped |= error.code == "stopped"
        return self.failure

    def cause_of_death(self) -> NeuroError:
        """The error that the driver gave before it ended, or else what can be told from its exit."""
        return self.failure or self.fail(_unexplained_death(self._spec, self.driver))

    def is_lost(self, heard_at: float) -> bool:
        """Whether it is time to replace the driver of a stalled device."""
        return self.driver.exited.done() or steady() - max(heard_at, self._connected_at) > GIVE_UP_SECONDS

    async def dismiss(self, heard_at: float) -> None:
        """Ends the driver and waits before the next attempt: longer each time, until one lasts."""
        if heard_at - self._connected_at > _STEADY_SECONDS:
            self._delay = FIRST_DELAY
        self._dismissed = self.driver
        self.driver.stdin.close()
        await self.driver.finish(RELEASE_SECONDS + 1)
        await asyncio.sleep(self._delay)
        self._delay = min(2 * self._delay, LONGEST_DELAY)
        self.attempts += 1

    async def reconnect(self, header: Record) -> NeuroError | None:
        """Starts a new driver on the device that gave `header`. Returns why, if trying again is of no use."""
        # Another headset, or another sender of a stream, might be someone else's.
        same = {"headset": header["headset"]} if header.get("headset") else {}
        if sites := header.get("mappings"):  # EMOTIV Launcher may have given them the first time
            same["mappings"] = ",".join(f"{wire}={site}" for wire, site in sites.items())
        if self._spec.kind == "lsl":
            same["sender"] = header["sender"]
        if self._spec.kind == "board" and same:
            self._spec = replace(self._spec, name=header["source"])  # the model that was found
            self._delay = min(self._delay, _LONGEST_BLUETOOTH_DELAY)
            if self.driver.exited.result() < 0:
                same["killed"] = "yes"
        self.remote.warnings = []
        try:
            failure = (
                None if await self._run(Child(self.driver.name, self._on_record), same) else self.failure
            )
        except OSError as error:
            logging.warning("%s could not be started: %s", self.driver.name, error)
            failure = None
        self._connected_at = steady()
        return (
            None
            if not failure or isinstance(failure, NoSessionError) or failure.code == "internal"
            else failure
        )

    async def _run(self, driver: Child, options: dict[str, str]) -> bool:
        """Whether it reached its source."""
        spec = self._spec
        self.reached, self.failure = asyncio.Event(), None
        await driver.spawn(module_command("neurocli.daemon.driver"))
        self.driver = self.remote.driver = driver
        spec = replace(spec, paused=spec.paused or self.remote.awaits_reader, options=spec.options | options)
        driver.stdin.write(encode({"type": "spec", "spec": spec.to_json()}))
        driver.exited.add_done_callback(lambda _: self._on_death() if driver is self.driver else None)
        if not self._is_stopped:
            await self._until(self.reached, CONNECT_SECONDS if spec.is_device else None)
        if not self.reached.is_set():
            driver.kill()
        return self.reached.is_set()

    async def _until(self, event: asyncio.Event, timeout: float | None) -> None:
        waiting = asyncio.create_task(event.wait())
        either: list[asyncio.Future[Any]] = [waiting, self.driver.exited]
        try:
            await asyncio.wait(either, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        finally:
            waiting.cancel()
