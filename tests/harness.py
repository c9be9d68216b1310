"""Drives the real `neuro` command in a home of its own."""

import contextlib
import functools
import json
import os
import queue
import shutil
import subprocess
import sys
import threading
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest
from contract import Contract

BIN = Path(sys.executable).parent
SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
PATIENCE = 60  # generous: a wait only lasts this long when the test is about to fail


def strict_json(line):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(line, parse_constant=refuse)


def to_jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def of_type(records, kind):
    return [record for record in records if record["type"] == kind]


def wait_for(condition, what="the condition"):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.03)
    return value


def again_if_stalled(test):
    """Only for a test that keeps hardware armed, which 2 s of silence rightly disarms.

    A machine that holds up the driver or the daemon causes that too. Only if the daemon has logged a
    stall beyond `neuro.stalls_caused` does the test get a second run, from the files it was given.
    """

    @functools.wraps(test)
    def run(**fixtures):
        neuro = fixtures["neuro"]
        given = set(neuro.cwd.rglob("*"))
        try:
            return test(**fixtures)
        except (Exception, pytest.fail.Exception) as error:
            if neuro.stalls_logged() <= neuro.stalls_caused:
                raise
            warnings.warn(f"run again, since its source stalled: {error!r}", stacklevel=1)
        neuro.reset(keeping=given)
        if "rig" in fixtures:
            fixtures["rig"].replug()
        return test(**fixtures)

    return run


def skip_or_fail(reason):
    """What a developer's machine may lack, CI must have."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str

    @property
    def records(self):
        return [strict_json(line) for line in self.stdout.split("\n") if line]

    @property
    def record(self):
        (only,) = self.records
        return only

    def of(self, kind):
        return of_type(self.records, kind)


class Running:
    """A command in the background, whose records can be waited for."""

    def __init__(self, process, contract=None):
        self.process = process
        self._contract = contract
        self.records = []
        self._lines = queue.Queue()
        self._stderr = []
        self._pumps = [
            threading.Thread(target=self._pump, args=pair, daemon=True)
            for pair in ((process.stdout, self._lines.put), (process.stderr, self._stderr.append))
        ]
        for pump in self._pumps:
            pump.start()

    @staticmethod
    def _pump(stream, take):
        for line in stream or ():
            take(line)
        take("")

    @property
    def stderr(self):
        return "".join(self._stderr)

    def next(self, kind=None, where=lambda record: True):
        """Reads on to the next record of that type."""
        deadline = time.monotonic() + PATIENCE
        while line := self._lines.get(timeout=max(0, deadline - time.monotonic())):
            self.records.append(record := strict_json(line))
            if self._contract and kind == record["type"] and len(self.records) < 100:
                self._contract.check(line)
            if kind in (None, record["type"]) and where(record):
                return record
        self._lines.put("")
        raise AssertionError(f"the output ended before a {kind} record: {self.stderr}")

    def finish(self):
        """Waits for its end. The result has all its records, also those already read."""
        self.process.wait(PATIENCE)
        for pump in self._pumps:
            pump.join(PATIENCE)
        if self._contract:
            self._contract.check("".join(self._lines.queue))
        return Result(
            self.process.returncode, to_jsonl(self.records) + "".join(self._lines.queue), self.stderr
        )


class Neuro:
    def __init__(self, home, cwd):
        self.home, self.cwd = home, cwd
        self.env = {key: value for key, value in os.environ.items() if not key.startswith("NEURO_")}
        self.env |= {"NEURO_HOME": str(home), "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
        self.stalls_caused = 0
        self._started = []
        self._contract = Contract(cwd)

    def __call__(self, *arguments, status=0, input=None, env=None):
        """Runs `neuro ARGUMENTS` and checks its exit status, unless that is None."""
        return self._run([BIN / "neuro", *map(str, arguments)], status, input, env)

    def sh(self, line, status=0, input=None, env=None):
        return self._run(["sh", "-c", line], status, input, env)

    def _run(self, command, status, input, env):
        if input is not None and not isinstance(input, str | bytes):
            input = to_jsonl(input)
        stdin = {"stdin": subprocess.DEVNULL} if input is None else {"input": input}
        if isinstance(input, str):
            stdin["input"] = input.encode()
        done = subprocess.run(
            command,
            cwd=self.cwd,
            env=self.env | (env or {}),
            capture_output=True,
            timeout=2 * PATIENCE,
            **stdin,
        )
        result = Result(done.returncode, done.stdout.decode(), done.stderr.decode())
        assert "Traceback" not in result.stderr or "NEURO_DEBUG" in (env or {}), result.stderr
        assert "neuro: unexpected" not in result.stderr, result.stderr
        assert status in (None, result.status), f"exit status {result.status}: {result.stderr}"
        self._contract.ran(command, input)
        self._contract.check(result.stdout)
        return result

    def spawn(self, *arguments, env=None, **options):
        return self._spawn([BIN / "neuro", *map(str, arguments)], env, options)

    def spawn_sh(self, line, env=None, **options):
        return self._spawn(["sh", "-c", line], env, options)

    def _spawn(self, command, env, options):
        options = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        } | options
        process = subprocess.Popen(
            command, cwd=self.cwd, env=self.env | (env or {}), text=True, start_new_session=True, **options
        )
        self._started.append(process)
        self._contract.ran(command)
        if options["stdin"] != subprocess.DEVNULL:
            self._contract.excuse_all()
        return Running(process, self._contract)

    def processes(self):
        """Every process that belongs to this home."""
        homes = (str(self.home), str(self.home.resolve()))
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.pid != os.getpid() and process.environ().get("NEURO_HOME") in homes:
                    found.append(process)
        return found

    def stalls_logged(self):
        logs = self.home.glob("daemon.log*")
        stalls = (b"stalled (no samples", b"the daemon stalled")
        return sum(log.read_bytes().count(stall) for log in logs for stall in stalls)

    def reset(self, keeping):
        """Ends its processes, and removes every path but those."""
        self.close()
        self.stalls_caused = 0
        for path in set(self.cwd.rglob("*")) - keeping:
            if path.parent in (self.cwd, *keeping):
                (shutil.rmtree if path.is_dir() and not path.is_symlink() else os.unlink)(path)

    def close(self):
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                process.kill()
        for process in self._started:
            process.wait(PATIENCE)
        wait_for(lambda: not self.processes(), "the test's processes to end")
