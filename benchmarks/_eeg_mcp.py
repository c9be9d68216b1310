"""eeg-mcp's closed loop, timed by the shared script, in an environment of its own."""

import json
import subprocess
import sys
from pathlib import Path

from benchmarks.support import SHARED_DATA

SCRIPT = SHARED_DATA.parent / "peers" / "eegmcp_loop.py"
VENV = Path(__file__).resolve().parents[1] / ".venv" / "peers" / "eeg-mcp"
# On Python 3.11, BrainFlow finds its libraries through an old setuptools.
PACKAGES = ("eeg-mcp==0.2.0", "setuptools<81")


class AbsentError(Exception):
    """Says why the peer cannot be run here."""


def run_peer(poll_ms, seconds):
    """The script's figures: `any_ms`, `cpu_pct`, `load1` and more."""
    if not SCRIPT.exists():
        raise AbsentError(f"there is no {SCRIPT}")
    _install()
    options = (f"--poll-ms={poll_ms}", f"--seconds={seconds}")
    return json.loads(_output("eeg-mcp did not run", VENV / "bin" / "python", SCRIPT, *options))


def _install():
    done = VENV / ".installed"
    if not done.exists():
        _output("its environment cannot be made", sys.executable, "-m", "venv", "--clear", VENV)
        _output("eeg-mcp cannot be installed", VENV / "bin" / "python", "-m", "pip", "install", *PACKAGES)
        done.touch()


def _output(failure, *command):
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if result.returncode:
        last_words = result.stderr.strip().rpartition("\n")[2]
        raise AbsentError(f"{failure}: {last_words}")
    return result.stdout
