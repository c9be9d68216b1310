from datetime import UTC, datetime
from types import SimpleNamespace

import numpy as np
import pytest
from harness import of_type, to_jsonl
from signals import RATE, chunks, header, joined, noise, replayed

import neurocli
from neurocli.api import files
from neurocli.sources import player

BEGAN = datetime(2020, 1, 2, 3, 4, 5, tzinfo=UTC)
SAMPLES = noise(4, 3)


@pytest.fixture(params=["a.edf", "a_raw.fif"])
def recording(request, tmp_path):
    import mne

    info = mne.create_info(["EEG O1-REF", "Fc5.", "ECG"], RATE, ["eeg", "eeg", "ecg"])
    is_fif = request.param.endswith("fif")
    raw = mne.io.RawArray(SAMPLES * 1e-6, info, first_samp=RATE * 10 * is_fif, verbose="error")
    raw.set_meas_date(BEGAN.timestamp() - 10 * is_fif)
    raw.set_annotations(mne.Annotations([0, 1.5], [0, 2], ["begin", "eyes closed"]))
    (raw.save if is_fif else raw.export)(tmp_path / request.param, verbose="error")
    return tmp_path / request.param


@pytest.fixture
def clock(monkeypatch):
    """Every sleep overruns, as on a busy machine."""
    fake = SimpleNamespace(now=0.0)
    fake.time = fake.monotonic = lambda: fake.now
    fake.sleep = lambda seconds: setattr(fake, "now", fake.now + seconds + 0.004)
    monkeypatch.setattr(player, "time", fake)
    return fake


def test_a_file_gives_its_samples_and_its_annotations_in_their_places(recording):
    records = replayed(recording)
    assert records[0]["streams"]["eeg"]["channels"] == ["O1", "FC5"]
    assert records[0]["live"] is False
    np.testing.assert_allclose(np.vstack([joined(records), joined(records, "ecg")]), SAMPLES, atol=0.01)
    begin, closed = of_type(records, "label")
    assert (begin["t"], begin["text"], begin["by"]) == (BEGAN.timestamp(), "begin", "file")
    assert (closed["t"] - begin["t"], closed["duration"], closed["n"]) == (1.5, 2, 1.5 * RATE)
    assert joined(records[: records.index(closed)]).shape[1] == closed["n"]
    summary = files.inspect(recording)
    assert (summary["duration"], summary["labels"], summary["streams"]["eeg"]["samples"]) == (4, 2, 4 * RATE)


def test_a_loop_has_gaps_and_a_clock_that_only_rises(recording):
    records = replayed(recording, 9.25, loop=True)
    np.testing.assert_allclose(joined(records), np.tile(SAMPLES[:2], 3)[:, : int(9.25 * RATE)], atol=0.01)
    eeg = of_type(records, "eeg")
    assert [c["n"] for c in eeg] == [0, *np.cumsum([len(c["data"][0]) for c in eeg[:-1]])]
    assert [c["t"] - BEGAN.timestamp() for c in eeg] == [c["n"] / RATE for c in eeg]
    assert [g["reason"] for g in of_type(records, "gap") if g["stream"] == "eeg"] == ["loop", "loop"]
    assert [label["t"] - BEGAN.timestamp() for label in of_type(records, "label")] == [0, 1.5, 4, 5.5, 8]


@pytest.mark.parametrize("speed", [0.5, 1, 8])
def test_pacing_is_never_early_and_does_not_drift(clock, speed):
    for chunk in of_type(replayed("sim:2x250", 30, speed=speed), "eeg"):
        due = (chunk["t"] + (len(chunk["data"][0]) - 1) / 250) / speed
        assert due - 1e-9 <= chunk["rx"] < due + 0.005
    assert clock.now == pytest.approx(30 / speed, abs=0.02)


def test_ten_minutes_of_late_wakings_add_up_to_no_drift(clock):
    last = of_type(replayed("sim:1x100", 600, speed=1), "eeg")[-1]
    assert last["rx"] == pytest.approx(600, abs=0.02)


def test_saved_metrics_are_paced_too(clock, tmp_path):
    neurocli.write([header(), *({"type": "metrics", "t": t} for t in range(5))], tmp_path / "m.jsonl")
    metrics = of_type(replayed(tmp_path / "m.jsonl", speed=1), "metrics")
    assert [m["rx"] for m in metrics] == pytest.approx(range(5), abs=0.005)


def test_all_that_precedes_a_broken_line_is_played(neuro, tmp_path):
    (tmp_path / "a.jsonl").write_text(to_jsonl([header(), *chunks(SAMPLES[:2])]) + "oops\n")
    result = neuro("replay", "a.jsonl", "--speed", "max", status=1)
    np.testing.assert_array_equal(joined(result.records), SAMPLES[:2])
    assert "line 6" in result.stderr and result.records[-1]["type"] == "error"


@pytest.mark.parametrize(("name", "content"), [("a.edf", b""), ("a.edf", b"0 junk"), ("a.xyz", b"\0\1")])
def test_what_is_no_recording_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(neurocli.NeuroError, match=name):
        replayed(tmp_path / name)
