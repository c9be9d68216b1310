"""A pulse's own artefact is no fault, and hides none."""

import numpy as np
import pytest
from harness import of_type
from hypothesis import given
from hypothesis import strategies as st
from signals import header

from neurocli.stages.base import run_stage
from neurocli.stages.blanking import BLANKED, Blanker, filled
from neurocli.stages.metrics.stage import Metrics
from neurocli.stages.quality import Quality
from neurocli.stages.windows import Window

NAMES = ("O1", "O2", "C3", "C4", "P3", "P4")
STATES = ["good", "good", "good", "flat", "noisy", "railed"]
START, SECONDS, RAIL = 1.8e9, 6, 3000


def signal(rate):
    """Plain EEG, strong alpha, mains on an offset; then a dead, a noisy and a railed channel."""
    rng, t = np.random.default_rng(1), np.arange(SECONDS * rate) / rate
    hz = np.fft.rfftfreq(len(t), 1 / rate)
    x = np.fft.irfft(np.fft.rfft(rng.normal(size=(6, len(t)))) / np.maximum(hz, 1) ** 0.75)
    x *= 12 / x.std()
    x[1] += 30 * np.sin(2 * np.pi * 10.3 * t)
    x[2] += 800 + 100 * np.sin(2 * np.pi * 50.03 * t)
    x[3], x[4], x[5] = 7, rng.normal(0, 8 * rate**0.5, len(t)), RAIL
    return x


def stream(rate, period, blanking, size=16, announced=True, late=0):
    """Each pulse rails every channel, `late` samples after its time. Its record comes as it does live."""
    x, pulses = signal(rate), []
    for onset in np.arange(0.5013, SECONDS, period):
        x[:, int(np.ceil(onset * rate)) + late : int(np.ceil((onset + blanking) * rate)) + late] = -RAIL
        pulses.append({"type": "stim", "sent": 1.0, "onset": START + onset, "blanking": blanking})
    records = [header(NAMES, rate, range=[-RAIL, RAIL])]
    for n in range(0, x.shape[1], size):
        while announced and pulses and pulses[0]["onset"] < START + (n + size + 2) / rate:
            records.append(pulses.pop(0))
        records.append({"type": "eeg", "t": START + n / rate, "n": n, "data": x[:, n : n + size].tolist()})
    return records


def judged(records):
    quality = of_type(run_stage(Quality(), records), "quality")
    metrics = of_type(run_stage(Metrics(only=["alpha"], use_baseline=False), records), "metrics")
    assert len(quality) == len(metrics) == 9
    return quality, metrics


@pytest.mark.parametrize("rate", [128, 250, 500])
@pytest.mark.parametrize(
    ("period", "blanking"), [(1, 0.05), (0.02, 0.01), (0.05, 0.01), (0.1, 0.05), (0.5, 0.25), (2.1, 1.05)]
)
def test_each_channel_reads_as_it_would_without_pulses(rate, period, blanking):
    shows_noise = (period - blanking) * rate > 2  # the manual states this limit
    quality, metrics = judged(stream(rate, period, blanking))
    for record in quality:
        for name, state in zip(NAMES, STATES, strict=True):
            assert record["channels"][name]["state"] == state or (state == "noisy" and not shows_noise)
    for record in metrics:
        assert record["bad"] == {"C4": "flat", "P4": "railed"}
        assert record["artifacts"].pop("P3") == "muscle"
        assert "muscle" not in record["artifacts"].values()
        assert record["channels"]["O2"]["alpha"] > 0.5 or blanking > period / 10


def test_the_same_artefact_without_a_pulse_is_a_fault():
    quality, metrics = judged(stream(250, 0.5, 0.05, announced=False))
    assert {record["quality"] for record in quality + metrics} == {0}


@pytest.mark.parametrize("late", [-2, 2])
def test_an_artefact_may_be_two_samples_off(late):
    quality, _ = judged(stream(250, 0.2, 0.02, late=late))
    assert {record["quality"] for record in quality} == {0.5}


def test_chunking_does_not_matter():
    one, *others = (judged(stream(250, 0.13, 0.05, size)) for size in (1, 7, 250))
    assert others == [one, one]


def test_a_window_that_is_nearly_all_pulse_gives_no_number():
    quality, metrics = judged(stream(250, 10, 5.4))
    assert {channel["reason"] for channel in quality[-1]["channels"].values()} == {BLANKED}
    assert (metrics[-1]["alpha"], metrics[-1]["missing"]["alpha"]) == (None, BLANKED)


@pytest.mark.parametrize(
    "change",
    [{"sent": None}, {"blanking": 0}, {"blanking": "1"}, {"onset": None}, {"onset": 1}, {"onset": 1e30}],
)
def test_only_a_sent_pulse_within_the_window_blanks(change):
    blanker, window = Blanker({"rate": 100, "channels": ["a"]}), Window(np.ones((1, 100)), {"t": 10}, {})
    pulse = {"type": "stim", "sent": 1.0, "onset": 9.5, "blanking": 0.1}
    blanker.note(pulse | change)
    assert blanker.clean(window) is window
    blanker.note(pulse)
    assert np.flatnonzero(blanker.mask(10, 100)).tolist() == list(range(47, 62))


@given(st.lists(st.booleans(), min_size=4, max_size=80).filter(lambda bits: not all(bits)))
def test_nothing_of_a_blanked_sample_is_left_and_the_rest_are_untouched(bits):
    blanked = np.array(bits)
    x = np.random.default_rng(0).normal(size=(2, len(bits)))
    result = filled(np.where(blanked, np.nan, x), blanked, 128)
    assert np.isfinite(result).all()
    assert (result[:, ~blanked] == x[:, ~blanked]).all()
