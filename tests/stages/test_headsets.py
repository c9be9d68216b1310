"""What a worn headset adds to EEG (hum, blinks, a bad electrode) must not show in what is measured."""

import numpy as np
import pytest
from harness import of_type, to_jsonl, wait_for
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter
from signals import header, joined, replayed

from neurocli.api import sessions, streams
from neurocli.dsp import mains
from neurocli.records.formulas import BODY_KEYS, UNVALIDATED_SCORES, VALIDATED_SCORES
from neurocli.stages.base import run_stage
from neurocli.stages.filter import Filter
from neurocli.stages.metrics import Metrics, averaging, registry
from neurocli.stages.metrics.averaging import clean_values
from neurocli.stages.tone import ToneLevels

RATE = 256
MUSE = ("TP9", "AF7", "AF8", "TP10")
CAP = ("Fp1", "Fp2", "F3", "F4", "C3", "C4", "P3", "P4", "O1", "O2")


def eeg(seconds, names=MUSE, rate=RATE, seed=0):
    """Alpha is strong at the back only, so a mean over other electrodes gives another value."""
    t = np.arange(seconds * rate) / rate
    background = lfilter([1], [1, -0.9], np.random.default_rng(seed).normal(0, 2, (len(names), len(t))))
    return background + np.outer([10 * (name[0] in "TPO") for name in names], np.sin(2 * np.pi * 10 * t))


def blink(x, at, rows):
    x[rows] += 250 * np.exp(-0.5 * ((np.arange(x.shape[1]) / RATE - at) / 0.07) ** 2)


def stream(x, names=MUSE, rate=RATE, size=64):
    pieces = [{"type": "eeg", "t": n / rate, "data": x[:, n : n + size]} for n in range(0, x.shape[1], size)]
    return [header(names, rate), *pieces]


def measure(x, names=MUSE, rate=RATE, size=64, **options):
    return of_type(run_stage(Metrics(**options), stream(x, names, rate, size)), "metrics")


def column(records, key):
    return np.array([record[key] for record in records], float)


@pytest.mark.parametrize("hz", [49.95, 60.03])
@pytest.mark.parametrize(("rate", "window"), [(256, 2), (128, 1), (500, 5)])
def test_hum_moves_no_metric(hz, rate, window):
    x = eeg(14, rate=rate)
    hum = 100 * np.sin(2 * np.pi * hz * np.arange(x.shape[1]) / rate + np.arange(4)[:, None])
    clean, humming = (
        next(averaging.summarised(measure(samples, rate=rate, window=window, with_research=True)))
        for samples in (x, x + hum)
    )
    expected = {place: value for place, value in clean_values(clean) if value is not None}
    assert len(expected) > 150
    assert {place: value for place, value in clean_values(humming) if value is not None} == pytest.approx(
        expected, rel=0.02, abs=1e-3
    )


@settings(max_examples=30)
@given(st.sampled_from([128, 160, 250, 256, 1000]), st.floats(1, 7), st.floats(1, 40), st.floats(-0.1, 0.1))
def test_only_the_mains_is_taken_out(rate, seconds, hz, drift):
    t = np.arange(round(seconds * rate)) / rate
    wanted = 4000 + 50 * t + 20 * np.sin(2 * np.pi * hz * t)
    hum = 100 * np.sin(2 * np.pi * (50 + drift) * t) + 10 * (rate > 200) * np.sin(
        4 * np.pi * (50 + drift) * t
    )
    (left,), (size,) = mains.removed((wanted + hum)[None], rate)
    assert np.std(left - wanted) < 2 and size == pytest.approx(71, abs=2)


def test_an_electrode_with_nothing_but_hum_is_flat():
    x = eeg(2)
    x[1] = 100 * np.sin(2 * np.pi * 50 * np.arange(x.shape[1]) / RATE)
    assert measure(x)[0]["bad"] == {"AF7": "flat"}


@pytest.mark.parametrize(("names", "rows"), [(MUSE, [1, 2]), (MUSE, [0, 3]), (CAP, [0, 1])])
def test_a_blink_spoils_a_value_or_leaves_it_alone(names, rows):
    x = eeg(20, names)
    before = measure(x.copy(), names)
    blink(x, 10, rows)
    after = measure(x, names)
    hit = np.array([bool(record["artifacts"]) for record in after])
    spoiled = np.array(["alpha" in record["spoiled"] for record in after])
    assert hit.sum() >= 3 and (spoiled == (hit & (names == MUSE))).all()
    np.testing.assert_allclose(column(after, "alpha")[~spoiled], column(before, "alpha")[~spoiled], atol=0.03)
    np.testing.assert_allclose(column(after, "focus"), column(before, "focus"), atol=0.04)


@pytest.mark.parametrize("field", ["alpha", "relaxation"])
def test_the_tone_is_silent_during_a_blink_also_after_smoothing(field):
    x = eeg(12)
    blink(x, 6, [0, 3])
    records = list(averaging.smoothed(run_stage(Metrics(), stream(x)), 3))
    tones = of_type(run_stage(ToneLevels(field), records), "tone")
    spoiled = [bool(record["artifacts"]) for record in of_type(records, "metrics")]
    assert any(spoiled) and [tone["hz"] is None for tone in tones] == spoiled


def with_noisy_forehead(x, during=slice(None)):
    x = x.copy()
    x[1:3, during] += np.random.default_rng(1).normal(0, 80, x[1:3, during].shape)
    return x


def test_bad_forehead_contact_leaves_the_ears_to_be_measured():
    x = eeg(12)
    records, ears = measure(with_noisy_forehead(x)), measure(x[[0, 3]], ("TP9", "TP10"))
    assert {(*record["left_out"], record["quality"]) for record in records} == {("AF7", "AF8", 0.5)}
    for key in ("alpha", "focus", "relaxation", "cognitive_load", "drowsiness"):
        assert all(key not in record["spoiled"] for record in records)
        np.testing.assert_allclose(column(records, key), column(ears, key))


def test_an_electrode_is_left_out_only_while_it_is_lastingly_noisy():
    twitch = measure(with_noisy_forehead(eeg(20), slice(0, RATE // 2)), only=["alpha"])
    assert twitch[0]["spoiled"] and not any(record["left_out"] for record in twitch)
    records = measure(with_noisy_forehead(eeg(50), slice(10 * RATE, 30 * RATE)), only=["alpha"])
    out = [record["t"] for record in records if record["left_out"]]
    assert 15 < out[0] < 20 and 32 < out[-1] < 38 and len(out) == round(2 * (out[-1] - out[0])) + 1
    assert all(record["spoiled"] for record in records if 11 < record["t"] < out[0])


@settings(max_examples=6)
@given(st.integers(5, 900))
def test_a_noisy_electrode_stays_out_of_the_average_reference(size):
    x = with_noisy_forehead(eeg(6))
    y = joined(run_stage(Filter(reference="average"), stream(x, size=size)))
    # The two differ by the constant that keeps the electrode's leaving from making a step.
    assert np.ptp((y[0] - (x[0] - x[3]) / 2)[RATE // 4 :]) < 1e-9


@settings(max_examples=6)
@given(st.integers(5, 900))
def test_chunks_change_nothing_on_a_troubled_signal(size):
    x = with_noisy_forehead(eeg(24), slice(4 * RATE, None))
    blink(x, 3, slice(None))
    assert measure(x, size=size) == measure(x)


def test_stress_comes_from_the_heart_or_the_headset_or_is_null():
    calm = of_type(run_stage(Metrics(only=["stress", "hr", "rmssd"]), replayed("sim", 40)), "metrics")[-1]
    assert calm["stress"] / (1 - calm["stress"]) == pytest.approx(
        (calm["hr"] / 78) ** 3 * (35 / calm["rmssd"]) ** 0.5
    )
    first, *chunks = stream(eeg(24))
    told = {"type": "metrics", "t": 3.0, "vendor": "emotiv", "stress": 0.8}
    records = of_type(run_stage(Metrics(), [first, *chunks[:12], told, *chunks[12:]]), "metrics")
    assert (records[5]["stress"], records[5]["stress_from"]) == (0.8, "emotiv")
    for record in (records[0], records[-1]):
        assert record["stress"] is None and "PPG or ECG" in record["missing"]["stress"]


def test_the_list_says_which_scores_passed(neuro):
    listed = {m["name"]: m["passed"] for m in neuro("metrics", "--list").records if m["group"] == "scores"}
    assert listed == dict.fromkeys(VALIDATED_SCORES, True) | dict.fromkeys(UNVALIDATED_SCORES, False)
    assert {metric.key for metric in registry.GROUPS["body"]} == BODY_KEYS


def test_a_session_is_measured_through_its_filters_and_recorded_raw(neuro):
    (neuro.cwd / "a.jsonl").write_text(
        to_jsonl([{**r, "data": r["data"].tolist()} if "data" in r else r for r in stream(eeg(8))])
    )
    neuro("start", "a.jsonl", "--paused", "--speed", "8", "--highpass", "9", "--reference", "AF7,AF8")
    own, raw = streams.subscribe("metrics"), streams.subscribe()
    next(own), (first := next(raw))
    sessions.control_player("resume")
    raw = [first, *raw]
    np.testing.assert_allclose(joined(raw), eeg(8), atol=1e-3)
    by_hand = run_stage(Filter(highpass=9, reference=["AF7", "AF8"]), stream(eeg(8)))
    expected = column(of_type(run_stage(Metrics(), by_hand), "metrics"), "alpha")
    for records in (of_type(own, "metrics"), of_type(run_stage(Metrics(), raw), "metrics")):
        assert {record["formula"] for record in records} == {"2; highpass 9, reference AF7+AF8"}
        measured = [record for record in records if record.get("missing", {}).get("alpha") != "stalled"]
        np.testing.assert_allclose(column(measured, "alpha"), expected, rtol=1e-3)


def test_filters_come_from_the_settings_and_must_fit_the_device(neuro, home):
    refused = neuro("start", "sim", "--reference", "Cz", status=2)
    assert "no channel 'Cz'" in refused.stderr and sessions.status()["state"] == "none"
    (home / "config.toml").write_text('[filter]\nreference = "Cz"\n')
    assert "no channel 'Cz'" in neuro("stream", "--source", "sim", "--for", "1s", status=2).stderr
    assert not of_type(neuro("sessions").records, "session")
    (home / "config.toml").write_text('[filter]\nbnad = "1-40"\n')
    assert "'band'" in neuro("start", "sim", status=2).stderr
    (home / "config.toml").write_text('[filter]\nband = "1-40"\nreference = ["TP9", "TP10"]\n')
    assert neuro("start", "sim").record["measuring"] == {
        "highpass": 1,
        "lowpass": 40,
        "reference": ["TP9", "TP10"],
    }
    assert "other filters" in neuro("start", "sim", "--highpass", "2", status=1).stderr
    assert wait_for(lambda: sessions.status()["metrics"])["formula"].startswith("2; highpass 1, lowpass 40")


def test_a_sessions_filters_follow_those_that_its_file_has_been_through():
    first, *rest = run_stage(Filter(lowpass=40), stream(eeg(4)))
    played = [{**first, "measuring": {"highpass": 20}}, *rest]
    last = of_type(run_stage(Metrics(), played), "metrics")[-1]
    assert last["formula"] == "2; lowpass 40; highpass 20" and last["alpha"] < 0.1
    overruled = run_stage(Metrics(), run_stage(Filter(highpass=1), played))
    assert of_type(overruled, "metrics")[-1]["formula"] == "2; lowpass 40; highpass 1"
