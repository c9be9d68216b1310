import signal
from pathlib import Path

import numpy as np
import pytest
from harness import again_if_stalled, of_type, to_jsonl, wait_for
from signals import RATE, chunks, header

from neurocli.api import calibration, files, sessions, streams
from neurocli.errors import NeuroError
from neurocli.stages.base import run_stage
from neurocli.stages.baseline import load_baseline
from neurocli.stages.metrics import Metrics
from neurocli.stages.when import Rule, When

CHANNELS = ("F3", "F4", "O1", "O2")


@pytest.fixture
def recording(tmp_path):
    def write(name, alpha, channels=CHANNELS, seconds=24, gain=1):
        wave = alpha * np.sin(2 * np.pi * 11 * np.arange(seconds * RATE) / RATE)
        white = np.random.default_rng(alpha).normal(0, 3, (len(channels), len(wave)))
        background = np.array([np.convolve(row, 0.8 ** np.arange(30), "same") for row in white])
        samples = (gain * (background + wave)).round(2)
        (path := tmp_path / f"{name}.jsonl").write_text(to_jsonl([header(channels), *chunks(samples)]))
        return path

    return write


def measured(path, **options):
    return list(run_stage(Metrics(only=["alpha", "scores"], **options), files.read(path)))


def test_scores_and_z_follow_the_baseline(recording, capsys):
    rest, closed = recording("open", 0), recording("closed", 15)
    found = calibration.calibrate_files(rest, closed, "ann")
    assert (found["trusted"], found["alpha_peak"], found["warnings"]) == (True, 11, [])

    records = measured(rest, subject="ann")
    stored, windows = load_baseline(records[0], "ann"), of_type(records, "metrics")
    for key in ("alpha", "relaxation", "focus", "cognitive_load", "mood"):
        values = [window[key] for window in windows]
        assert stored.values[""][key] == pytest.approx([np.mean(values), np.std(values, ddof=1)])
    assert np.mean([window["relaxation"] for window in windows]) == pytest.approx(0.5, abs=0.05)
    assert measured(rest)[0]["metrics"]["baseline"] is None
    assert load_baseline({**records[0], "simulated": True}, "ann") is None

    def share_fired(condition, records):
        triggers = of_type(run_stage(When(Rule(condition, each=True, subject="ann")), records), "trigger")
        return len(triggers) / len(windows)

    condition = "z(o1.alpha) > 1.5 and z(relaxation) > 1.5"
    assert share_fired(condition, measured(closed, subject="ann")) == 1
    assert share_fired(condition, records) < 0.15
    assert capsys.readouterr().err.count("uses the stored baseline") == 2
    share_fired("z(relaxation) > 1.5", measured(closed))
    assert "not made with the stored one" in capsys.readouterr().err


def test_a_weak_or_reversed_response_is_not_trusted(recording):
    weak = calibration.calibrate_files(recording("a", 0), recording("b", 1))
    swapped = calibration.calibrate_files(recording("b", 15), recording("a", 0))
    assert not weak["trusted"] and "too weak" in weak["warnings"][0] and "swapped" not in weak["warnings"][0]
    assert not swapped["trusted"] and "swapped" in swapped["warnings"][0]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [({"gain": 0}, "flat"), ({"seconds": 3}, "only 3 s"), ({"channels": ("O1", "O2")}, "differ")],
)
def test_unfit_files_store_nothing(recording, fault, cause):
    with pytest.raises(NeuroError, match=cause):
        calibration.calibrate_files(recording("open", 0, seconds=8), recording("closed", 15, **fault))
    assert calibration.baselines() == []


def test_real_alpha_responses(shared_data):
    rest, closed = (shared_data / "eyes" / "muse" / f"B_01_{eyes}.csv" for eyes in ("EO", "EC"))
    found = calibration.calibrate_files(rest, closed)
    assert found["trusted"] and 9 < found["alpha_peak"] < 11


def test_files_show_and_reset(neuro, recording):
    pair = ("--closed", recording("closed", 15), "--open", recording("open", 0))
    made = neuro("calibrate", *pair, "--subject", "ann").record
    assert made["trusted"] and calibration.baselines("ann") == [made]
    assert "11.0 Hz" in neuro("calibrate", "--show", "--text", env={"NEURO_SUBJECT": "ann"}).stdout
    assert calibration.forget("bob")["removed"] == 0
    Path(made["path"]).write_text("{")
    with pytest.raises(NeuroError, match="cannot use the baseline"):
        calibration.baselines("ann")
    assert neuro("calibrate", "--reset", "--subject", "ann").record["removed"] == 1
    assert calibration.baselines("ann") == []


@again_if_stalled
def test_guided_blocks_on_a_session(neuro, recording):
    sessions.start("sim", options={"script": "none"}, speed=8)
    interrupted = neuro.spawn("calibrate", "--for", "10m")
    wait_for(lambda: "1 of 2" in interrupted.stderr)
    interrupted.process.send_signal(signal.SIGINT)
    assert interrupted.finish().status == 130 and "nothing was stored" in interrupted.stderr
    assert calibration.baselines() == []

    labels = streams.subscribe("label")
    next(labels)
    result = neuro("calibrate", "--for", "8s")
    assert result.record["simulated"] and not result.record["trusted"]
    assert (
        result.stderr.index("close your eyes") < result.stderr.index("\a") < result.stderr.index("too weak")
    )
    first, second = next(labels), next(labels)
    assert (first["text"], second["text"]) == ("calibration: eyes open", "calibration: eyes closed")
    assert first["duration"] == 8 and second["t"] - first["t"] == pytest.approx(11, abs=0.6)

    def pausing(eyes):
        sessions.control_player("pause")
        return calibration._unguided(eyes)

    with pytest.raises(NeuroError, match="paused, so nothing was stored"):
        calibration.calibrate_session(seconds=600, guide=pausing)
    assert calibration.baselines() == [result.record]

    sessions.start(str(recording("old", 0)), session="old", loop=True)
    with pytest.raises(NeuroError, match="replay"):
        calibration.calibrate_session("old")
