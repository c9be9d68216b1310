"""Runs the recipes as scripts, which saves the start of a `neuro` for each."""

import shlex
import shutil
from pathlib import Path

from harness import skip_or_fail, strict_json

RECIPES = Path(__file__).resolve().parents[1] / "recipes"


def needs(*programs):
    for program in programs:
        if not shutil.which(program):
            skip_or_fail(f"{program} is not installed")


def command(name, *arguments):
    words = ["env", f"NEURO_RECIPES={RECIPES}", "sh", RECIPES / f"{name}.sh", *arguments]
    return f"exec {shlex.join(map(str, words))}"


def run(neuro, name, *arguments, status=0, **settings):
    return neuro.sh(command(name, *arguments), status=status, env=settings)


def spawn(neuro, name, *arguments, **settings):
    return neuro.spawn_sh(command(name, *arguments), env=settings)


def start_sim(neuro, script="none", speed=1):
    return neuro("start", "sim", "-o", f"script={script}", "--speed", speed).record


def records_in(path):
    return [strict_json(line) for line in path.read_text().splitlines()]


def labels_of(session):
    """The labels so far that the simulator did not make, given the record that `start` wrote."""
    events = records_in(Path(session["events"]))
    return [event for event in events if event["type"] == "label" and event["by"] != "sim"]
