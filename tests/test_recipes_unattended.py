"""The recipes that run by the clock, or on more than one headset or machine."""

import os
import shutil
import signal
import time
from pathlib import Path

from desktops import stand_in
from harness import of_type, wait_for
from llm_servers import serve
from recipe_runs import needs, records_in, run, spawn, start_sim

from neurocli.api import sessions


def clock_in(seconds):
    return time.strftime("%H:%M:%S", time.gmtime(time.time() + seconds))


def watch_inhibitor(neuro):
    """Gives a file that exists while a stand-in holds off idleness. Like systemd under cron, it refuses more."""
    awake = neuro.cwd / "awake"
    script = f"""[ "$2" = --what=idle ] || exit 1; shift 2
    trap 'rm "{awake}"' EXIT; trap exit TERM; touch "{awake}"; "$@" """
    stand_in(neuro.cwd / "bin", "systemd-inhibit", script)
    neuro.env["PATH"] = f"{neuro.cwd / 'bin'}{os.pathsep}{neuro.env['PATH']}"
    return awake


def test_a_night_is_recorded_and_reported_and_its_own_session_ended(neuro):
    needs("jq")
    nights = neuro.cwd / "my nights"
    neuro.env["NIGHTS"] = str(nights)
    assert "no night" in run(neuro, "record-overnight", "morning", status=1).stderr
    awake = watch_inhibitor(neuro)
    run(neuro, "record-overnight", "evening", "sim")
    wait_for(awake.exists, "the computer to be kept awake")
    wait_for(lambda: sessions.status()["recording"]["duration"] > 3, "some signal")
    result = run(neuro, "record-overnight", "morning")
    wait_for(lambda: not awake.exists(), "the computer to be let sleep")
    (report,) = nights.glob("*.html")
    assert str(report) in result.stdout
    assert "TP9" in report.read_text()
    assert sessions.status()["state"] == "none"


def test_the_smart_alarm_rings_early_and_at_the_deadline_if_the_daemon_dies(neuro):
    neuro.env["TZ"] = "UTC0"  # where no time of day comes twice
    session = start_sim(neuro, speed=3)
    watch_inhibitor(neuro)
    settings = {"RING": "test -e awake && echo ring >> rung", "RINGS": "1", "CONDITION": "alpha > 0"}
    assert "looks light" in run(neuro, "smart-alarm", clock_in(600), **settings).stderr
    assert (neuro.cwd / "rung").read_text() == "ring\n"
    assert not (neuro.cwd / "awake").exists()

    stand_in(neuro.cwd / "bin", "espeak-ng", "cat > /dev/null")
    path = f"{neuro.cwd / 'bin'}{os.pathsep}{neuro.env['PATH']}"
    due, deadline = int(time.time()) + 5, clock_in(5)
    recipe = spawn(neuro, "smart-alarm", deadline, RINGS="1", RING="false", CONDITION="alpha > 1", PATH=path)
    wait_for(lambda: "is set for" in recipe.stderr, "the alarm to be set")
    os.kill(session["pid"], signal.SIGKILL)
    result = recipe.finish()
    assert (result.status, time.time() >= due) == (0, True)
    assert f"It is {deadline}" in result.stderr


def test_two_headsets_are_recorded_together_and_the_week_is_digested(neuro):
    neuro("start", "sim", "-s", "a", "--subject", "a")
    result = run(neuro, "two-headsets", "sim", "sim:epoc", "3s", FOLDER="pair")
    a, b = (of_type(records_in(neuro.cwd / "pair" / f"{name}.jsonl"), "eeg") for name in "ab")
    assert (len(a[0]["data"]), len(b[0]["data"])) == (4, 14)
    assert a[0]["t"] < b[-1]["t"] and b[0]["t"] < a[-1]["t"]
    assert len(result.of("metrics")) == 2
    (left,) = sessions.all_statuses()
    assert left["session"] == "a"

    with serve("openai", "A quiet week.") as server:
        digest = run(neuro, "weekly-digest", *server.flags, NEURO_SUBJECT="b")
    assert digest.stdout.strip() == "A quiet week."
    assert "trend_summary" in server.sent and b[0]["sid"] in server.sent


def test_the_headless_box_gets_a_unit_whose_commands_record(neuro):
    box, programs = neuro.cwd / "box", neuro.cwd / "bin"
    box.mkdir()
    path = f"{programs}{os.pathsep}{neuro.env['PATH']}"
    stand_in(programs, "ssh", f"shift 2; cd {box} && HOME={box} PATH='{path}' exec sh -c \"$*\"")
    for name in ("systemctl", "loginctl"):
        stand_in(programs, name, f'echo {name} "$@" >> {box}/calls')
    neuro.env["PATH"] = path

    assert "plain word" in run(neuro, "headless-box", "pi", "install", "sim; date", status=1).stderr
    run(neuro, "headless-box", "pi", "install", "sim")
    assert "systemctl --user enable neuro-box" in (box / "calls").read_text()
    unit = box / ".config/systemd/user/neuro-box.service"
    if shutil.which("systemd-analyze"):
        assert unit.name not in neuro.sh(f"systemd-analyze verify {unit}").stderr

    keys = dict(line.split("=", 1) for line in unit.read_text().splitlines() if "=" in line)
    service = neuro.spawn_sh(keys["ExecStart"])
    recording = wait_for(lambda: sessions.status("box").get("recording"), "the recording")
    assert run(neuro, "headless-box", "pi", "stream", "--for", "0.5s").of("eeg")
    neuro.sh(keys["ExecStop"].removeprefix("-"))
    assert service.finish().status == 0
    assert Path(recording["path"]).stat().st_size > 1000
    run(neuro, "headless-box", "pi", "remove")
    assert not unit.exists()
