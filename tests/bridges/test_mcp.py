"""The real command, on stdio."""

import json
import signal
import subprocess
from pathlib import Path

from harness import PATIENCE, wait_for
from mcp_rig import over_stdio
from stim_rig import STOP, Rig, make_log_patient, start_crawling

import neurocli
from neurocli.api import evidence, stim
from neurocli.bridges.mcp.wire import MOST_MESSAGE_BYTES
from neurocli.stim.ledger import read_log

HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


def test_the_official_client_goes_from_start_to_report_and_cannot_arm(neuro):
    with Rig(neuro) as rig, over_stdio(neuro) as agent:
        tools = {tool.name: tool for tool in agent.tools()}
        assert all(tool.description and tool.output_schema["properties"] for tool in tools.values())
        assert tools["get_psd"].annotations.read_only_hint and tools["send_stim"].annotations.destructive_hint

        sid = agent("start_session", source="sim", options={"script": "0:closed:600"}, speed=4)["sid"]
        assert neurocli.status()["sid"] == sid
        assert agent("get_band_power", seconds=4)["mean"]["alpha"] > 0.3
        agent("set_filters", highpass=20, lowpass=45)
        assert agent("get_band_power")["mean"]["alpha"] < 0.05

        agent("start_recording", path="run.jsonl", pre=4)
        agent("add_label", text="<b>probe</b>")
        assert agent("send_stim", params={"label": "ping"})["ok"]
        saved = agent("stop_recording")
        recorded = list(neurocli.read(saved["path"]))
        assert [(r["text"], r["by"]) for r in recorded if r.get("by") == "agent"] == [
            ("<b>probe</b>", "agent")
        ]
        assert [r["params"] for r in recorded if r["type"] == "stim"] == [{"label": "ping"}]
        page = Path(agent("write_report", stretch="run.jsonl")["path"]).read_text()
        assert "&lt;b&gt;probe" in page and "<b>probe" not in page

        assert "--allow-arm" in agent.fails("not-allowed", "arm_stim", target="box", allow_replay=True)
        assert "not armed" in agent.fails("refused", "send_stim", target="box")
        assert rig.received() == b""

        make_log_patient(neuro.home)
        slow = agent.begin("send_stim_train", count=2, interval=55, session="none")  # so no stall ends it
        wait_for(lambda: any(entry.get("why") == "train" for entry in read_log()))
        wait_for(lambda: "simulated" in agent("get_ambient_line")["line"])
        assert not slow.done()
        slow.cancel()
        wait_for(lambda: any("interrupted" in (entry.get("reason") or "") for entry in read_log()))
        assert [entry["ok"] for entry in read_log() if entry.get("why") == "train"] == [True, False]
    wait_for(lambda: neurocli.status()["state"] == "streaming")


def test_with_the_flag_it_arms_an_unattended_target_and_its_arm_and_run_end_with_it(neuro):
    with Rig(neuro) as rig:
        start_crawling()
        with over_stdio(neuro, "--allow-arm") as agent:
            rig.configure(unattended="false")
            agent.fails("not-unattended", "arm_stim", target="box", allow_replay=True)
            rig.configure()
            agent.fails("not-live", "arm_stim", target="box")
            assert agent("arm_stim", target="box", allow_replay=True)["armed"]
            agent("send_stim", target="box", params={"value": 7})
            agent.fails("refused", "send_stim", target="box", params={"value": 256})
            assert rig.received(b"F 7\n").replace(STOP, b"") == b"F 7\n"
            assert agent("run_protocol", name="box-breathing", notify=False)["running"]
        rig.is_stopped_by("disarmed")
    assert [run["outcome"] for run in evidence.past_runs()] == ["stopped"]


def test_it_goes_on_after_bad_messages_and_its_arm_ends_even_if_it_is_killed(neuro):
    (neuro.home / "plugins").mkdir(parents=True)
    (neuro.home / "plugins" / "noisy.py").write_text("import os\nprint('hello')\nos.write(1, b'hello\\n')\n")
    with Rig(neuro):
        start_crawling()
        server = neuro.spawn("mcp", "--allow-arm", stdin=subprocess.PIPE)

        def reply_to(line):
            server.process.stdin.write(f"{line}\n")
            server.process.stdin.flush()
            return json.loads(server._lines.get(timeout=PATIENCE))

        def request(number, method, **params):
            return reply_to(json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}))

        assert request(1, "initialize", **HELLO)["result"]["serverInfo"]["name"] == "neuro"
        for line in ("not json", '{"id": 2, "method": ', "[]", "7", "[" * 5000, '{"id": 3, "method": 4}'):
            assert reply_to(line)["error"]["code"] in (-32700, -32600)
        oversized = request(
            4, "tools/call", name="add_label", arguments={"text": "x" * 3 * MOST_MESSAGE_BYTES}
        )
        assert oversized["id"] == 4 and "at most" in oversized["error"]["message"]
        stages = request(5, "tools/call", name="list_stages")["result"]["structuredContent"]["items"]
        assert stages[-1]["name"] == "noisy" and stages[-1]["error"]

        request(6, "tools/call", name="arm_stim", arguments={"target": "box", "allow_replay": True})
        assert stim.status()["armed"]
        server.process.send_signal(signal.SIGKILL)
        wait_for(lambda: not stim.status()["armed"], "the arm's end")
