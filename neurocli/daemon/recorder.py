"""A recording: a listener that writes to a file, and never drops anything."""

import asyncio
from pathlib import Path
from typing import Any

from neurocli.daemon.appender import Appender
from neurocli.daemon.bus import Listener, Message, Selection
from neurocli.errors import NeuroError
from neurocli.records.files import create_recording_file
from neurocli.records.types import EVENT_TYPES, SAMPLE_TYPES

_CONGESTED_BYTES = 16 * 2**20
_UNWRITTEN_LIMIT = 1024 * 2**20


class Recorder(Listener):
    def __init__(self, path: Path, force: bool, selection: Selection) -> None:
        super().__init__(selection)
        self.path = path
        self.error: NeuroError | None = None
        self.finished = asyncio.Event()
        self.file = Appender(create_recording_file(path, force), self._disk_failed)
        self._span: tuple[float, float] | None = None
        self._labels = self._gaps = 0

    @property
    def congested(self) -> bool:  # type: ignore[override]
        return self.file.unwritten > _CONGESTED_BYTES

    def write(self, line: bytes) -> None:
        self.file.append(line, urgent=not self.file.size and not self.file.unwritten)

    def catch_up(self, message: Message) -> None:
        self.deliver(message)

    def deliver(self, message: Message) -> None:
        self.file.append(message.encoded(self.selection.packed), urgent=message.kind in EVENT_TYPES)
        self._count(message.kind, message.t, message.end)
        if self.file.unwritten > _UNWRITTEN_LIMIT:
            self._disk_failed(OSError("the disk cannot keep up"))

    def end(self, error: NeuroError | None = None) -> None:
        self.error = self.error or error
        if not self.ended:
            self.ended = True
            self._closing = asyncio.create_task(self.file.close())
            self._closing.add_done_callback(lambda _: self.finished.set())

    def describe(self) -> dict[str, Any]:
        begin, end = self._span or (0.0, 0.0)
        return {
            "path": str(self.path),
            "duration": round(end - begin, 6),
            "labels": self._labels,
            "gaps": self._gaps,
            "bytes": self.file.size,
            "active": not self.finished.is_set(),
        }

    def _count(self, kind: str, t: float, end: float) -> None:
        self._labels += kind == "label"
        self._gaps += kind == "gap"
        if kind in SAMPLE_TYPES or kind == "metrics":
            begin, newest = self._span or (t, end)
            self._span = min(begin, t), max(newest, end)

    def _disk_failed(self, error: OSError) -> None:
        self.end(
            NeuroError(
                "cannot-write",
                f"the recording to {self.path} stopped: {(error.strerror or str(error)).lower()}",
                "What was written opens, and the session goes on. Free some space, and record to a new file.",
            )
        )
