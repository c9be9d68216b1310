"""Faults from the field, and from the soak, that belong to no one part."""

import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from harness import of_type, wait_for
from signals import chunks, header

import neurocli
from neurocli.api import files
from neurocli.daemon.timing import Timing
from neurocli.stim.ledger import Ledger, daily_dose
from neurocli.stim.targets import Target


@pytest.mark.parametrize(
    ("scale", "unit"), [(1e-6, "in volts"), (1e-3, "in millivolts"), (1e6, "nanovolts"), (1, None)]
)
def test_an_implausible_amplitude_names_the_likely_unit(tmp_path, scale, unit):
    samples = np.random.default_rng(0).normal(0, 20, (2, 1024)) * scale
    neurocli.write([header(), *chunks(samples)], tmp_path / "a.jsonl")
    summary = files.inspect(tmp_path / "a.jsonl")
    assert [unit in warning for warning in summary["warnings"]] == ([True] if unit else [])


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="only Linux can limit another process")
def test_a_full_disk_fails_a_label_and_the_event_log_goes_on_afterwards(neuro):
    status = neurocli.start("sim:1x100", options={"script": "none"})
    daemon, log = psutil.Process(status["pid"]), Path(status["events"])
    neurocli.label("before")
    limits = daemon.rlimit(psutil.RLIMIT_FSIZE)
    daemon.rlimit(psutil.RLIMIT_FSIZE, (log.stat().st_size + 20, limits[1]))  # within the next line
    with pytest.raises(neurocli.NeuroError, match="not on disk"):
        neurocli.label("meanwhile")
    assert "events cannot be saved" in neurocli.status()["warnings"][0]
    daemon.rlimit(psutil.RLIMIT_FSIZE, limits)
    wait_for(lambda: not neurocli.status()["warnings"], "the log to catch up")
    neurocli.label("after")
    saved = [label["text"] for label in of_type(neurocli.read(log), "label") if label["by"] == "user"]
    assert saved == ["before", "meanwhile", "after"]


def test_a_clock_that_is_set_back_does_not_lengthen_a_targets_rest(monkeypatch):
    Ledger().write({"type": "stim_attempt", "target": "box", "charge": 0, "seconds": 0, "rest": 5})
    earlier = time.time() - 60
    monkeypatch.setattr(time, "time", lambda: earlier)
    dose = daily_dose(Target("box", "serial_ttl", {}, {}))
    assert (dose.pulses, dose.rest_until) == (1, earlier + 5)


def test_a_clock_that_is_set_forward_is_an_outage_and_a_lost_packet_is_not(monkeypatch):
    timing, wall = Timing(header()["streams"], is_device=True), time.time

    def arrive(n):
        chunk = {"type": "eeg", "n": n, "rx": time.time(), "data": [[0.0], [0.0]]}
        return [record["type"] for record in (*timing.stamped(chunk), *timing.released(at_once=True))]

    assert (arrive(0), arrive(5)) == (["eeg"], ["gap", "eeg"])
    assert timing.lost > timing.lost_in_outages == 0
    monkeypatch.setattr(time, "time", lambda: wall() + 3600)
    assert arrive(6) == ["gap", "eeg"]
    assert timing.lost_in_outages / timing.rate == pytest.approx(3600, abs=60)
