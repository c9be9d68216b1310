"""What this machine takes to pass a line through as many bare Python processes as a pulse goes through,
and to pass a sample from an LSL outlet to an inlet."""

import shlex
import sys
from importlib.util import find_spec
from types import SimpleNamespace

from benchmarks._loop import spread
from benchmarks.support import Figure, shell
from tests.lsl_confinement import confine_lsl

HOPS = 6  # driver, daemon, stream, metrics, when, stim send, daemon
SOURCE = """
import json, time
for _ in range(2500):
    time.sleep(0.004)
    print(json.dumps({"type": "line", "rx": time.time()}), flush=True)
"""
RELAY = """
import json, sys, time
for line in sys.stdin:
    record = json.loads(line)
    print(json.dumps({**record, "ms": 1e3 * (time.time() - record["rx"])}), flush=True)
"""
OUTLET = """
import time, pylsl
outlet = pylsl.StreamOutlet(pylsl.StreamInfo("floor", "EEG", 16, 250, "float32", "floor"), chunk_size=1)
outlet.wait_for_consumers(20)
for _ in range(2600):
    time.sleep(0.004)
    outlet.push_sample([0.0] * 16, pylsl.local_clock())
"""
INLET = """
import json, pylsl
inlet = pylsl.StreamInlet(pylsl.resolve_byprop("name", "floor", timeout=20)[0])
ages = []
for _ in range(2500):
    _, stamp = inlet.pull_sample(timeout=20)
    ages.append(pylsl.local_clock() - stamp)
for age in ages:
    print(json.dumps({"type": "line", "ms": 1e3 * age}))
"""
WARM_UP_LINES = 250


def timed(*programs):
    with shell() as sh:
        confine_lsl(SimpleNamespace(cwd=sh.folder, env=sh.env))
        line = " | ".join(shlex.join([sys.executable, "-c", code]) for code in programs)
        return spread([record["ms"] for record in sh.records(line, "line")[WARM_UP_LINES:]])


def measure():
    yield Figure("a bare chain of seven Python processes, median / p99", timed(SOURCE, *[RELAY] * HOPS))
    lsl = timed(OUTLET, INLET) if find_spec("pylsl") else "skipped: pylsl is not installed"
    yield Figure("LSL outlet to inlet, median / p99", lsl)
