import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@dataclass
class Figure:
    what: str
    measured: str
    target: str = ""
    met: bool | None = None


class Shell:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.env = {key: value for key, value in os.environ.items() if not key.startswith("NEURO_")}
        self.env["NEURO_HOME"] = str(self.folder / "home")
        self.env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def run(self, line):
        options = {
            "cwd": self.folder,
            "env": self.env,
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
        }
        return subprocess.run(line, shell=isinstance(line, str), check=True, **options).stdout

    def records(self, line, kind):
        """Goes through a file, so that reading the output takes no time from the pipeline."""
        self.run(f"{line} > output.jsonl")
        records = map(json.loads, (self.folder / "output.jsonl").read_bytes().splitlines())
        return [record for record in records if record["type"] == kind]


@contextmanager
def shell():
    """A shell with a home of its own, whose daemon is stopped afterwards."""
    with tempfile.TemporaryDirectory() as folder:
        sh = Shell(folder)
        try:
            yield sh
        finally:
            sh.run("neuro daemon stop")


def daemon_processes(sh):
    """The daemon and its children, by the last part of their modules' names."""
    daemon = psutil.Process(int((Path(sh.env["NEURO_HOME"]) / "run" / "daemon.lock").read_text()))
    return {p.cmdline()[-1].rpartition(".")[2]: p for p in (daemon, *daemon.children())}


def percentile(values, share):
    return sorted(values)[min(len(values) - 1, int(share * len(values)))]


def median_and_p99(what, milliseconds, median_target, p99_target):
    median, p99 = percentile(milliseconds, 0.5), percentile(milliseconds, 0.99)
    measured = f"{median:.2f} / {p99:.2f} ms (n = {len(milliseconds)})"
    met = median <= median_target and p99 <= p99_target
    return Figure(f"{what}, median / p99", measured, f"{median_target:g} / {p99_target:g} ms", met)
