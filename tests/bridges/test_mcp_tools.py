"""The tools, called in this process against the real daemon."""

import contextlib
import json
import re
import shlex
from pathlib import Path

import numpy as np
import psutil
import pytest
from harness import wait_for
from hypothesis import given
from hypothesis import strategies as st
from mcp_rig import in_process
from sleepers import sleeping_eeg, stream
from stim_rig import Rig, make_log_patient, start_crawling

import neurocli
from neurocli.api import labels, stim
from neurocli.api.forgetting import delete_sessions
from neurocli.api.pipeline import parse
from neurocli.bridges.mcp.bounds import MOST_BYTES, bounded
from neurocli.bridges.mcp.tool import TOOLS
from neurocli.bridges.mcp.tools.processors import Stage, step_of
from neurocli.table import COMMANDS

EEG_MCP = """
    list_boards start_stream stop_stream list_sessions stream_status read_window get_channels inspect_recording
    start_replay replay_control list_recording_events set_filters clear_filters get_band_power get_psd
    check_signal_quality log_event get_events get_epoch_around_event clear_events attach_marker_stream
    detach_marker_stream list_processors attach_processor detach_processor processor_status get_processor_output
    run_processor reset_processors get_tokens start_recording stop_recording recording_status list_recordings
    recover_recording list_stim_backends attach_stim_backend detach_stim_backend arm_stim disarm_stim
    send_stim_event send_stim_train stim_status start_monitor stop_monitor list_monitors plot_stream
    plot_spectrum export_report
"""


@pytest.fixture
def agent(neuro, monkeypatch):
    monkeypatch.chdir(neuro.cwd)
    with in_process(allow_arm=True) as agent:
        yield agent


def write_tones(path, seconds=30):
    """A: 20 µV at 10 Hz, which is 200 µV². B: a ramp that tells the time. C: flat."""
    t = np.arange(seconds * 200) / 200
    data = [20 * np.sin(2 * np.pi * 10 * t), 10 * t + np.sin(2 * np.pi * 20 * t), 0 * t]
    header = {"type": "header", "streams": {"eeg": {"rate": 200, "channels": ["A", "B", "C"], "unit": "uV"}}}
    chunks = [
        {"type": "eeg", "t": first / 200, "data": [row[first : first + 20].tolist() for row in data]}
        for first in range(0, len(t), 20)
    ]
    neurocli.write([header, *chunks[:30], {"type": "label", "t": 3.0, "text": "go"}, *chunks[30:]], path)


def has_ended(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() == 1
    return True


def test_the_docs_map_every_tool_of_eeg_mcp_and_name_all_of_ours():
    page = (Path(__file__).parents[2] / "docs" / "integrations.md").read_text()
    ours, _, mapping = page.partition("| eeg-mcp | neuro |")
    rows = [line.split("|")[1:3] for line in mapping.splitlines() if line.startswith("| `")]
    renamed = {name for row in rows for name in re.findall(r"`(\w+)`", row[0])}
    assert set(EEG_MCP.split()) - set(TOOLS) <= renamed <= set(EEG_MCP.split())
    for _, mapped in rows:
        assert set() < set(re.findall(r"`(\w+)`", mapped)) <= set(TOOLS), mapped
    assert set(TOOLS) <= set(re.findall(r"`(\w+)`", ours))


def test_a_file_is_played_measured_and_cut_around_its_events(agent):
    write_tones("tones.jsonl", 360)
    assert [one["text"] for one in agent("inspect_file", path="tones.jsonl")["items"]] == ["go"]
    agent("start_session", source="tones.jsonl", speed=2)  # it outlasts the test's time limit
    power = agent("get_band_power", seconds=4, bands={"ten": [9, 11.5]})
    assert (
        power["channels"]["A"]["ten_abs"] == pytest.approx(200, rel=0.01) and power["channels"]["C"] is None
    )
    epoch = agent("get_epoch", text="GO", before=0.5, after=1, channels=["B"], max_samples=300)
    assert (epoch["from"], len(epoch["data"][0]), epoch["data"][0][100]) == (-0.5, 300, 30.0)
    psd = agent("get_psd", channels=["A"])
    assert psd["freqs"][np.argmax(psd["power"])] == 10
    assert agent("get_quality")["channels"]["C"]["state"] == "flat"
    window = agent("read_window", max_samples=100)
    assert (window["rate"], len(window["data"][0])) == (50, 100) and "mean of 4" in window["cut"][0]
    wait_for(lambda: neurocli.status()["metrics"])
    assert set(agent("get_metrics", only=["alpha"], per_channel=True)["channels"]) == {"A", "B", "C"}

    unasked, asked = agent("get_metrics", per_channel=True), agent("get_metrics", only=["mood"])
    assert "focus" in unasked and not re.search("mood|engagement|meditation", json.dumps(unasked))
    assert {"mood", "spoiled"} <= asked.keys()
    agent.fails("no-metric", "get_metrics", only=["alfa"])
    agent.fails("bad-band", "get_band_power", bands={"upside down": [12, 8]})
    assert agent.send("set_filters", {"lowpass": 150}).is_error
    agent("set_filters", highpass=30, lowpass=None)
    assert agent("read_window", max_samples=0)["std"][0] < 1
    agent("clear_filters")
    assert agent("read_window", max_samples=0)["std"][0] == pytest.approx(20 / 2**0.5, rel=0.01)

    tokens = agent(
        "run_stages", stages=[{"name": "tokens", "options": {"pick": ["A"], "flat": True}}], limit=2
    )
    assert [len(one["tokens"]) for one in tokens["items"]] == [5, 5] and tokens["cut"]
    agent("attach_processor", name="q", stages=[{"name": "quality", "options": {"hop": 1}}])
    assert wait_for(lambda: agent("get_processor_output", name="q")["items"])[0]["type"] == "quality"
    assert [one["name"] for one in agent("list_processors")["items"]] == ["standard", "q"]
    assert agent("reset_processor", name="q")["published"] == 0
    assert agent("detach_processor", name="q")["state"] == "detached"

    plots = [Path(agent("plot_window", seconds=2)["path"])]
    assert plots[0].read_bytes().startswith(b"\x89PNG")
    monitor = agent("start_monitor", read_only=False)
    assert monitor["url"] is None and agent("list_monitors")["items"] == [monitor]
    assert agent("stop_monitor")["total"] == 1

    assert agent("control_player", action="pause")["player"]["paused"]
    assert agent("read_window")["seconds"] == 2
    agent("clear_events")
    agent("add_label", text="after")
    assert [one["text"] for one in agent("get_events", kind="label")["items"]] == ["after"]
    agent("add_label", text="cofee")
    *earlier, _, typo = labels.list_labels(authors=())
    labels.remove_labels([one["id"] for one in earlier])
    labels.edit_label(typo["id"], "coffee")
    assert {one["text"] for one in agent("get_events", kind="label")["items"]} == {"after", "coffee"}
    labels.remove_labels([typo["id"]])
    assert [one["text"] for one in agent("get_events", kind="label")["items"]] == ["after"]
    assert [one["session"] for one in agent("list_sessions")["items"]] == ["default"]
    assert agent("stop_session")["state"] == "stopped"
    agent.fails("no-session", "read_window")

    assert agent("list_past_sessions")["total"] == 1
    assert "after" in [one["text"] for one in agent("describe_session")["labels"]]
    assert agent("search_labels", query="after", mode="words")["items"][0]["text"] == "after"
    plots.append(Path(agent("write_plot", kind="metrics", metrics=["alpha"])["path"]))
    removed = delete_sessions([agent("list_past_sessions")["items"][0]["sid"]])[0]["removed"]
    assert set(map(str, plots)) <= set(removed) and not list(plots[0].parent.iterdir())


def test_protocols_cannot_get_round_the_gate_and_a_persons_arm_outlasts_the_server(neuro):
    (neuro.home / "protocols").mkdir(parents=True)
    step = '[[step]]\ntext = "Rest."\nduration = "30s"\nstim = { target = "box", every = "1s" }\n'
    (neuro.home / "protocols" / "zap.toml").write_text(f'name = "zap"\n{step}')
    with Rig(neuro) as rig:
        start_crawling()
        make_log_patient(neuro.home)
        with in_process(allow_arm=True) as agent:
            agent("run_protocol", name="zap", notify=False)
            assert wait_for(lambda: agent("get_protocol_run").get("error"))["code"] == "not-armed"
            agent.fails("not-armed", "send_stim_train", target="box", count=2, interval=0.1)
            assert rig.received() == b""
            assert agent("send_stim_train", count=3, interval=0.01)["last"]["index"] == 2

            name = agent("list_protocols", words="box breathing")["items"][0]["name"]
            assert agent("show_protocol", name=name)["steps"]
            assert agent("suggest_protocol", words="cannot sleep")["name"]
            agent("run_protocol", name=name, notify=False)
            agent.fails("already-running", "run_protocol", name=name)
            assert agent("control_protocol", action="stop")["result"]["outcome"] == "stopped"
            assert agent("get_protocol_evidence", name=name)["total"] == 1

            agent("arm_stim", target="box", allow_replay=True)
            assert agent("disarm_stim")["disarmed"] == ["box"]
            stim.arm("box", allow_replay=True, seconds=600)
            assert agent("get_stim_status")["log"][0]["type"] == "arm"

            for path in (neuro.home / "config.toml", neuro.home / "plugins" / "x.py", neuro.home / "x.jsonl"):
                agent.fails("not-allowed", "start_recording", path=str(path))
                agent.fails("not-allowed", "write_report", path=str(path))
            (taken := neuro.cwd / "taken.jsonl").write_text("mine")
            agent.fails("file-exists", "start_recording", path=str(taken))
            agent.fails("not-allowed", "start_session", source=f"cyton:{rig.port}", session="b")
            agent.fails("not-allowed", "start_session", source=f"cyton:{taken}", session="b")
            assert taken.read_text() == "mine"
        assert stim.status()["armed"]


@pytest.mark.parametrize(
    ("code", "stage"),
    [
        ("not-a-stage", {"name": "metrics; touch x"}),
        ("not-a-stage", {"name": "package.module:Class"}),
        ("not-a-stage", {"name": "stim"}),
        ("not-a-stage", {"name": "stim send"}),
        ("not-a-stage", {"name": "record"}),
        ("not-allowed", {"name": "when", "options": {"condition": "alpha > 0", "exec": "touch x"}}),
        ("not-allowed", {"name": "when", "options": {"--exec=touch x": True}}),
        ("not-allowed", {"name": "metrics", "options": {"file": "other.edf"}}),
        ("usage", {"name": "metrics", "options": {"summary": "--exec"}}),
        ("bad-arguments", {"name": "metrics", "options": {"only": "a\0"}}),
        ("bad-arguments", "neuro metrics"),
    ],
)
def test_only_installed_stages_and_their_harmless_options_run(agent, code, stage):
    agent.fails(code, "attach_processor", name="x", stages=[stage])
    agent.fails(code, "run_stages", stages=[stage])


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0")) | st.just("--exec=touch x"))
def test_a_value_stays_one_value(text):
    words = step_of(Stage(name="when", options={"condition": text, "until": text})).words
    (step,) = parse(shlex.join(words))
    assert step.given == {"condition": text, "until": text}


def test_lists_and_bad_calls_need_no_session(agent):
    assert [one["name"] for one in agent("list_stages")["items"]] == [*COMMANDS["Stages"], "sleep"]
    assert "sim" in [one["name"] for one in agent("list_devices")["items"]]
    assert agent("list_stim_targets")["items"][0]["name"] == "log"
    assert agent("list_recordings") == {"items": [], "total": 0, "interrupted": []}
    assert agent("get_status")["state"] == "none"
    agent.fails("no-tool", "get_bandpower")
    assert "seconds" in agent.fails("bad-arguments", "get_psd", seconds=61)
    assert "force" in agent.fails("bad-arguments", "start_recording", force=True)
    agent.fails("not-allowed", "start_session", source="sim", options={"url": "elsewhere"})
    agent.fails("not-allowed", "inspect_file", path=".env")
    agent.fails("not-interrupted", "recover_recording", path="any.jsonl")
    agent.fails("unknown-target", "send_stim", target="serial_ttl")


def test_an_interrupted_recording_is_recovered_but_not_into_the_home(agent, neuro):
    pid = agent("start_session", source="sim:2x100", speed=2)["pid"]
    path = agent("start_recording", path="cut.csv")["path"]
    wait_for(lambda: neurocli.status()["recording"]["duration"] > 0.5)
    agent("add_label", text="kept")
    (daemon := psutil.Process(pid)).kill()
    wait_for(lambda: has_ended(daemon))
    assert wait_for(lambda: agent("list_recordings")["interrupted"])[0]["path"] == path
    agent.fails("not-allowed", "recover_recording", path=path, to=str(neuro.home / "x.csv"))
    assert agent("recover_recording", path=path)["outcome"] == "recovered"
    assert "kept" in Path(path).read_text()


def test_files_are_compared_staged_and_searched_for(agent):
    write_tones("a.jsonl")
    compared = agent("compare", a="a.jsonl", b="a.jsonl", only=["alpha"])
    assert [(one["metric"], one["verdict"]) for one in compared["items"]] == [("alpha", "unclear")]

    for name, stages, seed in (("night", ["W", "N3", "N3"], 0), ("deep", ["N3"], 1)):
        neurocli.write(stream({"C4": sleeping_eeg(stages, seed=seed)}), f"{name}.jsonl")
    staged = agent("get_sleep", night="night.jsonl", with_stages=True)
    assert staged["stages"][::2] == ["W", "N3"] and [one["type"] for one in staged["items"]] == ["sleep"]
    assert "stages" not in agent("get_sleep", night="night.jsonl")
    (night,) = [one for one in neurocli.import_files(["night.jsonl"]) if "sid" in one]
    (moment,) = agent("search_signal", like="deep.jsonl", limit=1)["items"]
    assert moment["sid"] == night["sid"] and moment["t"] >= 30
    assert agent("get_trend", metrics=["alpha"], over="5200w")["items"][0]["reason"].startswith("too few")


@given(
    st.integers(1, 150),
    st.integers(1, 150),
    st.sampled_from([1.23456789, "µ" * 10, "x" * 3000]),
    st.booleans(),
)
def test_a_reply_is_bounded_and_says_so(rows, columns, value, as_table):
    row = [value] * (columns if len(str(value)) < 100 else columns // 30)
    whole = {"total": rows, "items": {str(i): row for i in range(rows)} if as_table else [row] * rows}
    reply = bounded(whole)
    assert len(json.dumps(reply, separators=(",", ":"), ensure_ascii=False).encode()) < MOST_BYTES + 2000
    is_whole = len(reply["items"]) == rows and not (row and len(str(value)) > 2000)
    assert reply["total"] == rows and ("cut" not in reply) == is_whole
