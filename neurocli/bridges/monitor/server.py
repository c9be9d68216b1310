"""The monitor's server: it listens on loopback, decides who gets in, and keeps each page supplied."""

import asyncio
import contextlib
import hmac
import logging
import os
import secrets
import signal
import socket
import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import asdict
from http import HTTPStatus
from importlib.resources import files
from pathlib import Path

from aiohttp import WSMsgType, web

from neurocli.bridges import loopback
from neurocli.bridges.monitor import Settings, registered
from neurocli.bridges.monitor.controls import Chat, Controls, parse
from neurocli.bridges.monitor.feed import MAX_MARKS, Feed
from neurocli.errors import NeuroError, unexpected
from neurocli.records.codec import encode
from neurocli.records.types import Record

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_WRONG_TOKEN = "This link's token is wrong or out of date. For the current link, run: neuro monitor list"
_REPORT_GONE = "This report has been moved or deleted."
# A report's styles are in its file. The sandbox keeps it apart from the page, and from the page's socket.
_REPORT_POLICY = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:"
KEPT = {"traces": 200, "event": 200, "mark": MAX_MARKS}
"""How many of these series are kept: 200 frames are ten seconds or more. Of all else only the newest is."""
_OF_ONE_SIGNAL = ("traces", "event", "spectrum")
MAX_PAGES = 32
_HANG_UP_BYTES = 2**20  # a larger message is not even read
_UNSENT_BYTES = 2**16  # the kernel would hoard minutes of stale frames for a page that is stuck
_PING_SECONDS = 40.0  # a page that does not answer in half of this has gone
_SLOW = ("report", "stop")  # a disarm must not wait for these; a stop may have a long recording to save
_NICENESS = 10  # below the user's own loop, and below the session's pipeline


# Decides who gets in, and serves the page's files.


class Door:
    def __init__(self, port: int, token: str) -> None:
        self._port, self._token = port, token.encode()
        self._files = {
            f"/{file.name}": (file.read_bytes(), _TYPES[ending])
            for file in (files("neurocli.views") / "monitor").iterdir()
            if (ending := file.name.rpartition(".")[2]) in _TYPES
        }
        self._files["/"] = self._files.pop("/index.html")

    def answer(self, request: web.BaseRequest, reports: Mapping[str, Path]) -> web.Response | None:
        """None lets a WebSocket in. Styles and scripts hold no data, and need no token."""
        path = request.path
        hosts, origins = request.headers.getall("Host", ()), request.headers.getall("Origin", ())
        if why := loopback.refusal(hosts, origins, self._port):
            return self._refusal(HTTPStatus.FORBIDDEN, why)
        is_private = path in ("/", "/ws") or path.startswith("/reports/")
        if is_private and not self._has_token(request.query.get("token", "")):
            return self._refusal(HTTPStatus.FORBIDDEN, _WRONG_TOKEN)
        if path == "/ws":
            return None
        if path in reports:
            try:
                return self._response(HTTPStatus.OK, reports[path].read_bytes(), "text/html", _REPORT_POLICY)
            except OSError:
                return self._refusal(HTTPStatus.NOT_FOUND, _REPORT_GONE)
        if path not in self._files:
            return self._refusal(HTTPStatus.NOT_FOUND, "There is no such page.")
        return self._response(HTTPStatus.OK, *self._files[path])

    def _has_token(self, given: str) -> bool:
        return hmac.compare_digest(given.encode(errors="replace"), self._token)

    def _refusal(self, status: HTTPStatus, why: str) -> web.Response:
        return self._response(status, f"{why}\n".encode(), "text/plain")

    def _response(self, status: HTTPStatus, body: bytes, kind: str, policy: str = "") -> web.Response:
        # Safari's 'self' leaves these out.
        sockets = " ".join(f"ws://{host}" for host in loopback.own_hosts(self._port))
        policy = policy or (
            f"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self' {sockets}"
        )
        headers = {
            "Content-Type": f"{kind}; charset=utf-8",
            "Content-Security-Policy": f"{policy}; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
            "Cross-Origin-Resource-Policy": "same-origin",
            "Referrer-Policy": "no-referrer",
            "X-Content-Type-Options": "nosniff",
            "Cache-Control": "no-store",
        }
        return web.Response(status=status, headers=headers, body=body)


# Hands messages to every page. Each has a bounded outbox, so one that is stuck holds up nobody.


class Outbox:
    def __init__(self) -> None:
        self._waiting: dict[str, deque[bytes]] = {}
        self._filled = asyncio.Event()

    def put(self, kind: str, line: bytes) -> None:
        if kind == "clear":  # another session begins, and nothing of the last may follow
            self._waiting.clear()
        elif kind == "layout":  # it begins a signal anew, and goes before all that belongs to that
            for older in _OF_ONE_SIGNAL:
                self._waiting.pop(older, None)
        self._waiting.setdefault(kind, deque(maxlen=KEPT.get(kind, 1))).append(line)
        self._filled.set()

    def copy(self) -> "Outbox":
        other = Outbox()
        other._waiting = {kind: lines.copy() for kind, lines in self._waiting.items()}
        other._filled.set()
        return other

    async def take(self) -> list[bytes]:
        await self._filled.wait()
        self._filled.clear()
        waiting, self._waiting = self._waiting, {}
        return [line for lines in waiting.values() for line in lines]


class Hub:
    def __init__(self) -> None:
        self.outboxes: set[Outbox] = set()
        self._past = Outbox()
        self._loop = asyncio.get_running_loop()

    def join(self) -> Outbox:
        """The outbox begins with what a page needs to draw at once."""
        self.outboxes.add(outbox := self._past.copy())
        return outbox

    def forget(self) -> None:
        self._past = Outbox()

    def publish(self, message: Record) -> None:
        """From any thread."""
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._deliver, message["type"], encode(message))

    def _deliver(self, kind: str, line: bytes) -> None:
        for outbox in (self._past, *self.outboxes):
            outbox.put(kind, line)


def serve(settings: Settings, on_ready: Callable[[Record], None]) -> None:
    """Runs until SIGTERM. `on_ready` gets the `monitor` record."""
    with loopback.listen(settings.port) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _UNSENT_BYTES)
        port, token = listener.getsockname()[1], secrets.token_urlsafe(24)
        monitor = {
            "type": "monitor",
            "url": f"http://{loopback.HOST}:{port}/?token={token}",
            **asdict(settings),
        }
        monitor |= {"port": port, "pid": os.getpid(), "started": time.time(), "running": True}
        door = Door(port, token)
        with registered(monitor):
            on_ready(monitor)
            os.nice(_NICENESS)
            # Not asyncio.run, which would wait for a report that is still being written.
            asyncio.new_event_loop().run_until_complete(_run(settings, listener, door))


async def _run(settings: Settings, listener: socket.socket, door: Door) -> None:
    ended = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, ended.set)
    pages = Pages(settings)

    async def answer(request: web.BaseRequest) -> web.StreamResponse:
        if (response := door.answer(request, pages.reports)) is not None:
            return response
        page = web.WebSocketResponse(max_msg_size=_HANG_UP_BYTES, compress=False, heartbeat=_PING_SECONDS)
        await page.prepare(request)
        await pages.attend(page)
        return page

    silent = logging.Logger("monitor", logging.CRITICAL + 1)  # a request's line holds the token
    runner = web.ServerRunner(web.Server(answer, logger=silent, access_log=None), shutdown_timeout=0.1)
    await runner.setup()
    await web.SockSite(runner, listener).start()
    await ended.wait()
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(runner.cleanup(), 0.5)


class Pages:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._hub = Hub()
        self._chat = Chat(settings, self._hub.publish)
        self._controls = Controls(settings, self._chat)
        self.reports = self._controls.reports
        self._feed: Feed | None = None
        self._slow: dict[str, asyncio.Task[None]] = {}

    async def attend(self, page: web.WebSocketResponse) -> None:
        if len(self._hub.outboxes) >= MAX_PAGES:
            await page.close(code=1013, message=f"this monitor already has {MAX_PAGES} pages open".encode())
            return
        outbox = self._join()
        sending = asyncio.create_task(self._supply(page, outbox))
        try:
            with contextlib.suppress(ConnectionError):
                async for message in page:
                    if message.type in (WSMsgType.TEXT, WSMsgType.BINARY):
                        await self._take(page, message.data)
        finally:
            sending.cancel()
            self._leave(outbox)

    def _join(self) -> Outbox:
        if not self._feed:
            self._hub.forget()
            self._feed = Feed(self._settings, self._publish)
            self._chat.show()
        return self._hub.join()

    def _leave(self, outbox: Outbox) -> None:
        self._hub.outboxes.discard(outbox)
        if self._feed and not self._hub.outboxes:
            self._feed.close()
            self._feed = None

    def _publish(self, message: Record) -> None:
        if message["type"] == "status":
            self._controls.notice(message)
            message = {**message, "reportable": self._controls.is_reportable, "report": self._controls.report}
        self._hub.publish(message)
        if message["type"] == "clear":
            self._chat.move_to(message["for"])

    async def _supply(self, page: web.WebSocketResponse, outbox: Outbox) -> None:
        lines = [
            encode(
                {"type": "hello", "session": self._settings.session, "read_only": self._settings.read_only}
            )
        ]
        with contextlib.suppress(ConnectionError):
            while True:
                for line in lines:
                    await page.send_frame(line, WSMsgType.TEXT)
                lines = await outbox.take()

    async def _take(self, page: web.WebSocketResponse, message: str | bytes) -> None:
        try:
            request = parse(message)
        except NeuroError as error:
            await page.send_frame(encode(error.to_record()), WSMsgType.TEXT)
            return
        if (name := request["type"]) in _SLOW and name not in self._slow:
            self._slow[name] = asyncio.create_task(self._obey(page, request))
            self._slow[name].add_done_callback(lambda _: self._slow.pop(name))
        else:
            await self._obey(page, request)

    async def _obey(self, page: web.WebSocketResponse, request: Record) -> None:
        try:
            reply = await asyncio.to_thread(self._controls.run, request)
        except Exception as error:
            failure = error if isinstance(error, NeuroError) else unexpected(error)
            reply = {**failure.to_record(), "control": request["type"][:40]}
        if self._feed:
            self._feed.refresh()
        with contextlib.suppress(ConnectionError):
            await page.send_frame(encode(reply), WSMsgType.TEXT)
