"""Sessions: several at once, transient ones, the player, and what happens when a part dies."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest
from harness import of_type, wait_for

import neurocli
from neurocli.api.sessions import control_player
from neurocli.daemon.reader import QUEUE_SECONDS


def test_sessions_are_separate_and_a_repeated_start_succeeds(neuro, inline, ramp):
    one, two = ramp(600), ramp(601)
    first = neurocli.start(one, "a")
    neurocli.start(two, "b")
    again = inline("start", one, "-s", "a").record
    assert (again["sid"], again["already_running"]) == (first["sid"], True)
    assert "already running" in inline("start", two, "-s", "a", status=1).stderr
    refusal = inline("start", one, "-s", "a", "--subject", "p2", status=1).stderr
    assert f"running {one} with no subject, not for p2" in refusal
    neurocli.label("only in b", "b")
    for name, count in (("a", 0), ("b", 1)):
        records = list(neurocli.subscribe("label", session=name, last=600, duration=0))
        assert {record["session"] for record in records} == {name}
        assert sum(record.get("by") == "user" for record in records) == count
    assert [status["source"] for status in inline("status", "--all").records] == [one, two]
    reader = neuro.spawn("stream", "-s", "a")
    reader.next("aux")
    neuro("stop", "-s", "a")
    result = reader.finish()
    assert (result.status, result.records[-1]["state"]) == (0, "stopped")
    assert (neurocli.status("a")["state"], neurocli.status("b")["state"]) == ("none", "streaming")
    assert neurocli.start(one, "a")["sid"] != first["sid"]


def test_a_session_begun_by_a_reader_ends_after_it_unless_started(neuro, ramp, status_when):
    source = ramp(600)
    chunks = neuro("stream", "--for", "500ms", env={"NEURO_SOURCE": source}).of("aux")
    assert [value for chunk in chunks for value in chunk["data"][0]] == list(range(50))
    adopted = neurocli.subscribe(session="kept", source=source)
    sid = next(adopted)["sid"]
    assert neurocli.start(source, "kept")["sid"] == sid
    adopted.close()
    assert list(neurocli.subscribe(session="brief", source=source, duration=0.1))
    status_when(lambda status: status["state"] == "none", "brief")
    assert neurocli.status()["state"] == "none"
    assert status_when(lambda status: status["state"] == "streaming", "kept")["sid"] == sid


def test_a_stall_and_the_deaths_of_the_pipeline_and_the_driver(neuro, status_when):
    neurocli.start("sim", speed=4)
    healthy = status_when(lambda status: status["metrics"] and status["throughput_ratio"])
    reader = neuro.spawn("stream", "state", "metrics")
    reader.next("metrics")
    control_player("speed", value=0.1)
    recording = neuro.spawn("record", "cut.jsonl", "--pre", "1s", "--for", "5s")
    status_when(lambda status: status["recording"])

    os.kill(healthy["driver_pid"], signal.SIGSTOP)
    reader.next("state", lambda record: record["state"] == "stalled")
    stalled = neurocli.status()
    assert (stalled["state"], stalled["metrics"], stalled["throughput_ratio"]) == ("stalled", None, 0)
    cut = neuro("stream", "--for", "200ms", status=3)  # it does not wait for ever
    assert not cut.of("eeg") and cut.records[-1]["code"] == "no-signal"
    assert recording.finish().status == 3 and "stopped before" in recording.stderr
    assert of_type(neurocli.read(neuro.cwd / "cut.jsonl"), "eeg")
    os.kill(healthy["driver_pid"], signal.SIGCONT)
    reader.next("state", lambda record: record["state"] == "streaming")
    control_player("speed", value=4)

    os.kill(healthy["processors"][0]["pid"], signal.SIGSTOP)
    asked = neurocli.status()["t"]
    timed = neurocli.subscribe("metrics", duration=2)
    next(timed)
    status_when(lambda status: status["t"] > asked + 9)  # at this speed, over 1.5 s past its end
    os.kill(healthy["processors"][0]["pid"], signal.SIGCONT)
    assert of_type(timed, "metrics")[-1]["t"] > asked

    os.kill(healthy["processors"][0]["pid"], signal.SIGKILL)
    status_when(lambda status: status["last_error"] == "the standard pipeline was killed by signal 9")
    revived = status_when(lambda status: status["metrics"])
    assert revived["processors"][0]["failures"] == 1

    os.kill(status_when(lambda status: status["driver_pid"])["driver_pid"], signal.SIGKILL)
    result = reader.finish()
    assert (result.status, result.records[-1]["code"]) == (3, "driver-died")
    dead = neurocli.status()
    assert dead["state"] == "stopped"
    assert "killed by signal 9" in dead["last_error"]
    assert neurocli.start("sim")["state"] == "streaming"


def test_a_timed_read_and_a_pause_wait_out_a_short_stall(neuro, ramp, status_when):
    driver = neurocli.start(ramp(600), paused=True)["driver_pid"]
    timed = neurocli.subscribe(duration=1)
    next(timed)
    control_player("resume")
    os.kill(driver, signal.SIGSTOP)
    with ThreadPoolExecutor() as pool:
        paused = pool.submit(control_player, "pause")
        status_when(lambda status: status["state"] == "stalled")
        time.sleep(0.5)  # both have now had their time
        os.kill(driver, signal.SIGCONT)
        assert paused.result()["state"] == "paused"
    control_player("resume")
    assert [value for chunk in of_type(timed, "aux") for value in chunk["data"][0]] == list(range(100))


def test_a_file_that_ends_before_the_standard_pipeline_is_up_is_measured_whole(neuro):
    neuro.sh("neuro replay sim --for 30s > a.jsonl")
    standard = neurocli.start(str(neuro.cwd / "a.jsonl"), speed=100, paused=True)["processors"][0]["pid"]
    os.kill(standard, signal.SIGSTOP)
    measured = neurocli.subscribe("metrics")
    next(measured)
    control_player("resume")
    time.sleep(QUEUE_SECONDS + 1)  # by when any other pipeline is given up on
    os.kill(standard, signal.SIGCONT)
    ends = [record["t"] for record in of_type(measured, "metrics")]
    assert ends == pytest.approx([2 + hop / 2 for hop in range(57)], abs=0.01)


def test_player_controls_keep_t_and_n_rising(neuro, inline, ramp):
    assert inline("start", ramp(600), "--paused").record["state"] == "paused"
    reader = neuro.spawn("stream")
    reader.next("state")
    inline("player", "resume")
    assert reader.next("aux")["data"][0][0] == 0
    neuro("player", "seek", "5m")
    reader.next("gap")
    assert reader.next("aux")["data"][0][0] == 30_000
    held = inline("player", "pause").record
    assert held["state"] == "paused"
    back = inline("player", "seek", "-100s").record["player"]["position"]
    assert back == pytest.approx(held["player"]["position"] - 100)
    assert inline("player", "speed", "max").record["player"]["speed"] is None
    control_player("resume")
    result = reader.finish()
    assert (result.status, result.records[-1]["state"]) == (0, "stopped")
    chunks = result.of("aux")
    assert chunks[-1]["data"][0][-1] == 59_999
    for before, after in pairwise(chunks):
        count = len(before["data"][0])
        assert after["n"] >= before["n"] + count
        assert after["t"] >= before["t"] + count / 100 - 1e-6
    assert [gap["reason"] for gap in result.of("gap")] == ["seek", "seek"]

    control_player("seek", value=599)  # an ended file can be played again
    wait_for(lambda: neurocli.status()["t"] > chunks[-1]["t"] + 1.5, "the last second to play again")


def test_a_real_driver_gets_an_even_clock(neuro):
    neurocli.start("synthetic")
    records = list(neurocli.subscribe("eeg", duration=1))
    rate = records[0]["streams"]["eeg"]["rate"]
    chunks = of_type(records, "eeg")
    assert chunks
    for before, after in pairwise(chunks):
        count = len(before["data"][0])
        assert after["t"] > before["t"] + (count - 1) / rate
        assert after["n"] == before["n"] + count or of_type(records, "gap")
    with pytest.raises(neurocli.NeuroError, match="not being played"):
        control_player("pause")
