"""The daemon's remote control for the player or the device in a session's driver."""

import asyncio
from typing import Any

from neurocli.daemon.child import Child
from neurocli.errors import NeuroError
from neurocli.records.codec import encode
from neurocli.records.types import Record
from neurocli.sources.spec import SourceSpec

_ANSWER_SECONDS = 2.0  # a player that is waiting for a slow reader answers later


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
        await asyncio.wait([self.send(action, **arguments)], timeout=_ANSWER_SECONDS)
