"""Each session's labels, gaps, states and pulses, kept on disk whether or not it is recorded."""

import asyncio
import time

from neurocli import config
from neurocli.daemon.appender import PatientAppender
from neurocli.daemon.bus import LOGGED_TYPES, Listener, Message, Selection
from neurocli.errors import NeuroError
from neurocli.records.files import create_recording_file


class EventLog(Listener):
    keeps_session = False

    def __init__(self, sid: str) -> None:
        super().__init__(Selection(list(LOGGED_TYPES)))
        self.path = config.folder("events") / f"{time.strftime('%Y%m%d-%H%M%S')}-{sid}.jsonl"
        self.file = PatientAppender(create_recording_file(self.path, force=False))

    @property
    def failure(self) -> str | None:
        trouble = self.file.trouble
        return f"events cannot be saved to {self.path}: {trouble.strerror}" if trouble else None

    def write(self, line: bytes) -> None:
        self.file.append(line)

    def deliver(self, message: Message) -> None:
        self.file.append(message.line)

    def end(self, error: NeuroError | None = None) -> None:
        self.ended = True
        self.closing = asyncio.create_task(self.file.close())
