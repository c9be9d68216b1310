"""What this machine takes to pass a line through as many bare Python processes as a pulse goes through."""

import shlex
import sys

from benchmarks.support import Figure, percentile, shell

HOPS = 6  # driver, daemon, stream, metrics, when, stim send, daemon
SOURCE = """
import json, time
for _ in range(150):
    time.sleep(0.1)
    print(json.dumps({"type": "line", "rx": time.time()}), flush=True)
"""
RELAY = """
import json, sys, time
for line in sys.stdin:
    record = json.loads(line)
    print(json.dumps({**record, "ms": 1e3 * (time.time() - record["rx"])}), flush=True)
"""


def measure():
    programs = [shlex.join([sys.executable, "-c", code]) for code in (SOURCE, *[RELAY] * HOPS)]
    with shell() as sh:
        times = [record["ms"] for record in sh.records(" | ".join(programs), "line")[10:]]
    measured = f"{percentile(times, 0.5):.2f} / {percentile(times, 0.99):.2f} ms (n = {len(times)})"
    yield Figure("a bare chain of seven Python processes, median / p99", measured)
