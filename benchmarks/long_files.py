"""Peak memory and time of replaying 8 hours, against 48 minutes, of 4 channels at 256 Hz."""

import json
import sys

import edfio
import numpy as np

from benchmarks.support import Figure, shell

RATE = 256
CHANNELS = ["TP9", "AF7", "AF8", "TP10"]
START = 1_700_000_000
SHORT, LONG = 48 * 60, 8 * 3600
SECOND = np.random.default_rng(0).normal(0, 20, (len(CHANNELS), RATE)).round(3)
# A child's peak memory starts at its parent's, so a small process stands between this one and neuro.
METER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_maxrss * (1 if sys.platform == "darwin" else 1024), time.perf_counter() - began)
"""


def write_edf(path, seconds):
    signals = [
        edfio.EdfSignal(np.tile(row, seconds), RATE, label=name, physical_dimension="uV")
        for name, row in zip(CHANNELS, SECOND, strict=True)
    ]
    notes = [edfio.EdfAnnotation(t, 30, "epoch") for t in range(0, seconds, 30)]
    edfio.Edf(signals, annotations=notes).write(path)


def write_jsonl(path, seconds):
    streams = {"eeg": {"rate": RATE, "channels": CHANNELS, "unit": "uV"}}
    data = json.dumps(SECOND.tolist())
    with path.open("w") as file:
        print(json.dumps({"type": "header", "streams": streams}), file=file)
        file.writelines(f'{{"type":"eeg","t":{START + t},"data":{data}}}\n' for t in range(seconds))


def write_muselsl(path, seconds):
    rows = "".join(f"@.{i * 1000 // RATE:03},{','.join(map(str, row))}\n" for i, row in enumerate(SECOND.T))
    with path.open("w") as file:
        print("timestamps", *CHANNELS, sep=",", file=file)
        file.writelines(rows.replace("@", str(START + t)) for t in range(seconds))


CASES = (
    ("EDF+", ".edf", write_edf),
    ("JSONL", ".jsonl", write_jsonl),
    ("muselsl CSV", ".csv", write_muselsl),
)


def replay(write, suffix, seconds):
    with shell() as sh:
        path = sh.folder / f"night{suffix}"
        write(path, seconds)
        peak, took = sh.run([sys.executable, "-c", METER, "neuro", "replay", path, "--speed", "max"]).split()
    return int(peak) / 1e6, float(took)


def ratio(what, long, short, unit, target):
    measured = f"{long:.1f} / {short:.1f} {unit} = {long / short:.2f} ×"
    return Figure(what, measured, f"{target:g} ×", long <= target * short)


def measure():
    for name, suffix, write in CASES:
        short_peak, short_time = replay(write, suffix, SHORT)
        long_peak, long_time = replay(write, suffix, LONG)
        yield ratio(f"replay 8 h / 48 min, {name}, peak memory", long_peak, short_peak, "MB", 1.2)
        yield ratio(f"replay 8 h / 48 min, {name}, time", long_time, short_time, "s", 11)
