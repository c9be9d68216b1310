"""Runs the shell examples of a Markdown page, in a home that has what they take for granted."""

import contextlib
import os
import re
import shlex
import shutil
import socket

import edfio
from contract import Tap
from harness import Neuro, skip_or_fail, wait_for
from lsl_confinement import confine_lsl
from sleepers import sleeping_eeg

_SHELLS = {"bash": "bash -e -o pipefail -c", "sh": "sh -e -c"}


def examples_in(page):
    """Each paragraph of each `sh` block, so that one's output cannot hide another's silence."""
    blocks = re.findall(r"^```sh\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
    return [example.strip() for block in blocks for example in block.split("\n\n")]


def run_example(neuro, example):
    """It must succeed, and keep to the schema.

    With `jq` it must print something, and no null, which is what a wrong field gives.
    """
    uses_jq = re.search(r"\bjq\b", example)
    if uses_jq and not shutil.which("jq"):
        skip_or_fail("jq is not installed")
    shell = _SHELLS["bash" if shutil.which("bash") else "sh"]
    tap = Tap(neuro, neuro.cwd / ".tap")
    result = neuro.sh(f"{shell} {shlex.quote(example)}")
    assert not (broken := tap.faults()), f"a record breaks the schema in: {example}\n{broken}"
    if uses_jq:
        assert result.stdout.strip(' \n[]{}"'), f"no output from: {example}"
        assert not re.search(r"\bnull\b", result.stdout), f"a null from: {example}\n{result.stdout}"
    return result


@contextlib.contextmanager
def example_home(folder):
    """A `Neuro` with two past sessions, a running one, sample.jsonl, night.edf and a listener on $OSC_PORT."""
    neuro = Neuro(folder / "home", folder)
    for name in ("DBUS_SESSION_BUS_ADDRESS", "DISPLAY", "WAYLAND_DISPLAY"):
        neuro.env.pop(name, None)
    neuro.env |= {"XDG_RUNTIME_DIR": os.fspath(folder / "runtime"), "HF_HUB_OFFLINE": "1"}
    confine_lsl(neuro)
    with contextlib.closing(neuro), socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        neuro.env["OSC_PORT"] = str(listener.getsockname()[1])
        _write_files(neuro)
        neuro("import", "earlier.jsonl", "sample.jsonl", "--jobs", 1)
        neuro("start", "sim", "-o", "script=none", "--speed", 3)
        neuro("stream", "metrics", "--for", "12s")
        wait_for(lambda: "focus" in neuro("status", "--line").stdout, "the session's first scores")
        yield neuro


def _write_files(neuro):
    for seed, name in enumerate(("earlier.jsonl", "sample.jsonl")):
        neuro.sh(f"neuro replay sim -o seed={seed} --for 60s > {name}")
    night = edfio.EdfSignal(sleeping_eeg(), 100, label="C4-M1", physical_dimension="uV")
    edfio.Edf([night]).write(neuro.cwd / "night.edf")
