"""Brings a lost device back into its session, in a new driver process."""

import asyncio
import logging
from typing import TYPE_CHECKING

from neurocli.daemon.clock import steady
from neurocli.daemon.driver import RELEASE_SECONDS

if TYPE_CHECKING:
    from neurocli.daemon.session import Session

GIVE_UP_SECONDS = 5.0  # of silence: a link often mends itself sooner
FIRST_DELAY, LONGEST_DELAY = 0.5, 30.0
_STEADY_SECONDS = 30.0


class Reconnection:
    """It tries for as long as the session lasts."""

    def __init__(self, session: "Session") -> None:
        self.attempts = 0
        self._session = session
        self._delay = FIRST_DELAY
        self._connected_at = steady()
        self._task: asyncio.Task[None] | None = None

    def tick(self) -> None:
        session = self._session
        if (self._task and not self._task.done()) or session.state != "stalled" or session.closed:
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
        session.driver.stdin.close()
        await session.driver.finish(RELEASE_SECONDS + 1)
        await asyncio.sleep(self._delay)
        self._delay = min(2 * self._delay, LONGEST_DELAY)
        self.attempts += 1
        session.reason = f"reconnecting, attempt {self.attempts}"
        logging.info("%s: %s", session.name, session.reason)
        session.timing.expect_new_driver()
        try:
            await session.connect_driver()
        except OSError as error:
            logging.warning("%s: no driver could be started: %s", session.name, error)
        self._connected_at = steady()
