"""The `neuro` commands that the soak keeps running, and what they say."""

import contextlib
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import orjson
import psutil

NEURO = str(Path(sys.executable).with_name("neuro"))
PATIENCE = 90


class StuckError(Exception):
    pass


def wait_for(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise StuckError(f"waited {PATIENCE} s for {what}")
        time.sleep(0.05)
    return value


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def of_home(home):
    """The home is the soak's own, so these are the ones that it started, and their children."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.pid != os.getpid() and process.environ().get("NEURO_HOME") == str(home):
                found.append(process)
    return found


class Pipeline:
    """`stages` has each command's arguments by a name. `take` gets the last one's records."""

    def __init__(self, stages, env, take, said):
        self.processes = {}
        complaints, stderr = os.pipe()  # not a file: the disk may be full
        stdin = subprocess.DEVNULL
        for name, arguments in stages.items():
            process = subprocess.Popen(
                [NEURO, *arguments], env=env, stdin=stdin, stdout=subprocess.PIPE, stderr=stderr
            )
            if self.processes:
                stdin.close()
            self.processes[name], stdin = process, process.stdout
        os.close(stderr)
        self._threads = [
            threading.Thread(target=self._read, args=(stdin, take), daemon=True),
            threading.Thread(target=self._hear, args=(complaints, said), daemon=True),
        ]
        for thread in self._threads:
            thread.start()

    @property
    def is_whole(self):
        return all(process.poll() is None for process in self.processes.values())

    def wait_for_its_end(self):
        """Without help: a pipeline that has lost a part must not hang on."""
        wait_for(lambda: all(p.poll() is not None for p in self.processes.values()), "a pipeline to end")
        for thread in self._threads:
            thread.join()

    @staticmethod
    def _read(output, take):
        with output:
            for line in output:
                if line.endswith(b"\n"):  # a kill may cut the last
                    take(orjson.loads(line))

    @staticmethod
    def _hear(complaints, said):
        with open(complaints, errors="replace") as text:  # noqa: PTH123 (a descriptor)
            said.append(text.read())
