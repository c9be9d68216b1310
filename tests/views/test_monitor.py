"""The monitor's server, and what it makes of the signal."""

import asyncio
import base64
import contextlib
import http.client
import json
import os
import queue
import signal
import socket
import threading
from itertools import pairwise
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
from harness import PATIENCE, wait_for
from hypothesis import given, settings
from hypothesis import strategies as st
from stim_rig import Rig, start_crawling
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from neurocli.api import sessions, stim
from neurocli.bridges import monitor
from neurocli.bridges.monitor import Settings, feed, server
from neurocli.bridges.monitor.feed import Feed, positions
from neurocli.bridges.monitor.server import Pages
from neurocli.errors import NeuroError
from neurocli.records.types import make_header, make_label, make_stream


def socket_of(running, **options):
    address = running["url"].replace("http", "ws", 1).replace("/?", "/ws?")
    return connect(address, proxy=None, open_timeout=PATIENCE, ping_interval=None, **options)


def next_of(ws, *kinds, where=lambda message: True):
    while not ((message := json.loads(ws.recv(PATIENCE)))["type"] in kinds and where(message)):
        pass
    return message


def answer(ws, request):
    ws.send(request if isinstance(request, str | bytes) else json.dumps(request))
    return next_of(ws, "done", "error")


def get(running, path, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", running["port"])
    connection.request("GET", path, headers=headers)
    with connection.getresponse() as response:
        return response


def test_only_its_own_page_with_its_token_gets_in(neuro, home, tmp_path):
    browser = tmp_path / "browser"
    browser.write_text(f'#!/bin/sh\necho "$@" > {tmp_path}/new && mv {tmp_path}/new {tmp_path}/opened\n')
    browser.chmod(0o755)
    command = neuro.spawn("monitor", env={"DISPLAY": ":none", "BROWSER": str(browser)})
    running = command.next("monitor")
    token, port = urlsplit(running["url"]).query.removeprefix("token="), running["port"]

    page = get(running, f"/?token={token}")
    assert page.status == 200
    assert "default-src 'none'" in page.getheader("Content-Security-Policy")
    for path in ("/", "/?token=", f"/?token={token[:-1]}", "/?token=%ff", "/ws"):
        assert get(running, path).status == 403
    assert get(running, "/../monitors.py").status == 404
    assert get(running, f"/?token={token}", Host=f"other.test:{port}").status == 403
    for origin in ("http://other.test", "null", f"http://127.0.0.1:{port + 1}", f"http://localhost:{port}"):
        with pytest.raises(InvalidStatus, match="403"), socket_of(running, origin=origin):
            pass
    with pytest.raises(InvalidStatus, match="403"), socket_of({"url": running["url"] + "x"}):
        pass
    with socket_of(running, origin=f"http://127.0.0.1:{port}") as ws:
        assert next_of(ws, "status")["ambient"] == "[brain: no session]"

    process = psutil.Process(running["pid"])
    assert [c.laddr.ip for c in process.net_connections() if c.status == "LISTEN"] == ["127.0.0.1"]
    assert process.nice() >= min(os.nice(0) + 10, 19)
    wait_for((tmp_path / "opened").exists, "the browser")
    assert token not in (tmp_path / "opened").read_text()
    holders = [path for path in home.rglob("*") if path.is_file() and token in path.read_text()]
    assert {(path.suffix, path.stat().st_mode & 0o777) for path in holders} == {
        (".json", 0o600),
        (".html", 0o600),
    }

    assert neuro("monitor", "list").record == running
    assert neuro("monitor", "stop").record["running"] is False
    ended = command.finish()
    assert (ended.status, ended.stderr) == (0, "")
    assert list((home / "monitors").iterdir()) == []


def test_bad_messages_a_stuck_page_and_no_model(neuro):
    sessions.start("sim:64x1000", speed=4)
    running = monitor.start()
    narrow = socket.socket()
    narrow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
    narrow.connect(("127.0.0.1", running["port"]))
    with socket_of(running, sock=narrow, max_queue=1, close_timeout=0), socket_of(running) as ws:
        for request, code in [
            ("{", "bad-message"),
            (b"\xff\x00", "bad-message"),
            ("[" * 5000, "bad-message"),
            ({"type": 3}, "bad-message"),
            ({"type": "arm"}, "bad-message"),
            ({"type": "skip", "seconds": "10"}, "bad-message"),
            ({"type": "speed", "factor": 0}, "bad-message"),
            ({"type": "mark", "text": ["a"]}, "bad-message"),
            ({"type": "mark", "text": "a" * 10_001}, "bad-label"),
            ({"type": "mark", "text": "a" * 70_000}, "too-large"),
        ]:
            assert answer(ws, request)["code"] == code, request
        with socket_of(running, max_queue=None) as greedy, pytest.raises(ConnectionClosed, match="1009"):
            answer(greedy, "a" * (2**20 + 1))

        first = next_of(ws, "traces")["t"]
        next_of(ws, "traces", where=lambda frame: frame["t"] > first + 8)  # well past its buffers
        assert answer(ws, {"type": "mark", "text": "still here"})["type"] == "done"
        ws.send(json.dumps({"type": "chat", "text": "hello"}))
        chat = next_of(ws, "chat", where=lambda chat: chat["turns"] and not chat["busy"])
        assert chat["turns"][0]["error"]["code"] == "no-model"
    wait_for(lambda: sessions.status()["readers"] == 0, "the monitor to let go of the session")


def test_another_sessions_arm_is_shown_and_a_silent_daemon_leaves_it_unknown(neuro, monkeypatch):
    def first_status():
        messages = queue.Queue()
        with contextlib.closing(Feed(Settings("elsewhere"), messages.put)):
            return messages.get(timeout=PATIENCE)

    def silent(*_, **__):
        raise NeuroError("timeout", "the daemon did not answer")

    monkeypatch.setattr("neurocli.bridges.monitor.feed._SILENT_SECONDS", PATIENCE)
    with Rig(neuro):
        start_crawling()
        stim.arm("box", allow_replay=True)
        status = first_status()
        assert status["state"] == "none" and [arm["target"] for arm in status["stim"]["arms"]] == ["box"]
    monkeypatch.setattr(sessions, "ask", silent)
    status = first_status()
    assert (status["state"], status["stim"]) == ("stalled", None)


def test_a_silent_daemon_leaves_a_session_its_own_name(neuro, monkeypatch):
    def next_status(state):
        while (message := messages.get(timeout=PATIENCE))["type"] != "status" or message["state"] != state:
            pass
        return message

    def silent():
        raise NeuroError("timeout", "the daemon did not answer")

    messages = queue.Queue()
    sessions.start("sim", subject="p02")
    with contextlib.closing(Feed(Settings("default", subject="p01"), messages.put)):
        next_status("streaming")
        monkeypatch.setattr(stim, "status", silent)
        assert next_status("stalled")["subject"] == "p02"


def test_a_disarm_does_not_wait_for_a_stop_that_is_still_saving(monkeypatch):
    saved, answered = threading.Event(), []
    monkeypatch.setattr(sessions, "stop", lambda _: {"saved": saved.wait(PATIENCE)})
    monkeypatch.setattr("neurocli.api.stim.disarm", dict)

    class Page:
        async def send_frame(self, line, kind):
            answered.append(json.loads(line)["control"])
            saved.set()

    async def press():
        pages = Pages(Settings("default"))
        for control in ("stop", "disarm"):
            await pages._take(Page(), json.dumps({"type": control}))
        await asyncio.gather(*pages._slow.values())

    asyncio.run(press())
    assert answered == ["disarm", "stop"]


def test_read_only_a_port_in_use_and_a_killed_monitor(neuro, home):
    running = monitor.start(read_only=True)
    assert monitor.start(read_only=True) == running | {"already_running": True}
    with socket_of(running) as ws:
        for control in (
            "play",
            "pause",
            "restart",
            "skip",
            "speed",
            "stop",
            "mark",
            "report",
            "disarm",
            "chat",
        ):
            assert (
                answer(ws, {"type": control, "text": "a", "seconds": 1, "factor": 2})["code"] == "read-only"
            )

    taken = neuro("monitor", "--background", "--port", running["port"], status=1)
    assert f"port {running['port']} is in use" in taken.stderr
    os.kill(running["pid"], signal.SIGKILL)
    wait_for(lambda: not monitor.list_monitors())
    assert list((home / "monitors").iterdir()) == []
    with pytest.raises(NeuroError, match="no monitor is running on port"):
        monitor.stop(running["port"])


def test_a_page_that_does_not_read_keeps_only_the_newest():
    async def scene():
        fan = server.Hub()
        stuck, reading, read = fan.join(), fan.join(), []
        await reading.take()
        for n in range(1000):
            fan.publish({"type": "traces", "n": n})
            fan.publish({"type": "status", "n": n})
            read += await reading.take()
        return read, [json.loads(line)["n"] for line in await stuck.take()]

    read, kept = asyncio.run(scene())
    assert len(read) == 2000
    assert kept == [*range(1000 - server.KEPT["traces"], 1000), 999]


def header(channels=2, rate=1000):
    return make_header("x", "x", {"eeg": make_stream(rate, [f"ch{n}" for n in range(channels)])})


def columns(frame, channels=2):
    return np.frombuffer(base64.b64decode(frame["data"]), "<i2").reshape(-1, channels, 2)


def reduced(samples, cuts=()):
    reducer, frames = feed.Reducer(header()), []
    edges = [0, *sorted(cuts), samples.shape[1]]
    for first, stop in pairwise(edges):
        reducer.add({"type": "eeg", "t": first / 1000, "data": samples[:, first:stop]})
        frames += filter(None, [reducer.frame()])
    return reducer, frames


def test_the_scope_keeps_a_rhythm_and_loses_offset_and_mains():
    t = np.arange(4000) / 1000
    samples = np.tile(800 + 20 * np.sin(2 * np.pi * 10 * t) + 100 * np.sin(2 * np.pi * 50 * t), (2, 1))
    samples[1, 3000:] = np.nan
    reducer, (frame,) = reduced(samples)
    last_second = columns(frame)[-125:]
    assert (frame["t"], frame["dt"]) == (0, 0.008)
    extremes = np.array([last_second[:, 0, 0].min(), last_second[:, 0, 1].max()]) * feed.STEP_UV
    assert extremes == pytest.approx([-20, 20], abs=1)
    assert (last_second[:, 1] == feed.MISSING).all()

    spectrum = reducer.spectrum()
    assert spectrum["channels"] == 1
    # A sine of 20 µV has 200 µV², and a Hann window of 1 s is 1.5 Hz wide.
    assert spectrum["median"][spectrum["hz"].index(10)] == pytest.approx(10 * np.log10(200 / 1.5), abs=0.1)


@settings(max_examples=15)
@given(st.sets(st.integers(1, 499), max_size=8))
def test_columns_do_not_depend_on_chunking(cuts):
    samples = np.random.default_rng(0).normal(0, 30, (2, 500))
    samples[0, 100:130] = np.nan
    whole, pieces = (np.concatenate([columns(f) for f in reduced(samples, c)[1]]) for c in ((), cuts))
    assert (whole == pieces).all()


def test_what_is_sent_is_bounded(monkeypatch):
    reducer = feed.Reducer(header(300))
    reducer.add({"type": "eeg", "t": 0, "data": np.ones((300, 2000))})
    frame = reducer.frame()
    sent = columns(frame, feed.MAX_CHANNELS)
    assert sent.nbytes <= feed.MAX_FRAME_BYTES
    assert frame["t"] + len(sent) * frame["dt"] == pytest.approx(2)

    messages = []
    monkeypatch.setattr(feed, "time", SimpleNamespace(monotonic=lambda: 1000.0))
    feed.Relay(messages.append, []).take([header(), *[make_label(0, "a" * 9000, "user")] * 1000])
    assert len(messages) - 1 == feed.EVENTS_PER_SECOND
    assert len(messages[-1]["text"]) < 600

    messages.clear()
    flood = [make_label(0, "agent:reply", "agent"), *[make_label(0, "1", "file")] * 1000]
    feed.Relay(messages.append, []).take([*flood, make_label(0, "mine", "user")])
    assert [message["text"] for message in messages] == ["1"] * feed.EVENTS_PER_SECOND + ["mine"]


def test_electrodes_lie_where_the_10_20_system_puts_them():
    placed = positions(["Cz", "Fpz", "T3", "T7", "C4", "Fp1", "O2", "ch1", "Pz-Oz"])
    assert set(placed) == {"Cz", "Fpz", "T3", "C4", "Fp1", "O2", "Pz-Oz"}
    assert [placed[name] for name in ("Cz", "Fpz", "T3", "C4")] == [(0, 0), (0, 0.8), (-0.8, 0), (0.4, 0)]
    assert np.degrees(np.arctan2(*placed["Fp1"])) == pytest.approx(-18, abs=0.1)
    assert np.degrees(np.arctan2(*placed["O2"])) == pytest.approx(162, abs=0.1)
