"""What clients can ask of the daemon. Each public method of `Requests` is one `op`."""

import asyncio
import os
from pathlib import Path
from typing import Any

from neurocli.daemon.bus import Selection
from neurocli.daemon.peer import Peer, Reply
from neurocli.daemon.publishing import could_loop, publish
from neurocli.daemon.recorder import Recorder
from neurocli.daemon.registry import Registry
from neurocli.daemon.session import Session
from neurocli.daemon.status import session_status
from neurocli.daemon.wire import absent_status
from neurocli.errors import NeuroError, no_session
from neurocli.records import checks
from neurocli.records.types import Record, is_number, make_label
from neurocli.sources.spec import SourceSpec
from neurocli.stim.gate import Gate

_PROGRESS_SECONDS = 0.25


class Requests:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._gate = Gate()
        self._tasks: set[asyncio.Task[None]] = set()

    async def start(self, peer: Peer, session: str, spec: dict[str, Any], subject: str | None) -> Reply:
        started, is_new = await self._registry.ensure(session, SourceSpec(**spec), subject, persistent=True)
        return {**session_status(started), "already_running": not is_new}

    async def stop(self, peer: Peer, session: str) -> Reply:
        stopping = self._registry.named(session)
        recorder = stopping.recorder if stopping.recorder and not stopping.recorder.ended else None
        await self._registry.stop(session)
        return {**session_status(stopping), "recording": recorder.describe() if recorder else None}

    def status(self, peer: Peer, session: str) -> Reply:
        if session in self._registry.sessions:
            return session_status(self._registry.sessions[session])
        absent = absent_status(session, os.getpid(), self._registry.last_errors.get(session))
        return {**absent, "others": list(self._registry.sessions)}

    def statuses(self, peer: Peer) -> Reply:
        return {"type": "statuses", "all": [session_status(s) for s in self._registry.sessions.values()]}

    async def player(
        self, peer: Peer, session: str, action: str, value: float | None, relative: bool
    ) -> Reply:
        playing = await (self._registry.opened if action == "seek" else self._registry.running)(session)
        await playing.settled()
        await playing.remote.control(action, value, relative)
        return session_status(playing)

    async def subscribe(
        self, peer: Peer, session: str, selection: dict[str, Any], last: float, source: Record | None
    ) -> Reply:
        found, is_new = await self._session_for(session, source, ended_will_do=bool(last))
        if peer.gone:
            return None
        peer.reader = reader = found.new_reader(peer.transport, _selection(selection))
        peer.on_close.append(lambda: found.drop_reader(reader))
        found.attach(reader, float(last), from_start=is_new and not (last and selection["duration"] == 0))
        return None

    async def label(
        self,
        peer: Peer,
        session: str,
        label: dict[str, Any],
        at: float | None,
        ago: float,
        offset: float | None,
    ) -> Reply:
        found = await self._registry.running(session)
        t = _label_time(found, at, ago, offset)
        made = make_label(t, label["text"], label["by"], label.get("duration"), label.get("context"))
        checks.check_stamp(made)
        posted = found.post(dict(made))
        # The reply promises that the label has been written.
        await found.events.file.flush()
        if found.recorder and not found.recorder.ended:
            await found.recorder.file.flush()
        return posted

    async def publish(self, peer: Peer, session: str, via: str) -> Reply:
        """From here on, the connection's lines are records to publish."""
        found = await self._registry.running(session)
        counts = {"published": 0, "dropped": 0}

        def take(_: Peer, record: dict[str, Any]) -> Reply:
            if record["type"] == "end":
                return {"type": "published", "session": session, "via": via, **counts}
            if found.state == "stopped" and not could_loop(record):
                peer.fail(no_session(session))
            else:
                counts["published" if publish(found, record, via) else "dropped"] += 1
            return None

        peer.handler = take
        return {"type": "ready"}

    async def record(
        self,
        peer: Peer,
        session: str,
        path: str,
        force: bool,
        selection: dict[str, Any],
        pre: float,
        source: Record | None,
        background: bool,
    ) -> Reply:
        found, is_new = await self._session_for(session, source)
        if found.recorder and not found.recorder.ended:
            raise NeuroError(
                "already-recording",
                f"session {session!r} is already being recorded to {found.recorder.path}",
                "End that with neuro record --stop, or save a second copy with: neuro stream > FILE",
            )
        found.recorder = recorder = Recorder(Path(path), force, _selection(selection))
        found.attach(recorder, float(pre), from_start=is_new)
        await recorder.file.flush()
        if not background:
            peer.on_close.append(lambda: found.drop_reader(recorder))
            peer.handler = lambda _peer, _record: found.drop_reader(recorder)
            if peer.gone:
                found.drop_reader(recorder)
        task = asyncio.create_task(self._see_out(found, recorder, None if background else peer))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        if background and recorder.error:
            raise recorder.error
        return _recording(found, recorder) if background else None

    async def _see_out(self, session: Session, recorder: Recorder, watcher: Peer | None) -> None:
        """Reports a recording's progress and its end, and frees a session that ran only for it."""
        finished = asyncio.create_task(recorder.finished.wait())
        while not finished.done():
            if watcher and not watcher.transport.get_write_buffer_size() and not recorder.ended:
                watcher.send(_recording(session, recorder))
            await asyncio.wait([finished], timeout=_PROGRESS_SECONDS if watcher else None)
        if recorder.error:
            session.note_error(recorder.error)
        await self._registry.release(session)
        if watcher:
            watcher.send(recorder.error.to_record() if recorder.error else _recording(session, recorder))

    async def record_stop(self, peer: Peer, session: str) -> Reply:
        found = await self._registry.opened(session)
        if (recorder := found.recorder) is None or recorder.ended:
            why = f" ({recorder.error.message})" if recorder and recorder.error else ""
            raise NeuroError(
                "not-recording",
                f"session {session!r} is not being recorded{why}",
                "Begin with: neuro record --background",
            )
        found.drop_reader(recorder)
        await recorder.finished.wait()
        await self._registry.release(found)
        if recorder.error:
            raise recorder.error
        return _recording(found, recorder)

    def stim_send(
        self, peer: Peer, session: str, target: str, trigger: Record, params: dict[str, Any]
    ) -> Reply:
        checks.check_stamp(trigger)
        found = self._registry.sessions.get(session)
        record = self._gate.send(target, trigger, params)
        if found and found.connected and not found.closed and trigger.get("sid", found.sid) == found.sid:
            return found.post(record)
        return record

    async def _session_for(
        self, name: str, source: Record | None, ended_will_do: bool = False
    ) -> tuple[Session, bool]:
        """`source` is the one to start if need be; unless it is `insisted` on, any running one will do."""
        existing = self._registry.sessions.get(name)
        usable = existing is not None and (ended_will_do or existing.state != "stopped")
        if source and (source["insisted"] or not usable):
            return await self._registry.ensure(name, SourceSpec(**source["spec"]), source["subject"], False)
        return await (self._registry.opened if ended_will_do else self._registry.running)(name), False


def _selection(given: Record) -> Selection:
    duration = given["duration"]
    if not all(isinstance(kind, str) for kind in given["types"]) or not (
        duration is None or is_number(duration)
    ):
        raise ValueError("its selection is malformed")
    return Selection(
        list(given["types"]), given["via"] and str(given["via"]), duration, bool(given["packed"])
    )


def _label_time(session: Session, at: float | None, ago: float, offset: float | None) -> float:
    now = session.now()
    began = session.timing.first_t if session.timing.first_t is not None else now
    t = at if at is not None else began + offset if offset is not None else now - ago
    if not began - 1e-3 <= t <= now + 1:
        side = f"{began - t:.1f} s before the session began" if t < began else f"{t - now:.1f} s from now"
        raise NeuroError(
            "bad-time",
            f"the label would fall {side}",
            f"The session's data clock runs from {began:.3f} to {now:.3f}. Count from its start with --at +5s.",
        )
    return t


def _recording(session: Session, recorder: Recorder) -> Record:
    return {"type": "recorded", "session": session.name, "sid": session.sid, **recorder.describe()}
