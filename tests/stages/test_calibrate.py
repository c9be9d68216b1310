import signal
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from harness import of_type, to_jsonl, wait_for
from signals import RATE, chunks, header, replayed

from neurocli.api import calibration, files, sessions, streams
from neurocli.errors import NeuroError
from neurocli.stages.base import run_stage
from neurocli.stages.baseline import baseline_path, load_baseline
from neurocli.stages.filter import Filter
from neurocli.stages.metrics import Metrics
from neurocli.stages.when import When

CHANNELS = ("F3", "F4", "O1", "O2")


@pytest.fixture
def recording(tmp_path):
    def write(name, alpha, channels=CHANNELS, seconds=24, gain=1, hum=0):
        wave = alpha * np.sin(2 * np.pi * 11 * np.arange(seconds * RATE) / RATE)
        white = np.random.default_rng(alpha).normal(0, 3, (len(channels), len(wave)))
        background = np.array([np.convolve(row, 0.8 ** np.arange(30), "same") for row in white])
        mains = hum * np.sin(2 * np.pi * 49.95 * np.arange(len(wave)) / RATE)
        samples = (gain * (background + wave + mains)).round(2)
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
    windows, plain = of_type(records, "metrics"), of_type(measured(rest), "metrics")
    for key in ("relaxation", "focus", "cognitive_load", "drowsiness", "mood"):
        assert np.mean([window[key] for window in windows]) == pytest.approx(0.5, abs=0.03)
        assert [window["uncalibrated"][key] for window in windows] == [window[key] for window in plain]
    assert measured(rest)[0]["metrics"]["baseline"] is None
    assert load_baseline({**records[0], "simulated": True}, "ann") is None

    def share_fired(condition, records):
        triggers = of_type(run_stage(When(condition, each=True, subject="ann"), records), "trigger")
        return len(triggers) / len(windows)

    condition = "z(o1.alpha) > 1.5 and z(relaxation) > 1.5"
    assert share_fired(condition, measured(closed, subject="ann")) == 1
    assert share_fired(condition, records) < 0.15
    assert capsys.readouterr().err.count("uses the stored baseline") == 2
    assert share_fired("z(relaxation) > 1.5", measured(closed)) == 1  # scores made without the baseline


def z_scores(records, field="alpha"):
    triggers = run_stage(When(f"z({field}) > -1000", each=True), records)
    return [trigger["values"][f"z({field})"] for trigger in of_type(triggers, "trigger")]


@pytest.mark.parametrize(
    "settings",
    [
        Filter(notch=[50]),
        Filter(highpass=5, lowpass=35),
        Filter(reference="average"),
        Filter(highpass=4, pick=["O2", "F3"]),
    ],
)
@pytest.mark.parametrize("window", [1, 4])
def test_a_baseline_is_measured_again_through_other_filters_and_windows(recording, settings, window, capsys):
    rest = recording("open", 0, hum=100)
    calibration.calibrate_files(rest, recording("closed", 15, hum=100))
    records = list(run_stage(Metrics(window), run_stage(settings, files.read(rest))))
    assert np.mean([m["focus"] for m in of_type(records, "metrics")]) == pytest.approx(0.5, abs=0.05)
    z = z_scores(records)
    assert abs(np.mean(z)) < 0.3 and 0.7 < np.std(z) < 1.3
    assert "uses the stored baseline" in capsys.readouterr().err


def test_z_stays_put_when_an_electrode_that_was_good_in_the_calibration_fails(recording):
    gains = np.array([[1], [1], [1], [3]])
    calibration.calibrate_files(recording("open", 0, gain=gains), recording("closed", 15))
    records = run_stage(Metrics(only=["alpha_abs"]), files.read(recording("now", 0, gain=gains % 3)))
    assert abs(np.mean(z_scores(records, "alpha_abs"))) < 0.3


def test_a_baseline_that_cannot_fit_is_not_applied(neuro, recording, capsys):
    rest, closed = recording("open", 0), recording("closed", 15)
    neuro.sh(f"neuro filter {rest} --highpass 6 > a.jsonl; neuro filter {closed} --highpass 6 > b.jsonl")
    calibration.calibrate_files(neuro.cwd / "a.jsonl", neuro.cwd / "b.jsonl")
    assert measured(neuro.cwd / "a.jsonl")[0]["metrics"]["baseline"]
    records = measured(rest)
    assert records[0]["metrics"]["baseline"] is None and "uncalibrated" not in records[-1]
    assert "filtered in another way. Calibrate again" in capsys.readouterr().err
    z_scores(records)
    assert "a rolling baseline" in capsys.readouterr().err


def test_a_baseline_of_the_first_format_is_shown_but_not_applied(neuro):
    stream = replayed("sim", 3)
    path = baseline_path(stream[0], None)
    path.parent.mkdir(parents=True)
    tables = {"values": {"": {"alpha": [0.2, 0.1]}}, "log_odds": {"": {"focus": [3.0, 0.3]}}}
    path.write_text(to_jsonl([{"type": "baseline", "v": 1, "created": 1.7e9, "alpha_peak": 9.5, **tables}]))
    shown = neuro("calibrate", "--show").record
    assert (shown["alpha_peak"], shown["outdated"]) == (9.5, True)
    assert next(run_stage(Metrics(), stream))["metrics"]["baseline"] is None
    assert "neuro calibrate" in neuro("start", "sim").stderr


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
    assert list(Path(made["path"]).parent.iterdir()) == []
    assert calibration.baselines("ann") == []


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
    first, second = islice((record for record in labels if record.get("by") == "protocol"), 2)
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


def test_a_baseline_without_its_signal_is_not_applied(recording, home, capsys):
    rest = recording("open", 0)
    calibration.calibrate_files(rest, recording("closed", 15))
    next(home.glob("baselines/*/*.gz")).unlink()
    records = measured(rest)
    list(run_stage(When("z(alpha) > 1"), records))
    told = capsys.readouterr().err
    assert records[0]["metrics"]["baseline"] is None and "is missing" in told and "rolling" in told


def test_a_weak_response_does_not_replace_a_trusted_baseline(recording):
    rest, closed = recording("open", 0), recording("closed", 15)
    good = calibration.calibrate_files(rest, closed, "ann")
    with pytest.raises(NeuroError, match="is kept"):
        calibration.calibrate_files(closed, rest, "ann")
    assert calibration.baselines("ann") == [good]
