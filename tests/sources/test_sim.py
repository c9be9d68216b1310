import numpy as np
import pytest
from harness import of_type
from signals import joined, replayed

from neurocli.errors import UsageError


def during(samples, rate, label):
    return samples[:, round(label["t"] * rate) : round((label["t"] + label.get("duration", 5)) * rate)]


def power(samples, rate, low, high):
    f = np.fft.rfftfreq(samples.shape[1], 1 / rate)
    spectrum = np.abs(np.fft.rfft(samples) / samples.shape[1]) ** 2
    return spectrum[:, (f >= low) & (f < high)].sum()


def test_the_seed_decides_the_person():
    first, again, other = (joined(replayed("sim", 3, seed=seed)) for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@pytest.mark.parametrize(
    ("name", "shape"), [("sim", (4, 512)), ("sim:epoc", (14, 512)), ("sim:64x1000", (64, 2000))]
)
def test_montages(name, shape):
    assert joined(replayed(name, 2)).shape == shape


@pytest.mark.parametrize("seed", range(3))
def test_the_signals_do_what_the_labels_say(seed):
    records = replayed("sim", 60, seed=seed)
    eeg, motion, ppg = (joined(records, stream) for stream in ("eeg", "motion", "ppg"))

    def stretches(text, samples=eeg, rate=256):
        found = [during(samples, rate, label) for label in of_type(records, "label") if label["text"] == text]
        assert found, text
        return found

    closed = stretches("eyes closed")
    assert min(power(x, 256, 8, 13) for x in closed) > 4 * max(
        power(x, 256, 8, 13) for x in stretches("eyes open")
    )
    assert min(x[1].max() for x in stretches("blink")) > 100 > max(x[1].max() for x in closed)
    assert power(stretches("clench")[0], 256, 30, 100) > 20 * power(closed[0], 256, 30, 100)
    assert power(closed[0], 256, 1, 4) > 5 * power(closed[0], 256, 31, 34)
    assert np.abs(stretches("nod", motion, 52)[0][4]).max() > 50
    assert np.abs(stretches("eyes closed", motion, 52)[0][3:]).max() < 5
    (pulse,) = [label for label in of_type(records, "label") if label["text"] == "pulse"]
    beats = np.abs(np.fft.rfft(ppg[1] - ppg[1].mean())).argmax()
    assert beats == pulse["context"]["bpm"]


def test_a_script_replaces_the_routine():
    records = replayed("sim", 4, script="1:flat:1,2:railed:1")
    texts = [label["text"] for label in of_type(records, "label")]
    assert texts == ["pulse", "eyes open", "flat", "railed"]
    assert joined(records)[0, 256:768].tolist() == [0] * 256 + [1000] * 256


@pytest.mark.parametrize(
    ("name", "options"),
    [("sim:0x9", {}), ("sim", {"seed": "x"}), ("sim", {"sede": 1}), ("sim", {"script": "1:fly"})],
)
def test_bad_settings_are_usage_errors(name, options):
    with pytest.raises(UsageError):
        replayed(name, 1, **options)
