"""Every command, and the threads that answer them. None stimulates, records, deletes or reads a named file."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from neurocli.bridges.neuroskill import actions, nights, past, searches
from neurocli.bridges.neuroskill.maps import Maps
from neurocli.bridges.neuroskill.request import Reply, Request, failure
from neurocli.bridges.neuroskill.scope import Scope
from neurocli.bridges.neuroskill.status import status
from neurocli.errors import NeuroError, UsageError, suggest, unexpected
from neurocli.records.notices import warn

Handler = Callable[[Request], Reply]
MOST_WAITING = 16
_THREADS = 2


class _Lane:
    """Each command has its own threads, so that a run of slow ones holds up no other."""

    def __init__(self, handler: Handler) -> None:
        self._handler, self._waiting = handler, 0
        self.threads = ThreadPoolExecutor(_THREADS)

    async def run(self, request: Request) -> Reply:
        if self._waiting >= MOST_WAITING:
            raise NeuroError(
                "busy", f"{MOST_WAITING} {request.command} requests are waiting", "Try again soon."
            )
        self._waiting += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self.threads, self._handler, request)
        finally:
            self._waiting -= 1


class Commands:
    def __init__(self, scope: Scope) -> None:
        self._scope, self._maps, self._actions = scope, Maps(scope), actions.Actions(scope)
        self._lanes = {name: _Lane(handler) for name, handler in self.handlers().items()}

    def handlers(self) -> dict[str, Handler]:
        return {
            "status": partial(status, self._scope),
            "sessions": partial(past.sessions, self._scope),
            "session_metrics": partial(past.session_metrics, self._scope),
            "compare": self._compare,
            "sleep": partial(nights.sleep, self._scope),
            "search": partial(searches.search, self._scope),
            "search_labels": partial(searches.search_labels, self._scope),
            "interactive_search": partial(searches.interactive_search, self._scope),
            "umap": self._maps.enqueue,
            "umap_poll": self._maps.poll,
            "label": self._actions.label,
            "notify": self._actions.notify,
            "say": self._actions.say,
            "timer": self._actions.timer,
            "list_calibrations": actions.list_calibrations,
            "get_calibration": actions.get_calibration,
            "run_calibration": self._actions.run_calibration,
        }

    async def answer(self, request: Request) -> Reply:
        """Never raises: a client that got no reply would wait for its timeout."""
        name = request.command
        try:
            if name not in self._lanes:
                shown = name[:60]
                hint = suggest(shown, self._lanes, "Commands")
                raise UsageError("unknown-command", f"there is no command {shown!r}", hint)
            return {"command": name, "ok": True, **await self._lanes[name].run(request)}
        except NeuroError as error:
            return failure(name, error)
        except Exception as error:
            warn(f"{name} failed: {unexpected(error).message}")
            return failure(name, NeuroError("internal", unexpected(error).message, "This is a bug in neuro."))

    def close(self) -> None:
        for lane in self._lanes.values():
            lane.threads.shutdown(wait=False, cancel_futures=True)
        self._maps.close()
        self._actions.close()

    def _compare(self, request: Request) -> Reply:
        a, b = (self._scope.reference(*request.range(side)) for side in ("a_", "b_"))
        return past.compare(self._scope, a, b) | {"umap": self._maps.offer(a, b)}
