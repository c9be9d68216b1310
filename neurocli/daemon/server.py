"""Listens on the home's socket, routes requests, and leaves when there is nothing to do."""

import asyncio
import contextlib
import gc
import inspect
import logging
import os
import signal
import time
from collections.abc import Awaitable, Callable
from typing import Any

from neurocli import __version__, config
from neurocli.daemon.clock import steady
from neurocli.daemon.peer import Peer, Reply
from neurocli.daemon.registry import Recordings, Registry, until_saved
from neurocli.daemon.requests import Requests
from neurocli.daemon.stim_requests import StimRequests
from neurocli.daemon.stimulation import Stimulation
from neurocli.daemon.wire import PROTOCOL
from neurocli.errors import NeuroError
from neurocli.records.durations import parse_duration
from neurocli.records.sessions import Daemon

_TICK_SECONDS = 0.1


def _call(
    handler: Callable[..., Reply | Awaitable[Reply]], peer: Peer, arguments: dict[str, Any]
) -> Reply | Awaitable[Reply]:
    try:
        return handler(peer, **arguments)
    except TypeError:
        try:  # whose fault it is, is asked only now: binding is slow, and pulses pass here
            inspect.signature(handler).bind(peer, **arguments)
        except TypeError as error:
            raise ValueError(error) from None
        raise


class Server:
    def __init__(self) -> None:
        self._idle_seconds = parse_duration(
            config.setting("daemon.idle") or config.SETTINGS["daemon.idle"][1]
        )
        self._registry = Registry()
        self._recordings = Recordings(self._registry)
        self._stimulation = Stimulation(self._registry)
        self._requests = Requests(self._registry, self._recordings, self._stimulation)
        self._stim_requests = StimRequests(self._stimulation)
        self._stoppers: list[Peer] = []
        self._peers: set[Peer] = set()
        self._leave = asyncio.Event()
        self._started = time.time()
        self._socket = config.socket_path()
        self._home = config.home()
        self._needed_at = steady()

    async def serve(self, on_listening: Callable[[], None], on_home_free: Callable[[], None]) -> None:
        loop = asyncio.get_running_loop()
        for signal_number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            loop.add_signal_handler(signal_number, self._begin_leaving)
        listener = await self._listen()
        gc.freeze()
        logging.info("neuro %s listens as pid %d", __version__, os.getpid())
        on_listening()
        leaving = [asyncio.create_task(self._leave.wait())]
        while not self._leave.is_set():
            await asyncio.wait(leaving, timeout=_TICK_SECONDS)
            try:
                self._tick()
                if not self._socket.exists() and not self._leave.is_set():  # a cleaner of /tmp took it
                    listener.close()
                    listener = await self._listen()
            except Exception:
                logging.exception("housekeeping failed")
        self._stimulation.close()
        self._socket.unlink(missing_ok=True)
        listener.close()
        await self._end_sessions(on_home_free)
        await self._let_peers_drain()
        logging.info("leaving")

    def _begin_leaving(self) -> None:
        self._stimulation.close()  # at once: no pulse may slip out before the loop comes round
        self._leave.set()

    async def _end_sessions(self, on_home_free: Callable[[], None]) -> None:
        recorders = list(self._recordings.unsaved)
        await self._registry.stop_all()
        on_home_free()  # a new daemon need not wait for a long conversion
        await until_saved({*recorders, *self._recordings.unsaved}, self._stoppers)
        for error in filter(None, (recorder.error for recorder in recorders)):
            for peer in self._stoppers:
                peer.send(error.to_record())

    async def _listen(self) -> asyncio.AbstractServer:
        config.folder("run")
        config.socket_path().unlink(missing_ok=True)
        loop = asyncio.get_running_loop()
        return await loop.create_unix_server(
            lambda: Peer(self._route, self._peers), self._socket, backlog=512
        )

    def _tick(self) -> None:
        self._stimulation.tick()
        self._registry.tick()
        if self._stimulation.gate.arms or self._registry.busy or self._recordings.unsaved or self._peers:
            self._needed_at = steady()
        if steady() - self._needed_at > self._idle_seconds or not self._home.exists():
            self._leave.set()

    async def _let_peers_drain(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(1):
                while True:
                    await asyncio.sleep(0.02)
                    if not any(peer.transport.get_write_buffer_size() for peer in self._peers):
                        return

    def _route(self, peer: Peer, request: dict[str, Any]) -> Reply | Awaitable[Reply]:
        op = request.pop("op", None)
        if request.pop("type") != "request" or not isinstance(op, str):
            raise ValueError("it is not a request")
        if not isinstance(request.get("session", ""), str):
            raise ValueError("its session is not a name")
        self._needed_at = steady()
        # These two work across versions, so that an old daemon can always be seen and stopped.
        if op == "daemon_stop":
            self._begin_leaving()
            self._stoppers.append(peer)
        if op in ("daemon_status", "daemon_stop"):
            return self._describe()
        if self._leave.is_set() and op != "status":
            peer.transport.close()
            return None
        requests = self._stim_requests if op.startswith("stim_") else self._requests
        handler = None if op.startswith("_") else getattr(requests, op, None)
        if request.pop("protocol", None) != PROTOCOL or not (handler or op == "hello"):
            raise NeuroError(
                "version-mismatch",
                f"the running daemon is from neuro {__version__}, which this command cannot talk to",
                "Its sessions and recordings go on. When they may end, run: neuro daemon stop",
            )
        return _call(handler, peer, request) if handler else {"type": "hello"}

    def _describe(self) -> Reply:
        sessions = self._registry.sessions
        return Daemon(
            type="daemon",
            running=True,
            pid=os.getpid(),
            version=__version__,
            protocol=PROTOCOL,
            started=self._started,
            sessions=list(sessions),
            recording=[name for name, s in sessions.items() if s.recorder and not s.recorder.ended],
            clients=len(self._peers) - 1,
            socket=str(self._socket),
            log=str(config.log_path()),
        )
