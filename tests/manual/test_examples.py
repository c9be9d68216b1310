"""Every example in the README, the docs and the help runs, on a terminal. `make test-examples` runs this."""

import fcntl
import os
import re
import shlex

import pytest
from contract import Tap
from cortex_emulator import CLIENT_ID, SECRET
from harness import again_if_stalled, wait_for
from manual_examples import CTRL_C, CTRL_D, TUTORIALS, groups, run_typed
from manual_world import furnish, world, write_template

from neurocli.api import sessions
from neurocli.table import NAMES

GROUPS = groups()
EXCUSED = {
    r"--study pilot$": "needs a Bluetooth headset",
    r"^make ": "installs from a package index, or runs the tests or the soak",
    r"^ollama pull": "downloads a model",
    r"^neuro start muse": "needs a Bluetooth headset",
    r"^neuro serve$|\b8375\b": "uses a fixed port",
}
# No line that is run may name any of these, unless it is a stand-in's.
ELSEWHERE = r"/dev/(?!null)|://|:\d{4}|\bmuse|(^|[|;&(])\s*(ssh|crontab|pipx?|uvx?|curl|git|sudo|make)\s"
# These go on until they are stopped, or for minutes.
ENDLESS = (
    r"neuro stream(?![^|]*--(for|last))",
    r"^neuro (when|serve|mcp|bridge|top$|tone alpha$|calibrate$|sleep --live)",
    r"^neuro (timer(?! 1s)|chat(?! --list)|recipes run focus|emotiv train)",
    r"^neuro protocol (run )?(box-breathing|auditory-oddball)(?!.*--dry-run)",
    r"^neuro run .stream \| metrics --hop 0.004",
    r"^neuro replay (S001|sample.jsonl \|)",
)
NEEDS_A_SESSION = (
    r"neuro (stream|status|label|record |stop|daemon|(at|de)tach|top( --|$)|tone alpha$|calibrate( --for|$)"
    r"|publish|stim|bridge (lsl|markers|osc --to)|monitor|serve|timer|processors|sleep --live|player)|^neuro when"
    r"|^neuro protocol (run )?(box|aud)|^neuro run .stream"
)
STARTS_A_SESSION = r"^neuro start (?!.* -s )|neurocli\.start"
# What the text around an example supposes to have been done.
SUPPOSED = {
    r"^neuro sessions delete last$": "neuro stop --all",
    r"^neuro stim (send|train).*--target box": "neuro stim arm --target box",
    r"^neuro (detach|processors output) slow": "neuro attach slow 'neuro metrics --window 4'",
    r"^neuro chat --continue": "neuro ask --continue hello",
    r"^neuro record night.edf": "rm night.edf",
    r"^neuro compare last~1 last \|": "neuro stream --for 12s",
    r"^neuro trend .*--task sit": "neuro import sample.jsonl --task sit",
    r"^neuro trend --with": "neuro label coffee",
    r"^neuro batch .* people/": "mkdir people real sham; n=0; for p in 1 2 3; do for t in rest arithmetic; do"
    " neuro replay sim -o seed=$((++n)) --for 10s > people/p${p}_$t.jsonl; done;"
    " cp people/p${p}_rest.jsonl real/r$p.jsonl; cp people/p${p}_arithmetic.jsonl sham/s$p.jsonl; done;"
    " python -m zipfile -c trial.zip real sham",
    r"^neuro sessions delete --subject p01": "neuro record --source sim -s p01 --subject p01 --for 1s",
}


def hurried():
    """Minutes of calibration or breathing pass sooner if the simulator plays faster."""
    sessions.control_player("speed", value=12)
    return "\n"


ANSWERS = {"Type your choice": "s\n", "Begin?": hurried, "key now?": "\n"}  # those of neuro setup
ANSWERS |= {"[y/N]": "y\n", "id (hidden): ": f"{CLIENT_ID}\n", "(hidden): ": f"{SECRET}\n"}


def is_excused(line):
    return any(re.search(pattern, line) for pattern in EXCUSED)


def aimed_at(stand_ins, line):
    """The line with a stand-in for each device and address."""
    line = re.sub(r"neuro bridge osc(?! --to)", "neuro bridge osc --to 127.0.0.1:57120", line)
    line = re.sub(r"^neuro setup$", "neuro setup --for 5s", line)
    if "completion zsh" in line:
        line = "zsh -fec " + shlex.quote(f"autoload compinit; compinit -uD; {line}")
    swaps = {
        "cyton:/dev/ttyUSB0": stand_ins.cyton,
        "127.0.0.1:57120": stand_ins.osc,
        "http://127.0.0.1:8080": stand_ins.model,
    }
    rest = re.sub("|".join(map(re.escape, [*swaps, "museMonitor", "neuro help muse"])), "", line)
    assert not re.search(ELSEWHERE, rest), f"give it a stand-in or an excuse: {line}"
    for named, ours in swaps.items():
        line = line.replace(named, ours)
    return line


def prepare(neuro, tap, line, source):
    is_running = sessions.status()["state"] not in ("none", "stopped")
    if re.search(STARTS_A_SESSION, line):
        if is_running:  # a page lists several ways to start
            sessions.stop()
    elif re.search(NEEDS_A_SESSION, line) and not is_running:
        neuro("start", *source)
        if re.search("status|label", line):  # these look back
            wait_for(lambda: sessions.status()["metrics"], "the session's first metrics")
    for pattern, before in SUPPOSED.items():
        if re.search(pattern, line):
            run_typed(neuro, tap, before, ANSWERS)  # it fails where the page has done it already


@pytest.fixture(scope="session")
def template(tmp_path_factory):
    """The first worker makes it for all."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    with (base / "template.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (base / "template").exists():
            write_template(draft := tmp_path_factory.mktemp("template"))
            (base / "template").symlink_to(draft)
    return base / "template"


@pytest.fixture
def tap(neuro, tmp_path_factory):
    return Tap(neuro, tmp_path_factory.mktemp("tap"))


def follow(neuro, tap, page):
    """In order and as written, in an empty home, with nothing supposed."""
    furnish(neuro)
    for line in (line for line in GROUPS[page] if not is_excused(line)):
        fault = run_typed(neuro, tap, line, ANSWERS, "q" if line == "neuro top" else None)
        if line.startswith("neuro ask"):  # the page says what it does without a model
            assert "exit status" in fault and "neuro key add" in fault, fault
        elif fault:
            pytest.fail(fault, pytrace=False)
        if line == "neuro start":
            hurried()


# The longest comes first, and a quick one next, since a worker is dealt two at once.
@pytest.mark.timeout(900)
def test_the_researchers_tutorial(neuro, tap):
    follow(neuro, tap, "first-study.md")
    assert "6 of 6" in neuro("study", "status", "--study", "dry-run", "--text").stdout


def test_every_table_entry_is_still_needed_and_all_the_help_was_found():
    lines = [line for group in GROUPS.values() for line in group]
    patterns = [*EXCUSED, *SUPPOSED, *ENDLESS]
    assert [pattern for pattern in patterns if not any(re.search(pattern, line) for line in lines)] == []
    assert set(NAMES) <= set(GROUPS)


@pytest.mark.timeout(900)
def test_the_owners_tutorial(neuro, tap):
    follow(neuro, tap, "first-session.md")
    assert "after coffee" in neuro("labels", "list", "last").stdout


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    "name", [name for name in GROUPS if name not in TUTORIALS and not all(map(is_excused, GROUPS[name]))]
)
def test_the_examples_run(neuro, tap, template, name):
    arms = any("--target box" in line for line in GROUPS[name])
    (again_if_stalled(run_all) if arms else run_all)(neuro=neuro, tap=tap, template=template, name=name)


def run_all(neuro, tap, template, name):
    lines = [line for line in GROUPS[name] if not is_excused(line)]
    faults = []
    with world(neuro, template, lines) as stand_ins:
        source = ["sim", "--speed", 1 if name == "phase" else 4]
        if name == "player":
            source = ["sample.jsonl"]
        elif any("--target box" in line for line in lines):  # a simulator may not drive hardware
            source = [stand_ins.cyton]
        for line in lines:
            typed = aimed_at(stand_ins, line)
            prepare(neuro, tap, line, source)
            key = CTRL_D if line.startswith("neuro chat") else CTRL_C
            is_endless = any(re.search(pattern, line) for pattern in ENDLESS)
            faults.append(run_typed(neuro, tap, typed, ANSWERS, key if is_endless else None))
        neuro.close()  # before the stand-ins go
    if any(faults):
        pytest.fail("\n\n".join(filter(None, faults)), pytrace=False)


# `filter` passes on a record that is not its business, so here neuro writes what the schema forbids.
PASSED_ON = (
    """(neuro replay sim --for 1s; echo '{"type":"trigger","t":1,"why":7}') | neuro filter --band 1-40"""
)


@pytest.mark.parametrize(
    ("line", "key", "fault"),
    [
        ("neuro status | cat", None, "exit status 3"),
        ("echo '{}' | jq .alpha", None, "a null"),
        ("echo once", CTRL_C, "it ended by itself"),
        (f"{PASSED_ON} | jq .type", None, "breaks the schema: trigger $.why"),
        (f"{PASSED_ON} | grep -v trigger | neuro metrics", None, "breaks the schema: trigger $.why"),
    ],
    ids=["an early stage fails", "a wrong field", "it should have gone on", "before jq", "within a pipe"],
)
def test_a_faulty_example_is_caught(neuro, tap, line, key, fault):
    assert fault in run_typed(neuro, tap, line, {}, key)
