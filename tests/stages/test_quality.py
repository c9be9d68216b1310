import numpy as np
import pytest
from harness import of_type
from hypothesis import given
from hypothesis import strategies as st
from signals import RATE, chunks, header, joined, replayed

from neurocli.errors import NeuroError
from neurocli.stages.base import run_stage
from neurocli.stages.metrics.stage import Metrics
from neurocli.stages.quality import Quality
from neurocli.views.lines import record_line

REST = joined(replayed("sim:epoc", 16, script="none"))[6:8]


def judge(records, **settings):
    return of_type(run_stage(Quality(**settings), records), "quality")


def rest(seconds):
    return REST[:, : seconds * RATE].copy()


def contact(t, **channels):
    return {"type": "quality", "vendor": "maker", "t": t, "channels": channels}


def states(record):
    return [channel["state"] for channel in record["channels"].values()]


@pytest.mark.parametrize(
    ("stretch", "value", "state", "reason"),
    [
        (slice(None), 7, "flat", "flat"),
        (slice(40), 9000, "railed", "railed"),
        (slice(1), np.nan, "flat", "samples missing"),
        (slice(None), 800 * np.sin(np.arange(256) * 2 * np.pi * 50 / RATE), "noisy", "strong mains"),
        (slice(None), 600 * np.sin(np.arange(256) * 2 * np.pi * 3 / RATE), "noisy", "too large for EEG"),
        (slice(None), np.random.default_rng(0).normal(0, 60, 256), "noisy", "muscle or poor contact"),
    ],
)
def test_each_fault_is_named(stretch, value, state, reason):
    samples = rest(2)
    samples[0, stretch] = value
    (record,) = judge([header(range=[-9000, 9000]), *chunks(samples)])
    assert (states(record), record["channels"]["O1"]["reason"], record["quality"]) == (
        [state, "good"],
        reason,
        0.5,
    )
    assert f"1/2 good  O1 {state}" in record_line(record).plain


@pytest.mark.parametrize(("hum", "pops", "state"), [(250, 300, "noisy"), (250, 0, "good"), (0, 300, "good")])
def test_a_rear_electrode_with_hum_and_constant_pops_is_noisy(hum, pops, state):
    samples, t = rest(14), np.arange(14 * RATE) / RATE
    samples[0] += hum * np.sin(2 * np.pi * 50 * t) + pops * np.exp(-(((t % 1.5 - 0.7) / 0.04) ** 2))
    first, *_, last = judge([header(), *chunks(samples)])
    assert (states(first), states(last)) == (["good", "good"], [state, "good"])


@pytest.mark.parametrize("hz", [50, 60])
def test_moderate_mains_is_found_and_measured_and_the_channel_stays_good(hz):
    samples = rest(4)
    plain = judge([header(), *chunks(samples)])[-1]
    samples[0] += 4000 + 20 * np.sin(2 * np.pi * hz * np.arange(4 * RATE) / RATE)
    record = judge([header(), *chunks(samples)])[-1]
    rms = plain["channels"]["O1"]["rms"]
    assert (plain["mains_hz"], record["mains_hz"], record["quality"]) == (None, hz, 1)
    assert record["channels"]["O1"]["rms"] == pytest.approx(rms, rel=0.01)
    assert record["channels"]["O1"]["mains"] == pytest.approx(200 / (200 + rms**2), abs=0.03)


def test_a_blink_stays_good_and_counts_as_an_artefact_for_ten_seconds():
    records = judge(replayed("sim", 18, script="3:blink"))
    shares = [record["channels"]["AF7"]["artifact_share"] for record in records]
    assert {record["quality"] for record in records} == {1}
    assert (shares[0], shares[19], shares[-1]) == (0, pytest.approx(0.2, abs=0.06), 0)


@pytest.mark.parametrize("source", ["sim", "sim:epoc"])
def test_sustained_muscle_is_not_good(source):
    records = judge(replayed(source, 8, script="0:clench:8"))
    assert max(record["quality"] for record in records) < 0.75


def test_an_earlier_stages_verdict_and_a_stall_are_never_good():
    first, *others = chunks(rest(4))
    stall = {"type": "state", "state": "stalled", "t": 4}
    records = judge([header(), first | {"bad": {"O2": "railed"}}, *others, stall], hop=1)
    assert [states(r) for r in records] == [["good", "railed"], ["good"] * 2, ["good"] * 2, ["flat"] * 2]
    assert (records[-1]["quality"], records[-1]["channels"]["O1"]["reason"]) == (0, "stalled")


def test_the_worse_of_the_devices_verdict_and_ours_wins_while_it_is_fresh():
    samples = rest(10)
    samples[1] = 0
    report = contact(2.5, O1={"contact": 0.25, "state": "noisy"}, O2={"contact": 1, "state": "good"})
    records = judge([header(), report, *chunks(samples)], hop=4)
    assert [states(r) for r in records] == [["good", "flat"], ["noisy", "flat"], ["good", "flat"]]
    assert [r["channels"]["O1"]["contact"] for r in records] == [None, 0.25, None]


def test_without_eeg_the_devices_reports_are_passed_on():
    no_eeg, report = {"type": "header", "streams": {}}, contact(1, O1={"contact": 1, "state": "good"})
    passed, stalled = judge([no_eeg, report, {"type": "state", "state": "stalled", "t": 2}])
    assert (passed, stalled["quality"]) == (report, 0)
    with pytest.raises(NeuroError, match="needs EEG"):
        judge([no_eeg])
    with pytest.raises(NeuroError, match="cannot judge"):
        Quality(window=0.1)


@given(st.integers(1, 700), st.sampled_from([0.5, 2]), st.sampled_from([0.3, 3]))
def test_chunk_size_changes_nothing(size, window, hop):
    samples = rest(6)
    samples[0, 200:230] += 200 * np.hanning(30)
    samples[1, 500] = np.nan
    whole, pieces = (judge([header(), *chunks(samples, n)], window=window, hop=hop) for n in (9999, size))
    assert len(whole) > 1
    assert pieces == [record | {"t": pytest.approx(record["t"], abs=1e-9)} for record in whole]


@pytest.mark.parametrize(
    ("path", "lowest", "highest"),
    [
        ("eyes/eegmmidb/S003R01.edf", 0.95, 1),
        ("gestures/OpenBCI_GUI-v6-blinks-jawClench-alpha.txt", 0.95, 1),
        ("devices/muselsl/p300_subject1.csv", 0.95, 1),
        ("eyes/muse/B_01_EO.csv", 0, 0.1),
        ("formats/xdf/muse_s_athena_off_head.xdf", 0, 0),
    ],
)
def test_how_often_a_real_recording_has_three_quarters_of_its_channels_good(
    shared_data, path, lowest, highest
):
    records = judge(replayed(shared_data / path), hop=2)
    assert lowest <= np.mean([record["quality"] >= 0.75 for record in records]) <= highest


@pytest.mark.parametrize(("amplitude", "swamped"), [(600, False), (800, True)])
def test_metrics_trust_no_channel_that_is_noisy_with_mains(amplitude, swamped):
    samples = rest(2) + amplitude * np.sin(2 * np.pi * 50 * np.arange(2 * RATE) / RATE)
    records = [header(), *chunks(samples)]
    (judged,), (measured,) = judge(records), of_type(run_stage(Metrics(), records), "metrics")
    assert judged["quality"] == measured["quality"] == (0 if swamped else 1)
    assert measured["artifacts"] == ({"O1": "mains", "O2": "mains"} if swamped else {})
    assert (measured["relaxation"] is None, "alpha" in measured["spoiled"]) == (swamped, swamped)
    assert measured["alpha"] is not None


def test_the_command_draws_a_line_for_each_window(neuro):
    samples = rest(3)
    samples[1] = 0
    drawn = neuro("quality", "--text", "--hop", "1", input=[header(), *chunks(samples)]).stdout
    assert drawn.count("1/2 good  O2 flat") == 2
