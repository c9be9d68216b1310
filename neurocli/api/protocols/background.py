"""Protocols that run on a thread, while their caller goes on."""

import contextlib
import threading
from collections.abc import Generator

from neurocli import config
from neurocli.api import protocols
from neurocli.errors import NeuroError, unexpected
from neurocli.protocols.model import Protocol
from neurocli.records.types import Record

_ENDING_SECONDS = 10.0


class BackgroundRun:
    def __init__(self, protocol: Protocol, session: str, notify: bool, speak: bool) -> None:
        """Raises if it cannot begin."""
        self.controls = protocols.controls()
        records = protocols.run(
            protocol, session=session, notify=notify, speak=speak, steered_by=self.controls
        )
        opening = next(records)
        about = {key: opening[key] for key in ("name", "title", "duration", "cautions")}
        self._state: Record = {"type": "background_run", "session": session, **about}
        self._thread = threading.Thread(target=self._follow, args=[records], daemon=True)
        self._thread.start()

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    def describe(self) -> Record:
        return {"running": self.is_running, **self._state}

    def stop(self, reason: str) -> None:
        """Returns once the run has been kept as evidence."""
        self.controls.stop(reason)
        self._thread.join(_ENDING_SECONDS)

    def _follow(self, records: Generator[Record, None, None]) -> None:
        try:
            with contextlib.closing(records):
                for record in records:
                    if key := {"step": "step", "protocol_run": "result"}.get(record["type"]):
                        self._state = {**self._state, key: record}
        except Exception as error:
            failure = error if isinstance(error, NeuroError) else unexpected(error)
            self._state = {**self._state, "error": failure.to_record()}


class BackgroundRuns:
    """At most one at a time on each session. The last one stays, for its result."""

    def __init__(self) -> None:
        self._runs: dict[str, BackgroundRun] = {}
        self._lock = threading.Lock()

    def start(self, protocol: Protocol, session: str | None, notify: bool, speak: bool) -> BackgroundRun:
        name = config.session_name(session)
        with self._lock:
            if (other := self._runs.get(name)) and other.is_running:
                busy = f"{other.describe()['name']} is running on session {name!r}"
                raise NeuroError("already-running", busy, "Wait for its end, or stop it.")
            self._runs[name] = BackgroundRun(protocol, name, notify, speak)
            return self._runs[name]

    def of(self, session: str | None) -> BackgroundRun:
        name = config.session_name(session)
        if name not in self._runs:
            raise NeuroError("no-run", f"no protocol was run on session {name!r} from here", "Run one first.")
        return self._runs[name]

    def close(self) -> None:
        with self._lock:
            for run in self._runs.values():
                run.stop("its server ended")
