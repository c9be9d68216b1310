import numpy as np
import pytest
from harness import of_type
from hypothesis import given
from hypothesis import strategies as st
from signals import joined, replayed

from neurocli.dsp.artifacts import find_artifacts
from neurocli.stages.base import run_stage
from neurocli.stages.metrics import Metrics

NAMES = ("Fp1", "ch2", "O1")


def background(seconds, rate):
    """Three channels whose power falls with frequency, as EEG's does."""
    length = round(seconds * rate)
    shape = np.sqrt(13 * rate / np.maximum(np.fft.rfftfreq(length, 1 / rate), 1) ** 1.3)
    white = np.random.default_rng(0).standard_normal((3, length))
    return np.arange(length) / rate, np.fft.irfft(np.fft.rfft(white) * shape, length)


def marked_share(x, rate, name, seconds, keep=lambda t: True):
    length = round(seconds * rate)
    starts = [n for n in range(0, len(x) - length + 1, rate // 2) if keep(n / rate + seconds / 2)]
    assert len(starts) > 20
    return np.mean([bool(find_artifacts(x[None, n : n + length], rate, (name,))) for n in starts])


@given(
    st.sampled_from([1, 2, 4, 30]),
    st.sampled_from([100, 128, 250, 2000]),
    st.sampled_from([-1, 1]),
    st.floats(-60_000, 60_000),
    st.sampled_from([50, 60]),
)
def test_a_blink_and_a_twitch_are_found_whatever_the_polarity_offset_and_mains(
    seconds, rate, sign, offset, hz
):
    t, x = background(seconds, rate)
    x += offset + 150 * (hz < rate / 2) * np.sin(2 * np.pi * (hz + 0.05) * t)
    assert find_artifacts(x, rate, NAMES) == {}
    middle = np.abs(t - seconds / 2) < 0.15
    x[1, middle] += sign * 180 * np.hanning(middle.sum())
    x[2, middle] += np.random.default_rng(1).normal(0, 4 * rate**0.5, middle.sum())
    assert find_artifacts(x, rate, NAMES) == {1: "blink", 2: "muscle"}


@pytest.mark.parametrize("rate", [100, 256, 2000])
def test_the_shortest_window_tells_muscle_from_mains(rate):
    t, x = background(0.25, rate)
    x[0] += 200 * np.sin(2 * np.pi * 50 * t + 1)
    x[1] += np.random.default_rng(1).normal(0, 12 * rate**0.5, len(t))
    assert find_artifacts(x, rate, NAMES) == {1: "muscle"}


@pytest.mark.parametrize(("hz", "size"), [(0.8, 120), (1.5, 90), (8.5, 100), (10, 150), (12, 100)])
def test_a_large_rhythm_is_no_artefact(hz, size):
    t, x = background(4, 256)
    assert find_artifacts(x + size * np.sin(2 * np.pi * hz * t), 256, NAMES) == {}


@pytest.mark.parametrize(("source", "seconds"), [("sim", 1), ("sim", 10), ("sim:epoc", 2)])
def test_a_simulated_clench_never_raises_focus(source, seconds):
    def measured(script):
        stage = Metrics(hop=0.125, only=["focus"], use_baseline=False)
        return of_type(run_stage(stage, replayed(source, seconds + 7, script=script)), "metrics")

    rest, clench = measured("none"), measured(f"3.03:clench:{seconds}")
    assert not any(record["artifacts"] for record in rest)
    assert sum(record["focus"] is None for record in clench) > 8 * seconds
    for calm, tense in zip(rest, clench, strict=True):
        assert tense["focus"] is None or tense["focus"] < calm["focus"] + 0.03


@pytest.mark.parametrize("run", [f"S00{subject}R0{run}" for subject in (1, 2, 3) for run in (1, 2)])
def test_real_occipital_eeg_stays_usable_with_eyes_open_or_closed(shared_data, run):
    records = replayed(shared_data / f"eyes/eegmmidb/{run}.edf")
    x = joined(records)[records[0]["streams"]["eeg"]["channels"].index("O1")]
    assert max(marked_share(x, 160, "O1", seconds) for seconds in (2, 4)) < 0.1


def test_deep_sleep_is_no_artefact_even_on_the_forehead(shared_data):
    x = np.loadtxt(shared_data / "sleep/yasa/data_N3_no-spindles_30sec_100Hz.txt")
    assert [marked_share(x * gain, 100, "AF7", seconds) for gain in (1, 2) for seconds in (2, 4)] == [0] * 4
    for number, rate in ((1, 100), (7, 200)):
        x = np.loadtxt(shared_data / f"sleep/dreams/excerpt{number}.txt", skiprows=1)
        stages = np.loadtxt(shared_data / f"sleep/dreams/Hypnogram_excerpt{number}.txt", skiprows=1)
        assert marked_share(x, rate, "AF7", 2, lambda t, stages=stages: stages[int(t // 5)] <= 1) < 0.03


def test_real_blinks_are_marked(shared_data):
    records = replayed(shared_data / "gestures/ear_eog_raw.fif")
    x, start = joined(records), of_type(records, "eeg")[0]["t"]
    middles = [round((r["t"] - start + r["duration"] / 2) * 100) for r in of_type(records, "label")]
    found = [find_artifacts(x[:, n - 100 : n + 100], 100, ("E8",)) for n in middles if n >= 100]
    assert found.count({0: "blink"}) > 0.8 * len(found) > 100


def test_real_clenches_and_flutters_are_marked_through_mains_and_offsets(shared_data):
    x = joined(replayed(shared_data / "gestures/OpenBCI_GUI-v6-blinks-jawClench-alpha.txt"))

    def around(t):
        return find_artifacts(x[:, round(t * 250) - 250 :][:, :500], 250, tuple(f"ch{n}" for n in range(8)))

    assert [around(t).get(2) for t in (8.9, 12.1, 82.4, 84.8)] == ["muscle"] * 4
    assert [around(t).get(0) for t in (5.2, 16, 80.3)] == ["blink"] * 3
    assert np.mean([6 in around(t) for t in range(21, 75)]) < 0.25
