import fcntl
import os
import pty
import signal
import time
from itertools import islice
from pathlib import Path

import brainflow
import pytest
from harness import wait_for
from hypothesis import given
from hypothesis import strategies as st
from signals import joined

from neurocli.errors import UsageError
from neurocli.sources import boards
from neurocli.sources.board_layout import Layout, LossCount
from neurocli.sources.brainflow_board import BrainFlowBoard, BurstWatch
from neurocli.sources.spec import parse_source


def test_the_synthetic_board_streams_through_the_real_driver(neuro):
    neuro("start", "synthetic")
    reader = neuro.spawn("stream")
    reader.next("eeg", lambda _: joined(reader.records).shape[1] > 200)
    records = reader.records
    assert records[0]["driver"].startswith("brainflow") and records[0]["live"] is False
    assert list(records[0]["streams"]) == ["eeg"]
    samples = joined(records)
    assert len(samples) == len(records[0]["streams"]["eeg"]["channels"]) == 16
    assert samples.std(axis=1).all()
    assert "Did you mean 'cyton'" in neuro("start", "cytno", "-s", "other", status=1).stderr


def test_names_ids_and_options():
    assert boards.find_board("-1") == boards.find_board("SYNTHETIC_BOARD") == ("synthetic", -1)
    params = boards.input_params("muse-s", "00:11:22:33:44:55", {"timeout": "9"})
    assert (params.mac_address, params.timeout) == ("00:11:22:33:44:55", 9)
    for name, options in (("cyton", {}), ("muse-s", {"timeuot": "1"}), ("muse-s", {"timeout": "x"})):
        with pytest.raises(UsageError):
            boards.input_params(name, "", options)


def test_a_ganglions_firmware_is_detected_unless_it_is_given():
    for name in ("ganglion", "ganglion-native"):
        assert boards.input_params(name, "x", {}).other_info == "fw:auto"
        assert boards.input_params(name, "x", {"other_info": "fw:2"}).other_info == "fw:2"
    assert not boards.input_params("cyton", "x", {}).other_info


def test_a_busy_port_is_named_and_wait_outlasts_it(neuro):
    ours, theirs = pty.openpty()
    port = os.ttyname(theirs)
    try:
        fcntl.flock(theirs, fcntl.LOCK_EX)
        refusal = neuro("start", f"cyton:{port}", status=3).stderr
        assert f"{port} is busy" in refusal
        assert f"(pid {os.getpid()})" in refusal or not Path("/proc").exists()
        waiting = neuro.spawn("start", "synthetic", "-o", f"serial_port={port}", "--wait", "60s")
        wait_for(lambda: "trying again" in waiting.stderr, "the first refusal")
        fcntl.flock(theirs, fcntl.LOCK_UN)
        result = waiting.finish()
        assert (result.status, result.record["state"]) == (0, "streaming")
    finally:
        os.close(ours)
        os.close(theirs)


def layout(name, **options):
    return Layout(boards.find_board(name)[1], {0, 1, 2}, options)


@pytest.mark.parametrize(
    ("name", "options", "streams", "setting"),
    [
        ("muse-2", {}, "eeg ppg motion", "p50"),
        ("muse-s-bled", {}, "eeg ppg motion", "p61"),
        ("muse-s", {"other_info": "p51"}, "eeg ppg motion", None),
        ("muse-s", {"other_info": "p21"}, "eeg motion", None),
        ("muse-s", {"streams": "motion"}, "eeg motion", None),
        ("muse-2016", {}, "eeg motion", None),
        ("muse-s-athena", {}, "eeg ppg motion", None),
        ("ganglion-native", {}, "eeg motion", "n"),
        ("ganglion", {"streams": "eeg"}, "eeg", None),
        ("synthetic", {"streams": "eeg,ppg,motion"}, "eeg ppg motion", None),
    ],
)
def test_each_model_is_asked_for_the_streams_it_has(name, options, streams, setting):
    made = layout(name, **options)
    assert ([tap.stream for tap in made.taps], made.setting()) == (streams.split(), setting)


def test_every_board_has_a_layout_and_wrong_wishes_are_refused():
    for name in boards.board_ids().keys() - {"playback-file", "streaming"}:
        if boards.describe(boards.board_ids()[name]).get("eeg_channels"):
            assert all(len(tap.rows) == len(tap.info["channels"]) for tap in layout(name).taps), name
    with pytest.raises(UsageError, match="has 8 channels"):
        layout("cyton", channels="O1,O2")
    with pytest.raises(UsageError, match="no stream 'ppg'"):
        layout("cyton", streams="ppg")


COUNTERS = {
    "cyton": (1, lambda packet: packet % 256),
    "cyton-daisy": (1, lambda packet: 2 * packet % 256),
    "ganglion": (2, lambda packet: 100 + packet % 100),
    "ganglion-native": (2, lambda packet: 1 + packet % 100),
    "muse-s": (12, lambda packet: (packet - 150) % 2**16),
}


@given(
    st.sampled_from(list(COUNTERS)),
    st.integers(1, 300),
    st.integers(0, 900).filter(lambda lost: lost == 0 or (lost + 1) % 4 > 1),  # a whole wrap cannot show
    st.integers(1, 40),
)
def test_a_loss_is_found_where_it_was_however_the_samples_are_chunked(name, kept, lost, size):
    (repeats, counter), made = COUNTERS[name], layout(name)
    rate = made.taps[0].info["rate"]
    packets = [*range(kept), *range(kept + lost, kept + lost + 30)]
    values = [counter(packet) for packet in packets for _ in range(repeats)]
    stamps = [1e9 + packet * repeats / rate for packet in packets for _ in range(repeats)]
    count = LossCount(made.counter(0), rate)
    found = [
        (first + index, missing)
        for first in range(0, len(values), size)
        for index, missing in count.breaks(values[first : first + size], stamps[first : first + size])
    ]
    assert found == [(kept * repeats, lost * repeats)] * bool(lost)


def test_a_counter_that_restarts_is_no_loss():
    count = LossCount(layout("muse-s").counter(0), 256)
    assert count.breaks([700, 701, 0, 2], [1e9, 1e9 + 0.05, 1e9 + 0.1, 1e9 + 0.2]) == [(3, 12)]


def test_the_burst_warning_needs_a_habit_and_goes_with_it():
    def changes(arrivals, lost=lambda t: 0):
        watch = BurstWatch("/dev/ttyUSB3")
        return [news for t in arrivals if (news := watch.delivered(t, t, lost(t))) is not None]

    bursty, smooth = [i / 2 for i in range(10)], [5 + i / 100 for i in range(1000)]
    (warning,), cleared = changes(bursty + smooth)
    assert "0.5 s apart" in warning and "ttyUSB3/latency_timer" in warning and cleared == []
    assert changes([0, 1, 2, *smooth]) == changes(bursty, lost=lambda t: t) == []


def test_without_the_native_library_start_gives_both_ways_round_and_sim_works(neuro):
    installed, broken = Path(brainflow.__file__).parent, neuro.cwd / "site" / "brainflow"
    (broken / "lib").mkdir(parents=True)
    for module in installed.glob("*.py"):
        (broken / module.name).symlink_to(module)
    for library in installed.glob("lib/libBoardController.*"):
        (broken / "lib" / library.name).write_text("for another processor")
    neuro.env["PYTHONPATH"] = str(broken.parent)
    refusal = neuro("start", "synthetic", status=3).stderr
    assert all(words in refusal for words in ("x86-64", "from source", "muselsl", "lsl:"))
    assert neuro("start", "sim").record["state"] == "streaming"
    assert boards.library_problem() is None


def test_on_macos_an_aborted_bluetooth_driver_points_to_the_permission(monkeypatch):
    monkeypatch.setattr("sys.platform", "darwin")
    assert "Privacy & Security" in boards.permission_problem("muse-s:Muse-1A2B", -signal.SIGABRT).hint
    assert boards.permission_problem("muse-s", -signal.SIGKILL) is None
    assert boards.permission_problem("muse-s-bled:/dev/cu.usbmodem1", -signal.SIGABRT) is None
    monkeypatch.setattr("sys.platform", "linux")
    assert boards.permission_problem("muse-s", -signal.SIGABRT) is None


def test_a_marker_comes_back_whole_and_synthetic_gives_more_when_asked():
    board = BrainFlowBoard(parse_source("synthetic", {"streams": "ppg,motion"}))
    try:
        board.open()
        board.control({"action": "mark", "value": 20261225})
        records = list(islice(board.records(time.sleep), 40))
    finally:
        board.close()
    assert [text for record in records for _, text in record.get("marks", ())] == ["20261225"]
    assert {record["type"] for record in records} == {"eeg", "ppg", "motion"}
