"""256 channels at 2 kHz, packed and recorded, with 8 readers: every sample must reach each of them."""

import json
import sys
import time
from subprocess import DEVNULL, PIPE, Popen

from benchmarks.support import Figure, daemon_processes, shell

CHANNELS, RATE, READERS, SECONDS = 256, 2000, 8, 100
SETTLED_SECONDS = 70  # by when the daemon's minute of the past is full
WHAT = f"{CHANNELS} channels at {RATE} Hz, recorded, {READERS} readers, {SECONDS} s"
# Follows `n` through every chunk, and prints how many samples came and how many breaks.
COUNTER = f"""
import binascii, orjson, sys
first, count, breaks = None, 0, 0
for record in map(orjson.loads, open(sys.stdin.fileno(), "rb", 2**20)):
    breaks += record["type"] == "gap"
    if record["type"] == "eeg":
        first = record["n"] if first is None else first
        breaks += record["n"] != first + count
        count += len(binascii.a2b_base64(record["data"])) // 4 // {CHANNELS}
print(count, breaks)
"""


def counted(sh, source):
    command = f"{source} | {sys.executable} counter.py"
    return Popen(command, shell=True, cwd=sh.folder, env=sh.env, stdin=DEVNULL, stdout=PIPE)


def is_whole(counter):
    count, breaks = map(int, counter.communicate()[0].split())
    return count == SECONDS * RATE and not breaks


def usage(processes):
    return {name: (sum(p.cpu_times()[:2]), p.memory_info().rss / 1e6) for name, p in processes.items()}


def measure():
    with shell() as sh:
        (sh.folder / "counter.py").write_text(COUNTER)
        sh.run(f"neuro start sim:{CHANNELS}x{RATE}")
        processes = daemon_processes(sh)
        recording = ["neuro", "record", "all.jsonl", "--packed", "--for", str(SECONDS)]
        with Popen(recording, cwd=sh.folder, env=sh.env, stdin=DEVNULL, stdout=DEVNULL):
            readers = [counted(sh, f"neuro stream --packed --for {SECONDS}") for _ in range(READERS)]
            time.sleep(SETTLED_SECONDS)
            settled = usage(processes)
            time.sleep(SECONDS - SETTLED_SECONDS)
            at_end = usage(processes)
            whole = sum(map(is_whole, readers))
            newest = json.loads(sh.run("neuro stream eeg --packed --for 0.1").splitlines()[1])
            measured = sh.records("neuro stream metrics --last 60", "metrics")
        is_saved = is_whole(counted(sh, "cat all.jsonl"))
    said = f"{whole} readers have every sample; the file {'has' if is_saved else 'has not'}"
    yield Figure(WHAT, said, "no sample lost", whole == READERS and is_saved)
    # A source that is held up loses nothing here, but a device would.
    late = newest["rx"] - newest["t"]
    yield Figure("  the source's lateness at the end", f"{late:.2f} s", "1 s", late <= 1)
    yield Figure("  the standard pipeline's metrics, last minute", f"{len(measured)} of 120 records")
    for name, (cpu, megabytes) in at_end.items():
        cpu_before, before = settled[name]
        share = (cpu - cpu_before) / (SECONDS - SETTLED_SECONDS)
        yield Figure(
            f"  {name}, from {SETTLED_SECONDS} s on",
            f"{share:.0%} of a core, {before:.0f} to {megabytes:.0f} MB",
        )
