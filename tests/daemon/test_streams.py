"""Reading from a session, and putting labels and other records onto it."""

import signal
from datetime import datetime
from itertools import pairwise
from pathlib import Path

import pytest
from harness import of_type, strict_json, to_jsonl, wait_for

import neurocli
from neurocli.api.sessions import control_player
from neurocli.daemon.bus import Bus, Listener, Selection
from neurocli.daemon.reader import QUEUE_SECONDS


def values(records, kind="aux"):
    return [int(value) for chunk in of_type(records, kind) for value in chunk["data"][0]]


def test_last_for_and_pre_give_exactly_that_many_samples(neuro, inline, ramp, status_when):
    neurocli.start(ramp(3000), speed=30)
    status_when(lambda status: status["samples"] > 7000)
    control_player("speed", value=3)
    for arguments, count in (
        (["--last", "1230ms"], 123),
        (["--for", "770ms"], 77),
        (["--last", "2s", "--for", "1s"], 300),
        (["--last", "60s"], 6000),
    ):
        got = values(inline("stream", *arguments).records)
        assert got == list(range(got[0], got[0] + count)), arguments
    for length, count in (("510ms", 251), ("0", 200)):
        saved = inline("record", "pre.jsonl", "--pre", "2s", "--for", length, "--force").record
        got = values(neurocli.read(neuro.cwd / "pre.jsonl"))
        assert got == list(range(got[0], got[0] + count))
        assert saved["duration"] == pytest.approx(count / 100)
    packed = of_type(neurocli.subscribe("aux", last=0.5, duration=0.25, packed=True), "aux")
    assert all(isinstance(chunk["data"], str) for chunk in packed)
    labels = of_type(neurocli.subscribe("label", last=9999, duration=0), "label")
    assert [label["t"] for label in labels] == [1001.5]  # events outlast the ring


def test_pulse_and_motion_begin_with_the_eeg_though_their_chunks_are_longer(neuro):
    neurocli.start("sim", speed=10)
    for _ in range(6):
        header, *records = neurocli.subscribe(duration=2)
        begins = {kind: of_type(records, kind)[0]["t"] for kind in header["streams"]}
        assert len(begins) == 3
        for kind, info in header["streams"].items():
            assert begins[kind] == pytest.approx(begins["eeg"], abs=1 / info["rate"]), kind


@pytest.mark.parametrize(("duration", "expected"), [(None, [4, 5, 6, 7]), (0.5, [4, 5]), (0, [])])
def test_a_reader_gets_the_pulse_that_came_ahead_of_its_first_eeg(duration, expected):
    streams = {kind: {"rate": 4, "channels": ["a"]} for kind in ("eeg", "ppg")}
    bus, lines = Bus({"type": "header", "streams": streams}), []
    bus.post({"type": "ppg", "t": 0, "n": 0, "data": [list(range(8))]}, 0)
    bus.post({"type": "eeg", "t": 0, "n": 0, "data": [list(range(4))]}, 0)
    reader = Listener(Selection(duration=duration))
    reader.write, reader.end = lines.append, lambda error: None
    bus.attach(reader, 0)
    records = [strict_json(line) for line in lines]
    assert (values(records, "ppg"), values(records, "eeg")) == (expected, [])


def test_a_stopped_reader_gets_a_gap_and_delays_nobody(neuro, ramp):
    neurocli.start(ramp(900, channels=8), speed=5, loop=True)
    slow = neuro.spawn("stream")
    slow.next("aux")
    slow.process.send_signal(signal.SIGSTOP)
    label = neurocli.label("while it slept")
    control_player("speed", value=100)  # fills the socket's buffers
    chunks, full_at = [], None
    for record in neurocli.subscribe("aux"):
        assert record.get("reason") != "the reader was too slow"
        if record["type"] == "aux":
            chunks.append(record)
            if full_at is None and record["t"] > chunks[0]["t"] + 150:
                full_at = record["rx"]
            if full_at and record["rx"] > full_at + QUEUE_SECONDS + 0.5:
                break
    assert all(b["n"] == a["n"] + len(a["data"][0]) for a, b in pairwise(chunks))
    slow.process.send_signal(signal.SIGCONT)
    gap = slow.next("gap", lambda gap: gap["reason"] == "the reader was too slow")
    before = of_type(slow.records, "aux")[-1]
    assert gap["t"] == pytest.approx(before["t"] + len(before["data"][0]) / 100)
    assert slow.next("aux")["t"] == pytest.approx(gap["t"] + gap["duration"])
    assert label in slow.records


def test_full_speed_waits_for_a_reader_and_loses_nothing(neuro, ramp, status_when):
    assert neurocli.start(ramp(1000, "eeg", channels=4), speed=None)["state"] == "paused"
    reader = neurocli.subscribe("eeg", "metrics")
    next(reader)
    held = status_when(lambda status: status["metrics"] and status["metrics"]["n"] == status["samples"] - 1)
    assert held["samples"] < 100_000  # the pipeline has caught up, so only this reader holds the file
    records = list(reader)
    assert values(records, "eeg") == list(range(100_000))
    assert not of_type(records, "gap")
    assert of_type(records, "metrics")[-1]["n"] == 99_999


def test_the_forms_of_label(neuro, inline, ramp, status_when):
    neurocli.start(ramp(3000), speed=50)
    status_when(lambda status: status["samples"] > 1000)
    now = control_player("pause")["t"]
    plain = neuro("label", "eyes", "closed; $(x) ☕", "--duration", "5m", "--context", "why").record
    assert (plain["text"], plain["by"], plain["t"]) == ("eyes closed; $(x) ☕", "user", now)
    assert (plain["duration"], plain["context"]) == (300, "why")
    ago = inline("label", "ago", "--ago", "2s").record
    assert (ago["t"], ago["n"]) == (pytest.approx(now - 2), plain["n"] - 200)
    for at in ("1003", "+3s", datetime.fromtimestamp(1003).isoformat()):
        placed = inline("label", "at", "--at", at).record
        assert (placed["t"], placed["n"]) == (1003, 300)
    assert "before the session began" in inline("label", "x", "--ago", "9h", "-s", "default", status=1).stderr
    lines = neuro("label", "-", input=b"\xef\xbb\xbfone\r\n\r\n" + b"x" * 10_001 + b"\ncaf\xe9", status=1)
    assert [label["text"] for label in lines.of("label")] == ["one", "café"]
    assert "line 3" in lines.stderr
    assert "UTF-8" in neuro("label", "-", input="one\r\n".encode("utf-16"), status=1).stderr
    with pytest.raises(neurocli.NeuroError, match="a label must have"):
        neurocli.label(" ")
    assert Path(neurocli.status()["events"]).read_text().count('"by":"user"') == 7


def test_what_is_published_is_seen_by_its_name_and_never_loops(neuro, inline, ramp):
    neurocli.start(ramp(600))
    default, named = neurocli.subscribe(), neurocli.subscribe(via="mine")
    next(default), next(named)
    header = {"type": "header", "streams": {"aux": {"rate": 10, "channels": ["x"]}}}
    mine = [header, {"type": "aux", "t": 1000, "data": [[-1, -2]]}, {"type": "label", "text": "door"}]
    mine += [{"type": "gap", "t": 1000}, {"type": "label", "text": "been round", "seq": 5}]
    counts = neuro("publish", "--via", "mine", input=to_jsonl(mine)).record
    assert (counts["published"], counts["dropped"]) == (2, 3)
    known, unknown = (inline("stream", "--via", name, "--last", "60s") for name in ("mine", "mien"))
    assert (values(known.records), known.stderr) == ([-1, -2], "")
    assert "nothing has been published via 'mien' yet (names so far: mine)" in unknown.stderr
    assert unknown.records[0]["type"] == "header"
    assert neuro.sh("neuro stream --last 1s | neuro publish").record["published"] == 0
    with pytest.raises(neurocli.NeuroError, match="no header described"):
        neurocli.publish([{"type": "eeg", "t": 0, "data": [[1]]}])

    echo = neuro.spawn_sh("neuro stream | neuro publish --via echo")
    wait_for(lambda: neurocli.status()["readers"] == 3)
    wait_for(lambda: not inline("stream", "--via", "echo", "--last", "1s").stderr, "publish to be accepted")
    neurocli.stop()
    assert echo.finish().status == 0
    default, named = list(default), list(named)
    assert values(named) == [-1, -2]
    assert min(values(default)) >= 0
    for records in (default, named):
        assert [label["text"] for label in of_type(records, "label") if "via" in label] == ["door"]


def test_the_live_loop_gives_one_pulse_for_each_trigger(neuro):
    neurocli.start("sim", speed=8)
    watcher = neuro.spawn("stream", "stim")
    watcher.next("header")
    loop = "neuro stream --for 40s | neuro metrics | neuro when 'alpha > 0' --each --cooldown 2s"
    pulses = neuro.sh(f"{loop} | tee triggers.jsonl | neuro stim send").of("stim")
    lines = (neuro.cwd / "triggers.jsonl").read_text().splitlines()
    triggers = of_type(map(strict_json, lines), "trigger")
    assert len(triggers) >= 5
    assert [(pulse["n"], pulse["ok"]) for pulse in pulses] == [(trigger["n"], True) for trigger in triggers]
    neurocli.stop()
    assert watcher.finish().of("stim") == pulses
    assert len(neuro("stim", "log").records) == len(pulses)
