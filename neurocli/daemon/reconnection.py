"""Brings a lost device back into its session, in a new driver process."""

import asyncio
import logging
from typing import TYPE_CHECKING

from neurocli.daemon.child import Child
from neurocli.daemon.clock import steady
from neurocli.daemon.driver import RELEASE_SECONDS
from neurocli.errors import NeuroError, NoSessionError
from neurocli.sources.spec import SourceSpec

if TYPE_CHECKING:
    from neurocli.daemon.session import Session

GIVE_UP_SECONDS = 5.0  # of silence: a link often mends itself sooner
FIRST_DELAY, LONGEST_DELAY = 0.5, 30.0
_STEADY_SECONDS = 30.0


def cause_of_death(spec: SourceSpec, driver: Child) -> NeuroError:
    """The error for a driver that ended without giving one."""
    from neurocli.sources.boards import permission_problem

    denied = permission_problem(spec.name, driver.exited.result()) if spec.kind == "board" else None
    return denied or NoSessionError(
        "driver-died",
        f"the driver of {spec.name} {driver.cause_of_exit()}",
        "Start the session again with neuro start.",
    )


class Reconnection:
    """It tries for as long as the session lasts, unless the source says that trying is of no use."""

    def __init__(self, session: "Session") -> None:
        self.attempts = 0
        self.is_trying = False
        """From an outage's first attempt to its end."""
        self.dismissed: Child | None = None
        """The driver last told to leave, whose end is therefore no news."""
        self._session = session
        self._delay = FIRST_DELAY
        self._connected_at = steady()
        self._task: asyncio.Task[None] | None = None

    def tick(self) -> None:
        session = self._session
        if (self._task and not self._task.done()) or session.state != "stalled" or session.closed:
            return
        if session.timing.backlogs:  # it is being heard again
            return
        silence = steady() - max(session.timing.heard_at, self._connected_at)
        if session.driver.exited.done() or silence > GIVE_UP_SECONDS:
            if steady() - silence - self._connected_at > _STEADY_SECONDS:
                self._delay = FIRST_DELAY
            self._task = asyncio.create_task(self._try_once())

    async def cancel(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _try_once(self) -> None:
        session = self._session
        self.dismissed = session.driver
        session.driver.stdin.close()
        await session.driver.finish(RELEASE_SECONDS + 1)
        await asyncio.sleep(self._delay)
        self._delay = min(2 * self._delay, LONGEST_DELAY)
        self.attempts += 1
        session.reason = f"reconnecting, attempt {self.attempts}"
        logging.info("%s: %s", session.name, session.reason)
        if session.state == "stalled" and not self.is_trying:
            self.is_trying = True
            session.post(session.state_record())
        try:
            await session.intake.reconnect()
        except OSError as error:
            logging.warning("%s: no driver could be started: %s", session.name, error)
        self._connected_at = steady()
