"""The CPU that `neuro top` takes while it draws a session at 80 × 24."""

import contextlib
import os
import pty
import subprocess
import threading
import time

import psutil

from benchmarks.support import Figure, shell

SETTLING_SECONDS, SECONDS = 3, 6


def _drain(terminal):
    with contextlib.suppress(OSError):
        while os.read(terminal, 65536):
            pass


def _share_of_a_core(sh):
    ours, theirs = pty.openpty()
    env = sh.env | {"TERM": "xterm", "COLUMNS": "80", "LINES": "24"}
    top = subprocess.Popen(["neuro", "top"], stdin=theirs, stdout=theirs, env=env, start_new_session=True)
    os.close(theirs)
    threading.Thread(target=_drain, args=(ours,), daemon=True).start()
    try:
        time.sleep(SETTLING_SECONDS)
        share = psutil.Process(top.pid).cpu_percent(SECONDS)
        assert top.poll() is None, "top ended early"
        return share
    finally:
        top.terminate()
        top.wait()
        os.close(ours)


def measure():
    for source in ("sim", "sim:64x1000"):
        with shell() as sh:
            sh.run(f"neuro start {source}")
            yield Figure(f"top's CPU on {source}", f"{_share_of_a_core(sh):.1f}% of a core")
