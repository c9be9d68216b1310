import json
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import psutil
import pytest
from harness import of_type, wait_for

import neurocli
from neurocli.api import processors
from neurocli.stages.baseline import baseline_path
from neurocli.stages.standard import derive

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "line_length.py"
TICKING = """while :; do echo '{"type":"tick"}'; sleep 0.2; done"""
PLUGIN = """
from neurocli.stages.plugins import Option, Plugin
print("loading")
class Newest(Plugin):
    '''The newest sample.'''
    scale_by = Option(1.0)
    def measure(self, window):
        print("measuring")
        return {"newest": window.samples[:, -1] * self.scale_by, "inverse": 1 / self.scale_by}
"""


def attached(name):
    return next((one for one in processors.attached() if one["name"] == name), None)


def group_of(leader):
    def group(pid):
        try:
            return os.getpgid(pid) if psutil.Process(pid).status() != psutil.STATUS_ZOMBIE else None
        except (OSError, psutil.Error):
            return None

    return [pid for pid in psutil.pids() if group(pid) == leader]


def signal_of(channels, rate, seconds, kind="eeg"):
    names = [f"E{i}" for i in range(channels)]
    data = np.random.default_rng(1).normal(0, 10, (channels, rate * seconds)).round(2)
    header = {"type": "header", "streams": {kind: {"rate": rate, "channels": names, "unit": "uV"}}}
    chunks = [{"type": kind, "t": s, "data": data[:, s * rate : (s + 1) * rate]} for s in range(seconds)]
    return [header, *chunks], data


@pytest.fixture
def plugins(home):
    (home / "plugins").mkdir(parents=True)
    return home / "plugins"


def test_pipelines_on_a_running_session(neuro, inline, plugins, status_when, monkeypatch):
    shutil.copy(EXAMPLE, plugins)
    neurocli.start("sim")
    monkeypatch.setenv("FACTOR", "2")
    monkeypatch.setenv("PATH", os.defpath)
    line = "pwd > where; neuro filter --band 1-40 --decimate $FACTOR"
    first, again = inline("attach", "half", line).record, inline("attach", "half", line).record
    assert again["already_attached"] and again["pid"] == first["pid"]
    assert "already attached" in inline("attach", "half", "cat", status=1).stderr
    inline("attach", "standard", "cat", status=2)

    wait_for(lambda: attached("half")["published"])
    assert Path((neuro.cwd / "where").read_text().strip()).samefile(neuro.cwd)
    header, *records = neurocli.subscribe("eeg", via="half", last=60, duration=0)
    assert header["streams"]["eeg"]["rate"] == 128
    assert {record["via"] for record in of_type(records, "eeg")} == {"half"}
    assert 0 < attached("half")["mean_ms"] <= attached("half")["worst_ms"]

    assert "status 7: no luck" in inline("attach", "bad", "echo no luck >&2; exit 7", status=1).stderr
    assert attached("bad") is None and neurocli.status()["last_error"] is None

    inline("record", "take.jsonl", "--background")
    inline("attach", "ticks", f"echo oops; {TICKING}")
    wait_for(lambda: attached("ticks")["published"])
    shown = inline("processors", "output", "ticks")
    assert shown.of("tick") and "oops" in shown.of("log")[0]["text"] and attached("ticks")["errors"] == 1
    inline("record", "--stop")
    taken = [json.loads(line) for line in (neuro.cwd / "take.jsonl").read_text().splitlines()]
    assert {"name": "half", "command": line} in taken[0]["pipelines"]
    assert TICKING in of_type(taken, "pipeline")[0]["command"]

    status = status_when(lambda status: status["quality"] and status["metrics"])
    assert list(status["quality"]["channels"]) == ["TP9", "AF7", "AF8", "TP10"]
    monkeypatch.setenv("COLUMNS", "80")
    drawn = inline("status", "--text").stdout
    assert all(word in drawn for word in ("quality", "alpha", "ticks (running)")) and drawn.count("\n") < 24
    assert "mean ms" in inline("processors", "--text").stdout
    once = neuro("line-length", "--once").record
    assert once["line_length"] > 0 and once["t"] >= status["t"] - 0.1

    inline("detach", "half")
    wait_for(lambda: not group_of(first["pid"]), "its processes to end")
    assert "ticks" in inline("detach", "half", status=1).stderr

    stubborn = inline("attach", "stubborn", f"trap '' TERM; sleep 999 & {TICKING} 2>&-").record["pid"]
    assert len(group_of(stubborn)) > 1
    os.kill(status["pid"], signal.SIGKILL)
    wait_for(lambda: not neuro.processes(), "everything to end with the daemon")


def test_ten_failures_disable_a_pipeline_and_reset_revives_it(neuro, inline, ramp):
    neurocli.start(ramp(3), paused=True)
    pid = processors.attach("frail", f"test -e broken && exit 3; {TICKING}")["pid"]
    (neuro.cwd / "broken").touch()
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: attached("frail")["state"] == "disabled")
    assert attached("frail")["failures"] == 10 and "status 3" in attached("frail")["error"]
    (neuro.cwd / "broken").unlink()
    revived = inline("processors", "reset", "frail").record
    assert (revived["state"], revived["failures"]) == ("running", 0)
    neurocli.stop()
    wait_for(lambda: not group_of(revived["pid"]), "its processes to end")


def test_unread_stdin_holds_up_no_file_and_an_own_stream_gets_all_of_it(neuro, inline, ramp):
    neurocli.start(ramp(300, channels=4), speed=None, paused=True)
    processors.attach("deaf", TICKING)
    processors.attach("own", "neuro stream | tee seen.jsonl && touch finished")
    wait_for(lambda: (seen := neuro.cwd / "seen.jsonl").exists() and seen.stat().st_size)
    assert neurocli.status()["readers"] == 0
    inline("player", "resume")
    wait_for(lambda: attached("deaf")["state"] == attached("own")["state"] == "stopped")
    seen = of_type(neurocli.read(str(neuro.cwd / "seen.jsonl")), "aux")
    assert seen[-1]["data"][0][-1] == 29_999 and (neuro.cwd / "finished").exists()
    assert attached("own")["failures"] == 0


def test_a_plugin_is_a_command_with_flags_and_null_for_a_bad_channel(neuro, inline, plugins):
    (plugins / "newest.py").write_text(PLUGIN)
    records, data = signal_of(3, 100, 5)
    data[1] = 0
    neurocli.write(records, str(neuro.cwd / "in.jsonl"))
    found = inline("newest", "in.jsonl", "--scale-by", "2", "--hop", "1").of("metrics")
    assert [record["channels"]["E0"]["newest"] for record in found] == pytest.approx(2 * data[0, 199::100])
    assert found[0]["channels"]["E1"] == {"newest": None} and found[0]["bad"] == {"E1": "flat"}
    once = inline("newest", "in.jsonl", "--once", "--window", "1.5").record
    assert (once["newest"], once["n"]) == (pytest.approx(data[[0, 2], -1].mean()), 499)
    assert "unbroken" in inline("newest", "in.jsonl", "--once", "--window", "9", status=1).stderr
    assert (
        "newest.py:9: ZeroDivisionError" in inline("newest", "in.jsonl", "--scale-by", "0", status=1).stderr
    )


def test_broken_plugins_hide_no_others_and_shadow_nothing(inline, plugins, tmp_path, monkeypatch):
    ran = tmp_path / "ran"
    (plugins / "broken.py").write_text(f"open({str(ran)!r}, 'w').close()\nraise SystemExit('no licence')")
    (plugins / "status.py").write_text(PLUGIN)
    (tmp_path / "packaged_stage.py").write_text(PLUGIN)
    (info := tmp_path / "packaged-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: packaged\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[neurocli.stages]\npackaged = packaged_stage:Newest\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert inline("status", status=3).record["type"] == "status"
    assert "packaged" in inline("--help").stdout and not ran.exists()
    listed = {(one["kind"], one["name"]): one for one in inline("processors").records}
    assert listed["plugin", "packaged"]["summary"] == "The newest sample."
    assert "no licence" in listed["plugin", "broken"]["error"]
    assert "built-in" in listed["plugin", "status"]["error"]
    assert listed["stage", "metrics"]["state"] == "available"
    assert "no licence" in inline("broken", status=1).stderr


def test_the_standard_pipeline_suits_its_stream_and_survives_a_broken_baseline(capsys):
    light, _ = signal_of(4, 256, 3)
    (stored := baseline_path(light[0], None)).parent.mkdir(parents=True)
    stored.write_text("{broken")
    _, *made = derive(light)
    assert made[0]["type"] == "quality" and np.diff([q["t"] for q in of_type(made, "quality")]).max() <= 0.5
    assert "baseline" in capsys.readouterr().err
    heavy = of_type(derive(signal_of(20, 500, 3)[0]), "metrics")[-1]
    assert "coherence" in of_type(made, "metrics")[-1] and "coherence" not in heavy and "alpha" in heavy
    assert "hr" in of_type(derive(signal_of(1, 64, 3, "ppg")[0]), "metrics")[-1]
