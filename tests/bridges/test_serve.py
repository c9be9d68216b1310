"""`neuro serve` as a process, with the unchanged neuroskill-dev client and with plain HTTP and WebSocket."""

import json
import re
import select
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest
from desktops import stand_in
from harness import BIN, PATIENCE, Neuro, skip_or_fail, strict_json, wait_for
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.frames import Frame, Opcode
from websockets.sync.client import connect


class Served:
    def __init__(self, neuro, **env):
        self.neuro = neuro
        self.running = neuro.spawn("serve", "--port", 0, env={"HF_HUB_CACHE": str(neuro.cwd), **env})
        self.port = self.running.next("serving")["port"]
        self.http = httpx.Client(base_url=f"http://127.0.0.1:{self.port}", trust_env=False, timeout=PATIENCE)

    def ask(self, command, **fields):
        reply = strict_json(self.http.post("/", json={"command": command, **fields}).text)
        assert reply["command"] == command
        return reply

    def socket(self, **options):
        address = f"ws://127.0.0.1:{self.port}"
        return connect(address, proxy=None, open_timeout=PATIENCE, ping_interval=None, **options)

    def client(self, *arguments):
        """Always with --port, without which it would search the network and the process list."""
        if not (BIN / "neuroskill").exists():
            skip_or_fail("neuroskill-dev is not installed")
        command = [BIN / "neuroskill", "--port", str(self.port), *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=150, env={"no_proxy": "*"})
        assert done.returncode == 0, done.stderr
        return " ".join(done.stdout.split())


def next_message(client, **wanted):
    def is_wanted():
        message = strict_json(client.recv(PATIENCE))
        while not all(key in message and value in (..., message[key]) for key, value in wanted.items()):
            message = strict_json(client.recv(PATIENCE))
        return message

    return wait_for(is_wanted)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """Its home has two imported recordings that begin at the same moment and last as long."""
    folder = tmp_path_factory.mktemp("serve")
    neuro = Neuro(folder / "home", folder)
    neuro.env |= {"DBUS_SESSION_BUS_ADDRESS": f"unix:path={folder}/no-bus"}
    try:
        for name, script in (("open", "1:blink"), ("closed", "0:eyes closed:64")):
            played = neuro(
                "replay", "sim", "--speed", "max", "--for", 64, "-o", f"script={script}", "-o", "seed=1"
            )
            header, *records = played.records
            header = {"type": "header", "streams": {"eeg": header["streams"]["eeg"]}}
            began = min(record["t"] for record in records)
            kept = [{"type": "eeg", "t": r["t"] - began + 1.7e9, "data": r["data"]} for r in played.of("eeg")]
            kept.insert(0, {"type": "label", "t": 1.7e9, "text": f"rest {name}", "duration": 10})
            (folder / f"{name}.jsonl").write_text("".join(json.dumps(r) + "\n" for r in (header, *kept)))
        neuro("import", "open.jsonl", "closed.jsonl")
        path = stand_in(folder, "espeak-ng", f"cat >> {folder}/spoken")
        yield Served(neuro, PATH=path, NUMBA_DISABLE_JIT="1", NEURO_SOURCE="sim")
    finally:
        neuro.close()


def ranges(served):
    found = {own["name"].partition(".")[0]: own for own in served.ask("sessions")["sessions"]}
    sides = {"a": found["open"], "b": found["closed"]}
    return {f"{side}_{end}_utc": own[f"{end}_utc"] for side, own in sides.items() for end in ("start", "end")}


@pytest.fixture
def streaming(served):
    if served.ask("status")["device"]["state"] == "disconnected":
        served.neuro("start", "sim", "-o", "seed=2")
    wait_for(lambda: served.ask("status")["signal_quality"])
    return served


def test_it_answers_with_no_session_and_follows_sessions_that_come_and_go(served):
    served.neuro("stop", status=None)
    with served.socket(max_queue=None) as client:
        shown = served.client("status")
        assert "state: disconnected" in shown and "Scores" not in shown and "Signal Quality" not in shown
        assert served.ask("label", text="lost")["code"] == "no-session"
        assert served.ask("run_calibration")["code"] == "no-session"
        assert served.ask("status")["device"]["state"] == "disconnected"  # though a default source is set
        for text in ("first <b>", "second"):
            served.neuro("stop", status=None)
            started = served.neuro("start", "sim", "-o", "script=none").record
            began = served.ask("status")["session"]["start_utc"]
            while next_message(client, event="eeg", electrode=3, name="TP10")["timestamp"] < began + 1:
                pass
            label_id = served.ask("label", text=text, label_start_utc=began)["label_id"]
            made = next_message(client, event="label_created", text=text)
            assert made["label_id"] == label_id > 0
            assert -0.01 < started["t"] - started["n"] / 256 - made["created_at"] < 1.01  # the first sample
        assert next_message(client, event="imu")["az"] == pytest.approx(1, abs=0.2)
        assert next_message(client, event="ppg", channel=1)["samples"]
        assert "rel_alpha" in next_message(client, event="scores")


@pytest.mark.parametrize("transport", ["--ws", "--http"])
def test_the_unchanged_client_completes_its_commands(streaming, transport):
    both = ranges(streaming)
    pair = [word for key, value in both.items() for word in (f"--{key[:-4].replace('_', '-')}", value)]
    closed = ["--start", both["b_start_utc"], "--end", both["b_end_utc"]]
    oldest = len(streaming.ask("sessions")["sessions"]) - 1
    expected = {
        ("sessions", "--trends"): "bands: δ",
        ("session", oldest): "Core Scores focus 0.",
        ("label", f"walk{transport}", "--context", "outside"): "label",
        ("search-labels", "rest closed"): '"rest closed" similarity: 100%',
        ("interactive", "rest"): "EEG Moments",
        ("interactive", "rest", "--dot"): "digraph search {",
        ("search", "--start", both["a_start_utc"], "--end", both["a_start_utc"] + 10): "Top Matches",
        ("compare", *pair): "improved: relaxation",
        ("sleep", *closed): "total: 2 epochs (1 min)",
        ("calibrations",): "1 Eyes open and closed 2 1",
        ("calibrations", "get", 2): "1. Eyes open 2. Eyes closed",
        ("timer",): "timer",
        ("notify", "Title", f"body{transport}"): "notify",
        ("raw", '{"command": "umap_poll", "job_id": 999}', "--json"): '"status": "not_found"',
    }
    wait_for(lambda: "state: connected name: sim (simulated)" in streaming.client(transport, "status"))
    with ThreadPoolExecutor(2) as pool:
        shown = pool.map(lambda arguments: streaming.client(transport, *arguments), expected)
        for words, output in zip(expected.values(), shown, strict=True):
            assert words in output
    streaming.client(transport, "say", f"hello{transport}", "--voice", "Jasper")
    spoken = streaming.neuro.cwd / "spoken"
    wait_for(lambda: spoken.exists() and f"hello{transport}" in spoken.read_text())
    wait_for(lambda: f"Title: body{transport}" in streaming.running.stderr)
    found = streaming.ask("search_labels", query="outside", mode="context")["results"]
    assert f"walk{transport}" in [hit["text"] for hit in found]
    assert streaming.ask("timer")["already_running"]


def test_the_client_listens(streaming):
    wait_for(lambda: "eeg ×" in streaming.client("--ws", "listen", "--seconds", 1))


def test_a_map_is_made_in_the_background_and_their_number_is_bounded(served, tmp_path):
    both = ranges(served)
    pair = [word for key, value in both.items() for word in (f"--{key[:-4].replace('_', '-')}", value)]
    assert "separation score: 1.00" in served.client("umap", *pair)
    (endless := tmp_path / "umap.py").write_text("import time\ntime.sleep(3600)\n")
    other = Served(served.neuro, PYTHONPATH=str(endless.parent))
    replies = [other.ask("umap", **both) for _ in range(4)]
    assert [reply.get("code") for reply in replies] == [None, None, None, "busy"]
    assert [reply["estimated_secs"] for reply in replies[:3]] == [30, 60, 90]
    assert other.ask("umap_poll", job_id=replies[2]["job_id"])["status"] == "pending"
    (mapping,) = wait_for(psutil.Process(other.running.process.pid).children)
    other.running.process.terminate()
    assert other.running.finish().status == 143
    assert not mapping.is_running()


def test_the_client_calibrates(served):
    served.neuro("stop", status=None)
    served.neuro("start", "sim", "--speed", 20)

    def calibrates():
        """Again if the machine held the simulator up, at which a calibration rightly breaks off."""
        wait_for(lambda: served.ask("status")["device"]["state"] == "connected")
        before = len(served.running.stderr)
        assert "profile: Quick" in served.client("calibrate", "--profile", "quick")
        end = wait_for(lambda: re.search("Calibration (done|failed).*", served.running.stderr[before:]))
        assert end[1] == "done" or "has stalled" in end[0], end[0]
        return end[1] == "done"

    wait_for(calibrates)
    assert served.ask("status")["calibration"]["last_calibration_utc"] > 1.7e9
    served.neuro("stop")


def test_bad_messages_get_an_error_and_it_goes_on(served):
    bad = {
        b"{": "bad-json",
        b"\xff": "bad-json",
        b"[1]": "bad-request",
        b'{"command": 5}': "bad-request",
        b'{"command": "stim"}': "unknown-command",
        b'{"command": "sleep", "start_utc": "x"}': "bad-request",
        b'{"command": "say", "text": "a", "voice": "--help"}': "bad-request",
        b" " * 300_000: "too-large",
    }
    with served.socket(max_queue=None) as client:
        for message, code in bad.items():
            client.send(message)
            assert next_message(client, ok=False)["code"] == code
            assert served.http.post("/", content=message).json()["code"] == code
        with pytest.raises(ConnectionClosed):
            client.send(b" " * 5_000_000)
            next_message(client, ok=...)
    assert served.http.get("/status").status_code == 404
    assert served.ask("status")["ok"] and "Traceback" not in served.running.stderr


def test_pages_of_other_origins_are_refused(served):
    own = f"127.0.0.1:{served.port}"
    for origin in ("https://example.org", "null", "http://127.0.0.1:1", f"http://{own}.example.org"):
        reply = served.http.post("/", json={"command": "status"}, headers={"Origin": origin})
        assert reply.status_code == 403 and "device" not in reply.text
        assert not [name for name in reply.headers if name.startswith("access-control")]
        with pytest.raises(InvalidStatus, match="403"):
            served.socket(origin=origin)
    for headers, status in (
        ({"Host": f"example.org:{served.port}"}, 403),
        ({"Origin": f"http://{own}"}, 200),
    ):
        assert served.http.post("/", json={"command": "status"}, headers=headers).status_code == status


def test_a_stuck_client_delays_nobody(streaming):
    with streaming.socket(max_queue=1, close_timeout=0) as stuck, streaming.socket(max_queue=None) as other:
        # Each reply repeats the name, so these fill every buffer on the way back. Then it stops reading.
        flood = 60 * Frame(Opcode.TEXT, json.dumps({"command": "x" * 100_000}).encode()).serialize(mask=True)
        while flood and select.select([], [stuck.socket], [], 1)[1]:
            flood = flood[stuck.socket.send(flood, socket.MSG_DONTWAIT) :]
        with socket.create_connection(("127.0.0.1", streaming.port)) as half:
            half.sendall(b"POST / HTTP/1.1\r\n")
            other.send('{"command": "status"}')
            assert next_message(other, command="status")["ok"]
            assert next_message(other, event="eeg")["samples"]
        stuck.socket.shutdown(socket.SHUT_RDWR)  # there may be no room for a goodbye


def test_a_port_in_use_is_named(served):
    assert f"port {served.port} is in use" in served.neuro("serve", "--port", served.port, status=1).stderr
