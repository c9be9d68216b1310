"""Ordinary slips: Ctrl-Z, a second name for a device, an edit of the config, a loop left running."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import psutil
import pytest
from harness import again_if_stalled, of_type, wait_for
from hypothesis import given
from hypothesis import strategies as st
from stim_rig import BOX, Rig, start_crawling, write_config

from neurocli.api import files, protocols, sessions, stim, streams
from neurocli.api.sending import Sender
from neurocli.errors import NeuroError, RefusedError
from neurocli.stim.backends import Backend
from neurocli.stim.gate import Attempt, Gate
from neurocli.stim.ledger import Ledger, daily_dose, read_log
from neurocli.stim.rules import Signal
from neurocli.stim.targets import load_target
from neurocli.stim.trains import Train, is_sham

PULSE = b"F 1\n"
TES = BOX | {
    "backend": '"tes"',
    "templates": r'{ fire = "GO {intensity} {duration_ms}\n", stop = "S\n" }',
    "params": "{ intensity = 2, duration_ms = 1000 }",
    "max_intensity": "2.0",
    "max_daily_charge": "4",
}
LIVE = Signal("default", "sid", "streaming", live=True, channels={"O1": "good"}, quality_age=0.1)
SCHEDULER = """
import json, sys
from neurocli.api.sending import Sender
sender = Sender("box", {}, lambda record: print(json.dumps(record), flush=True))
print('{"type": "ready"}', flush=True)
for line in sys.stdin:
    sender.feed(json.loads(line))
"""


def pulses(target=None):
    return [record for record in of_type(read_log(), "stim") if target in (None, record["target"])]


def suspend(pid):
    os.kill(pid, signal.SIGSTOP)
    wait_for(lambda: psutil.Process(pid).status() == psutil.STATUS_STOPPED)


@again_if_stalled
def test_a_train_or_a_scheduled_pulse_needs_a_running_sender(neuro):
    with Rig(neuro) as rig:
        rig.start()
        rig.arm()
        line = "neuro stim train --target box --count 100 --rate 2"
        # The second is how an agent runs a tool or its MCP server: out of the reach of Ctrl-Z.
        for start, reason in (("exec", "its sender was"), ("", "the program that started its sender was")):
            running = neuro.spawn_sh(f"{start} {line}; true")
            running.next("stim")
            suspend(running.process.pid)
            stopped_at = time.time()
            wait_for(lambda: not pulses("box")[-1]["ok"], "the train's end")
            os.kill(running.process.pid, signal.SIGCONT)
            result = running.finish()
            assert f"{reason} suspended" in result.stderr
            sent = [pulse["sent"] for pulse in result.of("stim") if pulse["ok"]]
            assert max(sent) < stopped_at + 0.1 and rig.received() == len(sent) * PULSE

        running = neuro.spawn_sh(
            f"exec {shlex.join([sys.executable, '-c', SCHEDULER])}", stdin=subprocess.PIPE
        )
        running.next("ready")

        def was_cancelled():
            for trigger in (rig.trigger(ahead=0.9, why="later"), rig.trigger(replayed=True)):
                print(json.dumps(trigger), file=running.process.stdin, flush=True)
            running.next("stim", lambda record: record.get("code") == "replayed")  # so the first is waiting
            before = len(pulses("box"))
            suspend(running.process.pid)
            time.sleep(1)
            os.kill(running.process.pid, signal.SIGCONT)
            later = pulses("box")[before:]
            assert not any(pulse["ok"] for pulse in later)
            return later and "suspended" in later[0]["reason"]

        wait_for(was_cancelled, "a stop to come before the pulse")


def configure_sound(neuro, **settings):
    """Returns how many bytes the player has been given."""
    heard = neuro.cwd / "heard.raw"
    heard.touch()
    sound = {"player": f"\"sh -c 'cat >> {heard}'\"", "max_rate": 50, "params": "{ duration_ms = 1 }"}
    write_config(neuro.home, {"sound": sound | settings})
    return lambda: heard.stat().st_size


def outcome(sender_or_target, trigger=None):
    """The refusal's code for one pulse, or "ok"."""
    time.sleep(0.025)  # the rate ceiling
    sender = sender_or_target
    if is_own := isinstance(sender, str):
        sender = Sender(sender, {}, lambda _: None)
    sender.feed(trigger) if trigger else sender.send_now()
    if is_own:
        sender.close()
    return pulses()[-1].get("code", "ok")


def test_sound_obeys_age_and_quality(neuro):
    with Rig(neuro) as rig:
        heard = configure_sound(neuro, max_age=30)
        assert outcome("sound") == outcome("sound", {"type": "trigger", "t": 1}) == "ok"
        assert outcome("sound", {"type": "trigger", "t": 1, "rx": time.time() - 31}) == "stale"
        rig.start("0:flat:600")
        judged = streams.subscribe("quality")  # in a stall, every channel is flat
        channels = next(one["channels"] for one in judged if one["type"] == "quality" and one["quality"])
        judged.close()
        (flat,) = [name for name, facts in channels.items() if facts["state"] == "flat"]
        old = rig.trigger()
        wait_for(lambda: outcome("sound", rig.trigger()) == "ok" and heard(), "a control")

        configure_sound(neuro, max_age=30, min_quality=1)
        wait_for(lambda: outcome("sound", rig.trigger()) == "poor-signal" and flat in pulses()[-1]["reason"])
        assert outcome("sound") == "poor-signal"
        configure_sound(neuro, check_signal="false")
        assert outcome("sound") == "ok"
        wait_for(lambda: rig.trigger()["t"] > old["t"] + 0.5)
        assert outcome("sound", rig.trigger(n=old["n"])) == "stale"


def test_a_loop_on_software_ends_with_a_disarm_its_arm_or_the_daemon(neuro):
    configure_sound(neuro, max_age=30)
    trigger = {"type": "trigger", "t": 1, "why": "test"}

    def begun():
        loop = Sender("sound", {}, lambda _: None)
        assert outcome(loop, trigger) == "ok"
        return loop

    def has_ended(loop, why):
        assert outcome(loop, trigger) == "stopped" and loop.done
        with pytest.raises(RefusedError, match=why):
            loop.finish()

    loop = begun()
    stim.disarm("log")
    assert outcome(loop, trigger) == "ok"
    stim.arm("sound", budget={"pulses": 1})
    assert [outcome(loop, trigger), outcome(loop, trigger)] == ["ok", "over-budget"]
    assert stim.status()["loops"] == ["sound"]
    assert stim.disarm().items() >= {"stopped": ["sound"], "loops": []}.items()
    has_ended(loop, "by request")

    loop = begun()
    stim.disarm()
    has_ended(loop, "by request")

    loop = begun()
    with contextlib.suppress(RefusedError):  # it may expire before it is confirmed
        stim.arm("sound", seconds=0.2)
    wait_for(lambda: stim.status()["why_disarmed"].get("sound") == "the arm expired")
    has_ended(loop, "the arm expired")

    run = protocols.run(
        {"step": [{"text": "x", "duration": 50, "stim": {"every": 0.1, "params": {"value": 2}}}]}
    )
    assert next(record for record in run if record["type"] == "stim")["ok"]
    stim.disarm()
    with pytest.raises(RefusedError, match="its loop was stopped"):
        list(run)

    loop = begun()
    neuro("daemon", "stop")
    wait_for(lambda: not sessions.daemon_status()["running"])
    has_ended(loop, "the daemon ended")
    assert not sessions.daemon_status()["running"]


def test_a_disarm_also_stops_loops_that_start_a_sender_for_each_pulse(neuro):
    start_crawling()
    neuro(
        "attach",
        "again",
        'echo \'{"type":"up"}\'; while sleep 0.1; do neuro stim send --now -p label=a; done',
    )
    hook = "neuro stim send --now -p label=b"
    running = neuro.spawn("when", "x > 0", "--each", "--exec", hook, stdin=subprocess.PIPE)

    def next_outcome(label):
        def own():
            return [pulse for pulse in pulses() if pulse["params"]["label"] == label]

        before = len(own()) + (label == "a")  # one may be under way
        if label == "b":
            print('{"type": "mine", "t": 1, "x": 1}', file=running.process.stdin, flush=True)
        return wait_for(lambda: own()[before:])[-1].get("code", "ok")

    assert next_outcome("a") == next_outcome("b") == "ok"
    stim.disarm()
    assert next_outcome("a") == next_outcome("b") == "stopped"
    neuro("processors", "reset", "again")
    assert next_outcome("a") == "ok"


def test_a_player_that_hangs_never_plays_what_piled_up(neuro):
    write_config(neuro.home, {"sound": {"player": '"sleep 600"'}})
    assert outcome("sound") == "ok"
    wait_for(lambda: not any(process.name() == "sleep" for process in neuro.processes()), "the player's end")
    assert [outcome("sound"), outcome("sound")] == ["no-player", "ok"]


def test_what_the_companion_runs_ends_when_it_is_killed(neuro):
    companion = (
        "import threading, types; from neurocli.agent.tools.shell import _run;"
        "use = types.SimpleNamespace(scope=types.SimpleNamespace(cancel=threading.Event()));"
        "_run(use, 'sleep 600', None, 600)"
    )
    running = neuro.spawn_sh(f"exec {shlex.join([sys.executable, '-c', companion])}")
    wait_for(lambda: any(process.name() == "sleep" for process in neuro.processes()))
    time.sleep(0.3)
    running.process.kill()
    wait_for(lambda: not neuro.processes(), "its command to end")


def spend(name, clock):
    """Arms a target of the config and asks for three pulses. Returns how many went out."""
    gate, sent = Gate(lambda: clock[0], lambda _: Backend()), 0
    gate.arm(load_target(name), LIVE, 300, {}, False)
    for _ in range(3):
        clock[0] += 5
        gate.admit(attempt := Attempt(name, {}, {}, direct=True), None)
        sent += gate.fire(attempt, LIVE)["ok"]
    return sent


@pytest.mark.parametrize("alias", ["link", "link, and the first is gone", "spelling", "replugged", "another"])
def test_the_daily_dose_is_the_devices(home, tmp_path, monkeypatch, alias):
    device, other, first, second = (tmp_path / name for name in ("ttyUSB0", "ttyUSB1", "first", "second"))
    device.touch(), other.touch(), first.symlink_to(device)
    second.symlink_to(other if alias in ("replugged", "another") else device)
    usb = SimpleNamespace(device=str(device), vid=1, pid=2, serial_number="A5", location="1-1")
    monkeypatch.setattr("serial.tools.list_ports.comports", lambda: [usb])
    write_config(home, {"a": TES | {"port": f'"{first}"'}})
    assert spend("a", clock := [0.0]) == 2
    if "gone" in alias:
        first.unlink()
    if alias == "replugged":
        usb.device, usb.location = str(other), "1-2"
    port = f"{tmp_path}/./ttyUSB0" if alias == "spelling" else second
    write_config(home, {"b": TES | {"port": f'"{port}"'}})
    assert spend("b", clock) == (2 if alias == "another" else 0)


def test_a_log_that_names_only_ports_counts_by_the_device_too(home, tmp_path):
    for name in ("device", "other"):
        (tmp_path / name).touch()
        (tmp_path / f"to-{name}").symlink_to(tmp_path / name)
    write_config(home, {"b": TES | {"port": f'"{tmp_path}/device"'}})
    for port, charge in (("to-device", 1), ("to-other", 10), ("unplugged", 100)):
        line = {"type": "stim_attempt", "id": port, "target": "a", "port": str(tmp_path / port)}
        Ledger().write(line | {"charge": charge, "seconds": 1, "rest": 0})
    assert daily_dose(load_target("b")).charge == 101


def test_one_device_takes_one_arm(home, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "device")
    write_config(home, {name: TES | {"port": f'"{tmp_path / name}"'} for name in ("device", "link")})
    gate = Gate(lambda: 0.0, lambda _: Backend())
    gate.arm(load_target("device"), LIVE, 300, {}, False)
    with pytest.raises(NeuroError, match="armed as device"):
        gate.arm(load_target("link"), LIVE, 300, {}, False)


STRICTER = {
    "max_intensity": 1,
    "max_daily_charge": 3,
    "max_pulses": 5,
    "max_rate": 1,
    "max_current": 1,
    "max_age": 1,
    "min_quality": 0.9,
    "channels": ["O1"],
    "check_signal": "true",
    "unattended": "false",
    "blanking": 0.2,
    "params": "{ intensity = 1, duration_ms = 1000 }",
    "templates": r'{ fire = "LOW {intensity} {duration_ms}\n", stop = "S\n" }',
    "port": '"/elsewhere"',
    "max_intensty": 1,
}
LOOSER = {"max_intensity": 3, "max_daily_charge": 9, "min_quality": 0.5, "blanking": 0.01}


@given(st.sampled_from([None, *STRICTER]), st.sets(st.sampled_from(list(LOOSER))))
def test_any_stricter_setting_disarms_and_no_looser_one_counts(tmp_path_factory, stricter, looser):
    home, armed = tmp_path_factory.mktemp("home"), TES | {"port": '"/nowhere"'}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NEURO_HOME", str(home))
        patch.setattr(Ledger, "write", lambda *_: None)
        write_config(home, {"a": armed})
        gate = Gate(lambda: 0.0, lambda _: Backend())
        arm = gate.arm(load_target("a"), LIVE, 300, {}, False)
        edits = {key: LOOSER[key] for key in looser} | ({stricter: STRICTER[stricter]} if stricter else {})
        write_config(home, {"a": armed | edits})
        gate.admit(attempt := Attempt("a", {}, {}, direct=True), None)
        record = gate.fire(attempt, LIVE)
    assert record["ok"] == ("a" in gate.arms) == (stricter is None)
    assert arm.target.ceilings["intensity"] == 2
    assert stricter in (None, "max_intensty") or f"{stricter} was changed" in record["reason"]


@again_if_stalled
def test_a_lowered_ceiling_stops_the_device_unasked_and_a_waiting_sound(neuro):
    with Rig(neuro) as rig:
        start_crawling()
        rig.arm()
        rig.configure(max_value=5)
        rig.is_stopped_by("max_value was changed in config.toml")
    configure_sound(neuro, max_age=30)
    with pytest.raises(RefusedError, match=r"max_volume|over the ceiling"):
        for _ in stim.train("sound", {}, Train(100, 0.5)):
            configure_sound(neuro, max_age=30, max_volume=0.1)
            lowered_at = time.time()
    assert max(pulse["sent"] or 0 for pulse in pulses("sound")) < lowered_at


def test_a_max_age_of_nothing_is_not_taken_for_the_default(home):
    home.mkdir()
    (home / "config.toml").write_text("[stim]\nmax_age = 0\n")
    with pytest.raises(NeuroError, match="max_age above 0"):
        load_target("sound")


def test_each_sham_run_draws_its_own_seed_and_keeps_it(neuro):
    triggers = [{"type": "trigger", "t": t, "why": "x"} for t in range(40)]
    runs = [neuro("stim", "send", "--sham", 0.5, input=triggers).of("stim") for _ in range(2)]
    orders = [[bool(pulse.get("sham")) for pulse in run] for run in runs]
    assert orders[0] != orders[1] and Train(1, 1).seed != Train(1, 1).seed
    assert [is_sham(p["sham_share"], p["seed"], p["draw"]) for p in pulses()] == orders[0] + orders[1]
    again = neuro("stim", "send", "--sham", 0.5, "--seed", runs[0][0]["seed"], input=triggers).of("stim")
    assert [bool(pulse.get("sham")) for pulse in again] == orders[0]

    write_config(neuro.home, {"log": {"max_age": 30}})
    sessions.start("sim", options={"script": "none"}, speed=4)
    neuro("record", "run.jsonl", "--background")
    wait_for(lambda: sessions.status()["recording"]["duration"])
    sessions.control_player("pause")  # a stall would cancel the train, and a paused session has none
    train = neuro("stim", "train", "--count", 30, "--rate", 50, "--sham", 0.5).of("stim")
    sessions.control_player("resume")
    wait_for(lambda: sessions.status()["t"] > train[-1]["t"] + 1)
    neuro("record", "--stop")
    seed = train[0]["seed"]
    assert [pulse["seed"] for pulse in of_type(files.read(neuro.cwd / "run.jsonl"), "stim")] == [seed] * 30
    neuro("export", "run.jsonl", "run.edf")
    marks = [label["text"] for label in of_type(files.read(neuro.cwd / "run.edf"), "label")]
    assert f"sham:log seed={seed}" in marks
    assert marks.count("sham:log") == sum(is_sham(0.5, seed, index) for index in range(30))
