import numpy as np
import pytest
from harness import of_type
from hypothesis import given
from hypothesis import strategies as st
from signals import RATE, chunks, header, joined, noise, replayed

from neurocli.stages.base import run_stage
from neurocli.stages.metrics import Metrics

BANDS = {"delta": (1, 4), "theta": (4, 8), "alpha": (8, 13), "beta": (13, 30), "gamma": (30, 50)}


def measure(records, **settings):
    return of_type(run_stage(Metrics(**settings), records), "metrics")


def table(metrics):
    return [[m["t"], m["n"], *(c["alpha_abs"] for c in m["channels"].values())] for m in metrics]


@pytest.mark.parametrize("subject", ["S001", "S002", "S003"])
def test_closing_the_eyes_raises_occipital_alpha(shared_data, subject):
    opened, closed = (
        measure(replayed(shared_data / f"eyes/eegmmidb/{subject}R0{run}.edf"), hop=2) for run in (1, 2)
    )
    for channel in ("O1", "Oz", "O2"):
        for key in ("alpha", "alpha_abs"):
            before, after = (np.mean([m["channels"][channel][key] for m in run]) for run in (opened, closed))
            assert after > before


@pytest.mark.parametrize(("subject", "window"), [("S001", 2), ("S002", 5), ("S003", 1)])
def test_band_power_is_scipys_welch(shared_data, subject, window):
    import mne
    from scipy.signal import welch

    path = shared_data / f"eyes/eegmmidb/{subject}R02.edf"
    samples = mne.io.read_raw(path, verbose="error").get_data() * 1e6
    metrics = measure(replayed(path, 50), window=window, hop=7)
    assert len(metrics) >= 7
    for record in metrics:
        stop = record["n"] + 1
        f, density = welch(samples[:, stop - 160 * window : stop], 160, nperseg=160 * min(window, 2))
        power = {band: density[:, (f >= lo) & (f < hi)].sum(1) * f[1] for band, (lo, hi) in BANDS.items()}
        for band, expected in power.items():
            ours = np.array([[c[f"{band}_abs"], c[band]] for c in record["channels"].values()]).T
            np.testing.assert_allclose(ours, [expected, expected / sum(power.values())], rtol=1e-4)
            assert record[f"{band}_abs"] == pytest.approx(expected.mean(), rel=1e-4)


@given(st.integers(1, 700), st.sampled_from([0.5, 2, 3]), st.sampled_from([0.1, 0.5, 4]))
def test_chunk_size_changes_nothing(size, window, hop):
    samples = noise(8)
    whole, pieces = (measure([header(), *chunks(samples, n)], window=window, hop=hop) for n in (9999, size))
    assert len(whole) > 1
    np.testing.assert_allclose(table(pieces), table(whole), rtol=1e-9)


def test_speed_and_chunk_size_of_a_replay_change_nothing():
    fastest = replayed("sim", 6)
    for other in (replayed("sim", 6, speed=10), replayed("sim", 6, chunk=7)):
        np.testing.assert_array_equal(joined(other), joined(fastest))
        assert table(measure(other)) == table(measure(fastest))


@pytest.mark.parametrize(
    ("stretch", "value", "reason"),
    [(slice(None), 7, "flat"), (slice(40), 500, "railed"), (slice(1), np.nan, "samples missing")],
)
def test_a_faulty_channel_is_null_with_its_reason(stretch, value, reason):
    samples = noise(2)
    samples[0, stretch] = value
    (record,) = measure([header(range=[-500, 500]), *chunks(samples)])
    assert record["channels"]["O1"]["alpha"] is None
    assert record["channels"]["O1"]["missing"]["alpha"] == reason
    assert (record["alpha"], record["quality"]) == (record["channels"]["O2"]["alpha"], 0.5)
    (alone,) = measure([header(["O1"], range=[-500, 500]), *chunks(samples[:1])])
    assert (alone["alpha"], alone["missing"]["alpha"], alone["quality"]) == (None, reason, 0)


@pytest.mark.parametrize("between", [[], [{"type": "gap", "t": 3, "stream": "eeg"}], [header()]])
def test_no_window_spans_a_break(between):
    metrics = measure([header(), *chunks(noise(3)), *between, *chunks(noise(2), start=10)], hop=1)
    assert [m["t"] + 1 / RATE for m in metrics] == [2, 3, 12]
