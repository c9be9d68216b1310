"""Sees each recording through to its target, even after its session has gone."""

import asyncio
from collections.abc import Iterable

from neurocli.daemon.peer import Peer
from neurocli.daemon.recorder import Recorder
from neurocli.daemon.registry import Registry
from neurocli.daemon.session import Session
from neurocli.records.types import Record

_PROGRESS_SECONDS = 0.25


class Recordings:
    def __init__(self, registry: Registry) -> None:
        self.unsaved: dict[Recorder, Session] = {}
        self._registry = registry
        self._tasks: set[asyncio.Task[None]] = set()

    def of(self, name: str) -> list[Recorder]:
        """That session's, oldest first. All but the last are being converted."""
        return [recorder for recorder, session in self.unsaved.items() if session.name == name]

    def follow(self, session: Session, recorder: Recorder, watcher: Peer | None) -> None:
        self.unsaved[recorder] = session
        task = asyncio.create_task(self._see_out(session, recorder, watcher))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _see_out(self, session: Session, recorder: Recorder, watcher: Peer | None) -> None:
        freed = asyncio.create_task(self._free(session, recorder))
        await _until_finished(watcher, session, recorder)
        await until_saved([recorder], [watcher] if watcher else [])
        await freed
        del self.unsaved[recorder]
        if recorder.error:
            self._registry.note_error(session, recorder.error)
        if watcher:
            watcher.send(recorder.error.to_record() if recorder.error else recorded(session, recorder))

    async def _free(self, session: Session, recorder: Recorder) -> None:
        """A device that ran only for the recording does not wait for its conversion."""
        await recorder.finished.wait()
        await self._registry.release(session)


async def _until_finished(watcher: Peer | None, session: Session, recorder: Recorder) -> None:
    finished = asyncio.create_task(recorder.finished.wait())
    while not finished.done():
        if watcher and not recorder.ended:
            _offer(watcher, recorded(session, recorder))
        await asyncio.wait([finished], timeout=_PROGRESS_SECONDS if watcher else None)


async def until_saved(recorders: Iterable[Recorder], watchers: list[Peer]) -> None:
    """Meanwhile `watchers` hear of the progress, which also shows them that the daemon is alive."""
    for recorder in recorders:
        saved = asyncio.create_task(recorder.saved.wait())
        while not (await asyncio.wait([saved], timeout=_PROGRESS_SECONDS))[0]:
            for watcher in watchers:
                _offer(watcher, {"type": "converting", **recorder.describe()})


def _offer(watcher: Peer, progress: Record) -> None:
    if not watcher.gone and not watcher.transport.get_write_buffer_size():
        watcher.send(progress)


def recorded(session: Session, recorder: Recorder) -> Record:
    return {"type": "recorded", "session": session.name, "sid": session.sid, **recorder.describe()}
