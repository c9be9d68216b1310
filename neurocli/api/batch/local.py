"""Workers on this machine. Each is a process that loads the stages once, and forks them for each file."""

import contextlib
import json
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from queue import Empty, LifoQueue
from typing import Any

from neurocli import config
from neurocli.api.batch.job import Job
from neurocli.daemon.spawn import module_command
from neurocli.errors import NeuroError, UsageError
from neurocli.formats.entities import entities_of
from neurocli.records.types import Record

_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


class Worker:
    """It ends, with its stages, when its stdin closes: so also when this process is killed."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._process = subprocess.Popen(
            module_command("neurocli.cli.batch_worker"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env={**os.environ, **_ONE_THREAD, **env},
            start_new_session=True,
        )
        self.is_alive = True

    def ask(self, **request: Any) -> Record:
        assert self._process.stdin and self._process.stdout
        line = b""
        with contextlib.suppress(OSError, ValueError):
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
            line = self._process.stdout.readline()
        if not line.endswith(b"\n"):
            self.close()
            raise NeuroError("crashed", "its worker died", "Run the stages on that file alone to see why.")
        reply: Record = json.loads(line)
        if reply.get("type") == "error":
            raise NeuroError.from_record(reply)
        return reply

    def close(self) -> None:
        assert self._process.stdin and self._process.stdout
        self.is_alive = False
        self._process.stdin.close()
        self._process.wait()
        self._process.stdout.close()


class LocalWorkers:
    def __init__(self, home: Path | None = None) -> None:
        self._env = {"NEURO_HOME": str(home or config.home())}
        self._idle: LifoQueue[Worker] = LifoQueue()
        self._all: list[Worker] = []
        self._closed = False

    def check(self, stages: list[list[str]]) -> list[str]:
        """Raises what is wrong with the stages whatever the file. Returns a digest of each plugin."""
        return list(self._ask(stages=stages)["plugin_code"])

    def run(self, job: Job, path: Path, target: Path) -> None:
        subject = _baseline_subject(path) or job.subject or ""
        self._ask(stages=job.stages, path=str(path), target=str(target), subject=subject)

    def close(self) -> None:
        self._closed = True
        for worker in self._all:
            worker.close()

    def _ask(self, **request: Any) -> Record:
        if self._closed:
            raise NeuroError("interrupted", "the run has ended")
        try:
            worker = self._idle.get_nowait()
        except Empty:
            self._all.append(worker := Worker(self._env))
        try:
            return worker.ask(**request)
        finally:
            if worker.is_alive:
                self._idle.put(worker)


def _baseline_subject(path: Path) -> str | None:
    """A participant of a BIDS study must not be scored against the baseline of whoever runs the batch."""
    try:
        return config.checked_name(entities_of(path, {})["subject"] or "", "subject")
    except UsageError:
        return None
