"""`neuro record`: by the daemon, or from a pipe."""

import signal
from pathlib import Path

import numpy as np
import pytest
from harness import of_type

import neurocli
from neurocli.api.sessions import control_player


def samples(records, kind):
    return np.hstack([np.asarray(chunk["data"], dtype=float) for chunk in of_type(records, kind)])


def labels(records):
    return [(label["t"], label["text"], label["by"]) for label in of_type(records, "label")]


def test_a_recording_replays_the_same_samples_and_labels(neuro, status_when):
    neurocli.start("sim", speed=20, paused=True)
    reader = neuro.spawn("stream")
    reader.next("header")
    assert neuro("record", "x.jsonl", "--background").record["active"]
    assert "already being recorded" in neuro("record", "y.jsonl", status=1).stderr
    control_player("resume")
    status_when(lambda status: status["samples"] > 5000)
    neurocli.label("mine", ago=1)
    control_player("pause")
    saved = neuro("record", "--stop").record
    assert "not being recorded" in neuro("record", "--stop", status=1).stderr
    neurocli.stop()
    live, replayed = reader.finish().records, neuro("replay", "x.jsonl", "--speed", "max").records
    for kind in live[0]["streams"]:
        np.testing.assert_array_equal(samples(replayed, kind), samples(live, kind))
    assert sorted(labels(replayed)) == sorted(labels(live))
    assert saved["labels"] == len(labels(live)) > 1
    assert (saved["active"], saved["bytes"]) == (False, (neuro.cwd / "x.jsonl").stat().st_size)


def test_source_starts_and_releases_its_own_session_and_a_packed_file_plays(neuro, ramp):
    neuro("record", "x.jsonl", "--source", ramp(600), "--for", "1s", "--packed")
    assert neurocli.status()["state"] == "none"
    neurocli.start(str(neuro.cwd / "x.jsonl"), speed=None)
    assert samples(neurocli.subscribe(), "aux").tolist() == [list(range(100))]
    assert neurocli.status()["samples"] == 100


def test_signals_finish_the_file(neuro, ramp, status_when):
    neurocli.start(ramp(600))
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
        path = neuro.cwd / f"{number.name}.jsonl"
        recorder = neuro.spawn("record", path)
        status_when(lambda status: status["recording"] and status["recording"]["duration"] > 0.5)
        recorder.process.send_signal(number)
        result = recorder.finish()
        if number != signal.SIGKILL:
            assert (result.status, result.record["bytes"]) == (0, path.stat().st_size)
        status_when(lambda status: status["recording"] is None)
        assert samples(neurocli.read(path), "aux").size >= 50


def test_force_empty_stdin_and_files_that_cannot_be_written(neuro, ramp):
    neurocli.start(ramp(600))
    path = neuro.cwd / "x.jsonl"
    path.write_text("precious")
    assert "--force" in neuro("record", path, "--for", "1s", status=1).stderr
    assert path.read_text() == "precious"
    neuro("record", path, "--for", "200ms", "--force", input="")  # cron's stdin means the session
    assert samples(neurocli.read(path), "aux").size == 20
    assert Path(neuro("record", "--for", "100ms").record["path"]).parent == neuro.home / "recordings"
    assert "nowhere" in neuro("record", "nowhere/x.jsonl", status=1).stderr
    assert neurocli.status()["state"] == "streaming"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_ends_the_recording_but_not_the_session(neuro, ramp):
    neurocli.start(ramp(600))
    assert "no space left" in neuro("record", "/dev/full", "--force", status=1).stderr
    status = neurocli.status()
    assert status["state"] == "streaming"
    assert "no space left" in status["last_error"]


def test_a_pipe_is_recorded_with_no_daemon(neuro, ramp):
    saved = neuro("record", "x.jsonl", "--for", "2500ms", input=Path(ramp(5)).read_text()).record
    assert (saved["duration"], saved["labels"]) == (2.5, 1)
    assert samples(neurocli.read(neuro.cwd / "x.jsonl"), "aux").tolist() == [list(range(250))]
    assert not neuro.processes()
