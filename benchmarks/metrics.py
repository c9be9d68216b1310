"""CPU time of the metrics: offline beside a SciPy and AntroPy script, and live with all of them."""

import os
import runpy
import sys
import time
from contextlib import redirect_stdout
from io import StringIO
from statistics import median
from subprocess import PIPE, Popen
from unittest.mock import patch

import psutil

from benchmarks.support import SHARED_DATA, Figure, shell

PEER = SHARED_DATA.parent / "peers" / "metrics_peer.py"
PEER_METRICS = "delta_abs,theta_abs,alpha_abs,beta_abs,gamma_abs,complexity"
OFFLINE_SECONDS, ROUNDS = 60, 5
LIVE_SECONDS, WARM_UP_RECORDS = 30, 3
OFFLINE = "metrics / SciPy and AntroPy, CPU time for 14 channels"


def _our_seconds(records):
    from neurocli.records.codec import encode
    from neurocli.stages.base import run_stage
    from neurocli.stages.metrics import Metrics

    began = time.process_time()
    for record in run_stage(Metrics(4, 1, PEER_METRICS.split(","), use_baseline=False), records):
        encode(record)
    return time.process_time() - began


def _peer_seconds(path):
    """Its own timing of its loop, without imports and loading, but on the CPU's clock."""
    with (
        patch("sys.argv", [str(PEER), path, "1"]),
        patch("time.perf_counter", time.process_time),
        redirect_stdout(StringIO()),
    ):
        names = runpy.run_path(str(PEER))
    return names["T3"] - names["T2"], len(names["rows"])


def _take_turns():
    """Both have the samples in memory. Taking turns gives them the same share of a busy machine."""
    import numpy as np

    from neurocli.api import files
    from neurocli.sources.spec import parse_source

    header, *records = files.replay(parse_source("sim:epoc", {}, None, False), OFFLINE_SECONDS, None)
    chunks = [record for record in records if record["type"] == "eeg"]
    np.save("eeg.npy", np.concatenate([chunk["data"] for chunk in chunks], axis=1))
    header["streams"] = {"eeg": header["streams"]["eeg"]}
    for _ in range(ROUNDS):
        theirs, windows = _peer_seconds("eeg.npy")
        print(1e3 * _our_seconds([header, *chunks]) / windows, 1e3 * theirs / windows)


def _offline():
    if not PEER.exists():
        return Figure(OFFLINE, f"skipped: there is no {PEER.name}")
    with shell() as sh:
        sh.env |= {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
        lines = sh.run([sys.executable, "-m", "benchmarks.metrics"]).splitlines()
    rounds = [[float(word) for word in line.split()] for line in lines]
    ours, theirs = map(median, zip(*rounds, strict=True))
    measured = f"{ours:.1f} / {theirs:.1f} ms a window = {ours / theirs:.2f}"
    return Figure(OFFLINE, measured, "0.33", ours <= theirs / 3)


def _live():
    command = ["neuro", "metrics", "--window", "4", "--hop", "1", "--research"]
    with shell() as sh:
        sh.run("neuro start sim:epoc")
        seconds = LIVE_SECONDS + WARM_UP_RECORDS + 4
        options = {"env": sh.env, "stdout": PIPE}
        with (
            Popen(["neuro", "stream", "--for", str(seconds)], **options) as stream,
            Popen(command, stdin=stream.stdout, **options) as metrics,
        ):
            process = psutil.Process(metrics.pid)
            readings = [
                (time.monotonic(), sum(process.cpu_times()[:2]))
                for line in metrics.stdout
                if line.startswith(b'{"type":"metrics"')
            ]
    (began, before), (ended, after) = readings[WARM_UP_RECORDS], readings[-2]  # the last may include its exit
    share = (after - before) / (ended - began)
    return Figure(
        "all metrics live on 14 channels, --window 4 --hop 1", f"{share:.1%} of a core", "5%", share < 0.05
    )


def measure():
    yield _offline()
    yield _live()


if __name__ == "__main__":
    _take_turns()
