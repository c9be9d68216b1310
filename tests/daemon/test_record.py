"""`neuro record`: by the daemon, or from a pipe."""

import contextlib
import signal
from pathlib import Path

import numpy as np
import psutil
from harness import of_type, strict_json, to_jsonl, wait_for

import neurocli
from neurocli import config
from neurocli.api.sessions import control_player

# As a sitecustomize. A short conversion is otherwise over before a test can catch it.
HOLD_CONVERSION = """
import os, signal, sys
if "neurocli.daemon.conversion" in sys.orig_argv:
    os.kill(os.getpid(), signal.SIGSTOP)
"""


def samples(records, kind):
    return np.hstack([np.asarray(chunk["data"], dtype=float) for chunk in of_type(records, kind)])


def labels(records):
    return [(label["t"], label["text"], label["by"]) for label in of_type(records, "label")]


def held_conversion(neuro):
    for process in neuro.processes():
        with contextlib.suppress(psutil.Error):  # the driver leaves at the same moment
            if (
                "neurocli.daemon.conversion" in process.cmdline()
                and process.status() == psutil.STATUS_STOPPED
            ):
                return process
    return None


def test_a_recording_replays_the_same_samples_and_labels(neuro, inline, status_when):
    neurocli.start("sim", speed=20, paused=True)
    reader = neuro.spawn("stream")
    reader.next("header")
    assert inline(
        "record", "x.jsonl", "--background", "--subject", "p1", "--task", "rest", "--run", "2"
    ).record["active"]
    assert "already being recorded" in inline("record", "y.jsonl", status=1).stderr
    control_player("resume")
    status_when(lambda status: status["samples"] > 5000)
    neurocli.label("mine", ago=1)
    control_player("pause")
    saved = inline("record", "--stop").record
    assert "not being recorded" in inline("record", "--stop", status=1).stderr
    neurocli.stop()
    live, replayed = reader.finish().records, inline("replay", "x.jsonl", "--speed", "max").records
    for kind in live[0]["streams"]:
        np.testing.assert_array_equal(samples(replayed, kind), samples(live, kind))
    assert sorted(labels(replayed)) == sorted(labels(live))
    noted = strict_json((neuro.cwd / "x.jsonl").read_text().partition("\n")[0])
    assert (noted["subject"], noted["task"], noted["run"]) == ("p1", "rest", 2)
    assert "standard" in [pipeline["name"] for pipeline in noted["pipelines"]]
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
    for number, suffix in ((signal.SIGINT, "jsonl.gz"), (signal.SIGTERM, "jsonl"), (signal.SIGKILL, "jsonl")):
        path = neuro.cwd / f"{number.name}.{suffix}"
        recorder = neuro.spawn("record", path)
        status_when(lambda status: status["recording"] and status["recording"]["duration"] > 0.5)
        recorder.process.send_signal(number)
        result = recorder.finish()
        if number != signal.SIGKILL:
            assert (result.status, result.record["bytes"]) == (0, path.stat().st_size)
        status_when(lambda status: status["recording"] is None)
        assert samples(neurocli.read(path), "aux").size >= 50


def test_force_empty_stdin_and_files_that_cannot_be_written(neuro, inline, ramp, status_when):
    neurocli.start(ramp(600))
    path = neuro.cwd / "x.jsonl"
    path.write_text("precious")
    assert "--force" in inline("record", path, "--for", "1s", status=1).stderr
    assert path.read_text() == "precious"
    neuro("record", path, "--for", "200ms", "--force", input="")  # cron's stdin means the session
    assert samples(neurocli.read(path), "aux").size == 20
    unnamed = Path(inline("record", "--for", "100ms").record["path"])
    assert list((neuro.home / "recordings").iterdir()) == [unnamed]
    assert (unnamed.name[-9:], unnamed.read_bytes()[:2]) == (".jsonl.gz", b"\x1f\x8b")
    assert "nowhere" in inline("record", "nowhere/x.jsonl", status=1).stderr
    status_when(lambda status: status["state"] == "streaming")


def test_a_bad_target_is_refused_before_anything_starts(neuro, inline):
    precious = ["old.edf", "walk.motion.edf"]
    for name in precious:
        (neuro.cwd / name).write_text("precious")
    for target, status, cause in (
        ("old.edf", 1, "--force"),
        ("walk.edf", 1, "walk.motion.edf"),
        ("nowhere/x.fif", 1, "no such file"),
        ("x.efd", 2, ".edf"),
        ("study", 2, "--subject and --task"),
    ):
        assert cause in inline("record", target, "--source", "sim", status=status).stderr
    assert not neuro.processes()
    assert sorted(path.name for path in neuro.cwd.iterdir()) == precious


def test_the_target_exists_however_the_recording_ends(neuro, inline, ramp, status_when):
    config.folder()
    config.settings_path().write_text('[daemon]\nidle = "1s"\n')
    for target, ending in (
        ("a.csv", ["record", "--stop"]),
        ("b.tsv", ["stop"]),
        ("c.edf", ["daemon", "stop"]),
    ):
        pid = neurocli.start(ramp(600), speed=5)["pid"]
        inline("record", target, "--background")
        assert "being recorded to" in inline("record", target, "-s", "other", status=1).stderr
        status_when(lambda status: status["recording"]["duration"] > 1)
        neurocli.label("the mark")
        assert not any("numpy" in mapped.path for mapped in psutil.Process(pid).memory_maps())
        inline(*ending)
        assert b"the mark" in (neuro.cwd / target).read_bytes()
        assert not list(neuro.cwd.glob("*capture*"))

    # The file ends with nobody watching, and the conversion is held up for longer than the daemon idles.
    (neuro.cwd / "sitecustomize.py").write_text(HOLD_CONVERSION)
    neuro.env["PYTHONPATH"] = str(neuro.cwd)
    begun = neuro.spawn("record", "d.jsonl.gz", "--source", ramp(1), "--background")
    child = wait_for(lambda: held_conversion(neuro), "the conversion to begin")
    daemon = child.parent()
    assert not psutil.wait_procs([daemon], timeout=1.8)[0]
    assert "nothing to recover" in inline("recover").stderr
    child.resume()
    assert begun.finish().status == 0
    wait_for(lambda: not neuro.processes(), "the daemon to leave")
    assert samples(neurocli.read(neuro.cwd / "d.jsonl.gz"), "aux").tolist() == [list(range(100))]
    assert not [*neuro.cwd.glob("*capture*"), *(neuro.home / "captures").iterdir()]


def test_a_pipe_is_recorded_with_no_daemon(neuro, ramp):
    piped = Path(ramp(5)).read_text()
    saved = neuro("record", "x.jsonl", "--for", "2500ms", "--task", "rest", input=piped).record
    assert (saved["duration"], saved["labels"]) == (2.5, 1)
    assert samples(neurocli.read(neuro.cwd / "x.jsonl"), "aux").tolist() == [list(range(250))]
    assert next(neurocli.read(neuro.cwd / "x.jsonl"))["task"] == "rest"
    failing = piped + to_jsonl([{"type": "error", "code": "x", "message": "the headset fell off"}])
    assert "fell off" in neuro("record", "y.jsonl.gz", input=failing, status=1).stderr
    assert samples(neurocli.read(neuro.cwd / "y.jsonl.gz"), "aux").size == 500
    assert not list(neuro.cwd.glob("*capture*"))
    assert not neuro.processes()
