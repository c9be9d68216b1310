"""Keeps a pipeline running on a session: its stdin reads the bus, and its stdout is published."""

import asyncio
import logging
import shlex
import sys
from typing import TYPE_CHECKING, Any

from neurocli.daemon.bus import Selection
from neurocli.daemon.child import Child
from neurocli.daemon.clock import steady
from neurocli.daemon.publishing import publish

if TYPE_CHECKING:
    from neurocli.daemon.session import Session

FAILURE_LIMIT = 10
_HEALTHY_SECONDS = 600.0
_DRAIN_SECONDS = 5.0


class Processor:
    def __init__(self, session: "Session", name: str, command: list[str]) -> None:
        self.name = name
        self.failures = 0
        self.last_error: str | None = None
        self._session = session
        self._command = command
        self._child: Child | None = None
        self._stopping = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    @property
    def running(self) -> bool:
        return self._child is not None and not self._child.exited.done()

    async def start(self) -> None:
        self._stopping.clear()
        await self._spawn(from_start=self._child is None)
        self._task = asyncio.create_task(self._supervise())

    async def stop(self, drain: bool = False) -> None:
        """With `drain`, it may first finish what it has been given."""
        self._stopping.set()
        if self._child and self._child.reader and self.running:
            self._session.bus.detach(self._child.reader)
            if not drain:
                self._child.kill()
            await self._child.finish(_DRAIN_SECONDS)
        if self._task:
            await self._task

    def note(self) -> dict[str, Any]:
        """What a recording's header says of it."""
        built_in = self._command[:1] == [sys.executable]
        return {"name": self.name, **({} if built_in else {"command": shlex.join(self._command)})}

    def describe(self) -> dict[str, Any]:
        state = "running" if self.running else "disabled" if self.failures >= FAILURE_LIMIT else "stopped"
        pid = self._child.pid if self._child and self.running else None
        return {
            "name": self.name,
            "state": state,
            "pid": pid,
            "failures": self.failures,
            "error": self.last_error,
        }

    async def _spawn(self, from_start: bool = False) -> None:
        session = self._session
        child = Child(f"{session.name}/{self.name}", lambda record: publish(session, record, self.name))
        await child.spawn(self._command)
        child.reader = session.new_reader(child.stdin, Selection(), farewell=b"")
        child.reader.keeps_session = False
        session.bus.attach(child.reader, steady(), from_start=from_start)
        self._child = child
        if self._stopping.is_set():
            child.kill()

    async def _supervise(self) -> None:
        while self._child and self._child.reader:
            child, began = self._child, steady()
            await child.exited
            self._session.drop_reader(self._child.reader)
            if self._stopping.is_set():
                return
            self.failures = 1 if steady() - began > _HEALTHY_SECONDS else self.failures + 1
            self.last_error = f"the {self.name} pipeline {child.cause_of_exit()}"
            logging.warning("%s: %s", self._session.name, self.last_error)
            self._session.processor_failed(self)
            if self.failures >= FAILURE_LIMIT:
                return
            try:
                await asyncio.wait_for(self._stopping.wait(), min(0.1 * 2**self.failures, 5))
                return
            except TimeoutError:
                await self._spawn()
