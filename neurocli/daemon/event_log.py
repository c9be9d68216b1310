"""Each session's labels, gaps, states and pulses, kept on disk whether or not it is recorded."""

import asyncio
import logging
import time

from neurocli import config
from neurocli.daemon.appender import Appender
from neurocli.daemon.bus import LOGGED_TYPES, Listener, Message, Selection
from neurocli.errors import NeuroError
from neurocli.records.files import create_recording_file


class EventLog(Listener):
    keeps_session = False

    def __init__(self, sid: str) -> None:
        super().__init__(Selection(list(LOGGED_TYPES)))
        self.path = config.folder("events") / f"{time.strftime('%Y%m%d-%H%M%S')}-{sid}.jsonl"
        self.file = Appender(create_recording_file(self.path, force=False), self._disk_failed)
        self.failure: str | None = None

    def write(self, line: bytes) -> None:
        self.file.append(line)

    def deliver(self, message: Message) -> None:
        self.file.append(message.line)

    def end(self, error: NeuroError | None = None) -> None:
        self.ended = True
        self.closing = asyncio.create_task(self.file.close())

    def _disk_failed(self, error: OSError) -> None:
        self.failure = f"events are no longer saved to {self.path}: {error.strerror}"
        logging.error(self.failure)
