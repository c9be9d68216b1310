"""Whole-process time of the quick commands, in turn with a trivial Typer program."""

import statistics
import sys
import time

from benchmarks.support import Figure, shell

ROUNDS = 21
TRIVIAL = "import typer\n\ndef main(name: str = 'x') -> None:\n    print(name)\n\ntyper.run(main)\n"


def measure():
    with shell() as sh:
        (sh.folder / "trivial.py").write_text(TRIVIAL)
        sh.run("neuro start sim")
        commands = [[sys.executable, "trivial.py"], ["neuro", "status"], ["neuro", "label", "x"]]
        rounds = [[_seconds(sh, command) for command in commands] for _ in range(ROUNDS)]
    trivial, *ours = map(statistics.median, zip(*rounds, strict=True))
    for command, seconds in zip(commands[1:], ours, strict=True):
        measured = f"{seconds / trivial:.2f} × ({seconds * 1e3:.0f} ms against {trivial * 1e3:.0f} ms)"
        yield Figure(f"neuro {command[1]} against trivial Typer", measured, "1.3 ×", seconds <= 1.3 * trivial)


def _seconds(sh, command):
    began = time.perf_counter()
    sh.run(command)
    return time.perf_counter() - began
