import sys
import time
from pathlib import Path

import numpy as np
import pytest
from harness import of_type, wait_for
from lsl_confinement import confine_lsl
from mcp_rig import in_process

from neurocli.api import events
from neurocli.bridges.lsl import Timeline, _marker_text


def test_a_session_makes_the_round_trip_and_is_still_known_for_simulated(neuro, monkeypatch):
    confine_lsl(neuro)
    monkeypatch.setenv("LSLAPICFG", neuro.env["LSLAPICFG"])  # for the pipeline that this process attaches
    first = neuro("start", "sim").record
    original = neuro.spawn("stream", "eeg")
    original.next("eeg")
    neuro.spawn("bridge", "lsl", "--name", "desk")
    receiver = neuro.spawn_sh(f"exec {sys.executable} {Path(__file__).with_name('lsl_receiver.py')}")
    second = neuro("start", "lsl", "-s", "back", "--wait", "1m").record
    assert (second["live"], second["simulated"]) == (False, True)
    for kind, info in first["streams"].items():
        for field in ("rate", "channels", "range"):
            assert second["streams"][kind][field] == info[field]

    listed = {stream["name"]: stream for stream in receiver.next("ready")["streams"]}
    assert [listed["desk-eeg"][field] for field in ("type", "rate", "channels")] == ["EEG", 256, 4]
    label = neuro("label", "go", "--ago", "0.5").record
    assert 0 < receiver.next("metrics")["values"]["quality"] <= 1
    marker = receiver.next("markers", lambda marker: marker["values"] == {"marker": "go"})

    returned = neuro("stream", "eeg", "-s", "back", "--for", "0.2").of("eeg")[-1]
    now = time.time()
    original.next("eeg", lambda chunk: chunk["t"] > now + 0.5)
    chunks = of_type(original.records, "eeg")
    sent = np.hstack([chunk["data"] for chunk in chunks]).astype(np.float32)
    at = sent.T.tolist().index([row[0] for row in returned["data"]])
    assert sent[:, at : at + len(returned["data"][0])].tolist() == returned["data"]
    if max(chunk["rx"] - chunk["t"] for chunk in chunks) < 1:  # a simulator that is held up is dated anew
        assert marker["t"] == pytest.approx(label["t"], abs=0.002)
        assert round((returned["t"] - chunks[0]["t"]) * 256) == at

    with in_process() as agent:
        markers = {"stream": "desk-markers", "session": "back"}
        assert agent("attach_markers", **markers)["name"] == "markers-desk-markers"

        def is_relayed():
            events.label("again")  # those before the stream has been joined are lost
            output = agent("get_processor_output", name="markers-desk-markers", session="back")
            return of_type(output["items"], "label")

        assert wait_for(is_relayed)[0]["context"] == {"lsl": "desk-markers"}
        assert agent("detach_markers", **markers)["state"] == "detached"
        agent.fails("not-attached", "detach_markers", **markers)


def test_a_saved_stream_is_stamped_as_it_is_played_and_is_not_live():
    timeline, now = Timeline({"live": True}), time.time()
    timeline.follow(100.0, now, True)
    assert not timeline.is_live
    assert timeline.unix_time(100.5) == pytest.approx(now + 0.5, abs=1e-3)
    timeline.follow(100.1, now + 5, True)  # after a pause
    assert timeline.unix_time(100.1) == pytest.approx(now + 5, abs=1e-3)
    timeline.jump()
    timeline.follow(900.0, now + 6, True)
    assert timeline.unix_time(900.0) == pytest.approx(now + 6, abs=1e-3)


def test_a_gesture_read_back_from_a_recording_is_no_marker():
    nod = {"type": "gesture", "gesture": "nod"}
    assert [_marker_text(nod), _marker_text({**nod, "replayed": True})] == ["gesture:nod", ""]
