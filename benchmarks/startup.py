"""Whole-process time of the quick commands, in turn with a trivial Typer program, and a cold first sample."""

import statistics
import sys
import time
from subprocess import DEVNULL, PIPE, Popen

from benchmarks.support import Figure, shell

ROUNDS, COLD_ROUNDS = 21, 7
TRIVIAL = "import typer\n\ndef main(name: str = 'x') -> None:\n    print(name)\n\ntyper.run(main)\n"


def measure():
    yield from _quick_commands()
    seconds = sorted(_first_sample_seconds() for _ in range(COLD_ROUNDS))
    median = statistics.median(seconds)
    measured = f"{median:.2f} s (from {seconds[0]:.2f} to {seconds[-1]:.2f})"
    yield Figure("first sample from a cold stream --source sim", measured, "1 s", median <= 1)


def _quick_commands():
    with shell() as sh:
        (sh.folder / "trivial.py").write_text(TRIVIAL)
        sh.run("neuro start sim")
        commands = [[sys.executable, "trivial.py"], ["neuro", "status"], ["neuro", "label", "x"]]
        rounds = [[_seconds(sh, command) for command in commands] for _ in range(ROUNDS)]
    trivial, *ours = map(statistics.median, zip(*rounds, strict=True))
    for command, seconds in zip(commands[1:], ours, strict=True):
        measured = f"{seconds / trivial:.2f} × ({seconds * 1e3:.0f} ms against {trivial * 1e3:.0f} ms)"
        yield Figure(f"neuro {command[1]} against trivial Typer", measured, "1.1 ×", seconds <= 1.1 * trivial)


def _seconds(sh, command):
    began = time.perf_counter()
    sh.run(command)
    return time.perf_counter() - began


def _first_sample_seconds():
    """In an empty home, so with no daemon."""
    with shell() as sh:
        began = time.perf_counter()
        with Popen(["neuro", "stream", "--source", "sim"], env=sh.env, stdin=DEVNULL, stdout=PIPE) as stream:
            next(line for line in stream.stdout if line.startswith(b'{"type":"eeg"'))
            seconds = time.perf_counter() - began
            stream.terminate()
    return seconds
