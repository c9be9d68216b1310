import numpy as np
import pytest
from harness import of_type, to_jsonl
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import butter, hilbert, sosfiltfilt
from signals import header

from neurocli.api import files
from neurocli.errors import NeuroError, UsageError
from neurocli.stages.base import run_stage
from neurocli.stages.filter import Filter
from neurocli.stages.phase import Phase, PhaseScore, parse_amplitude, parse_angle
from neurocli.stages.phase_tracker import derivation_rows
from neurocli.stages.quality import Quality


def wave(seconds=8, rate=128, hz=10.3, noise=1.0, seed=0):
    t = np.arange(round(seconds * rate)) / rate
    return 30 * np.cos(2 * np.pi * hz * t) + np.random.default_rng(seed).normal(0, noise, len(t))


def stream(x, rate=128, size=64, names=("O1",), **info):
    x = np.atleast_2d(x)
    starts = range(0, x.shape[1], size)
    chunks = [{"type": "eeg", "t": n / rate, "n": n, "data": x[:, n : n + size].tolist()} for n in starts]
    return [header(names, rate, **info), *chunks]


def triggers(records, band=(8, 12), **options):
    stage = Phase(band, **{"min_amplitude": "0"} | options)
    return of_type(run_stage(stage, records), "trigger")


def column(records, key="at"):
    return np.array([record[key] for record in records])


def errors(found, hz=10.3, at=0):
    return (column(found) * hz * 360 - at + 180) % 360 - 180


@pytest.mark.parametrize(
    ("rate", "band", "hz", "at", "seconds"),
    [
        (128, (8, 12), 10.3, 0, 10),
        (256, (8, 12), 9.1, 90, 10),
        (2000, (8, 12), 11, 180, 10),
        (128, (30, 45), 38, 0, 6),
        (500, (0.5, 2), 0.9, 270, 70),
    ],
)
def test_each_cycle_gets_one_trigger_at_its_phase_despite_an_offset(rate, band, hz, at, seconds):
    size = 0.1 if hz > 30 else 1  # 30 µV at that frequency is muscle
    found = triggers(stream(size * wave(seconds, rate, hz) + 40_000, rate, 500), band, at=at)
    assert len(found) > 0.6 * seconds * hz
    assert np.diff(column(found)) * hz == pytest.approx(1, abs=0.1)
    assert np.abs(errors(found, hz, at)).mean() < 4
    assert (column(found) - column(found, "t") >= 0.05).all()
    assert column(found, "t") == pytest.approx(column(found, "n") / rate)
    assert found[-1]["values"] == pytest.approx({"amplitude": 30 * size, "frequency": hz}, rel=0.2)


@settings(max_examples=12)
@given(st.integers(0, 99), st.sampled_from([128, 600]), st.integers(3, 900), st.floats(0.4, 1))
def test_neither_chunks_nor_a_cut_change_a_trigger(seed, rate, size, share):
    x = wave(6, rate, noise=15, seed=seed)
    x[3 * rate], x[4 * rate : round(4.2 * rate)] = np.nan, 7
    whole = triggers(stream(x, rate, len(x)), min_amplitude="50%")
    cut = round(share * len(x))
    part, earlier = (
        triggers(stream(x[:cut], rate, size), min_amplitude="50%"),
        [r for r in whole if r["n"] < cut],
    )
    assert whole
    assert part == earlier


@pytest.mark.parametrize("fault", ["flat", "railed", "missing", "bad", "gap", "jump", "pop"])
def test_a_fault_gives_no_trigger_until_the_forecast_rests_on_good_samples(fault):
    x, begin, end = wave(12), 512, 704
    x[begin:end] = {"flat": 0, "railed": 1000, "missing": np.nan}.get(fault, x[begin:end])
    if fault == "pop":
        x[end:] += 500
    records = stream(x, range=[-1000, 1000])
    if fault == "bad":
        records[9:12] = [{**chunk, "bad": {"O1": "railed"}} for chunk in records[9:12]]
    elif fault == "jump":
        del records[9:12]
    elif fault == "gap":
        records.insert(12, {"type": "gap", "t": end / 128, "stream": "eeg", "duration": 0})
    found = triggers(records)
    n = column(found, "n")
    first = end if fault in ("gap", "pop") else begin + 4 * (fault == "flat")
    assert not ((n >= first) & (n < end + 48)).any()
    assert (n > end).sum() > 30
    assert np.abs(errors(found)[n > end]).mean() < 8


@pytest.mark.parametrize("spoiler", ["mains", "muscle", "contact"])
@pytest.mark.parametrize("size", [12, 700])
def test_no_trigger_comes_while_quality_calls_a_channel_bad(spoiler, size):
    x, spoiled = wave(18, 256), slice(6 * 256, 11 * 256)
    neighbour = np.random.default_rng(1).normal(0, 3, len(x))
    spoilers = {"mains": 40 * wave(18, 256, 50, noise=0), "muscle": 30 * neighbour, "contact": 0 * x}
    neighbour[spoiled] += spoilers[spoiler][spoiled]
    records = stream([x, neighbour, 0 * x], 256, size, ("O1", "O2", "unused"))
    if spoiler == "contact":
        report = {"type": "quality", "vendor": "x", "t": 6.0, "channels": {"O2": {"contact": 0.1}}}
        records.insert(1, report)
    verdicts = [v for v in of_type(run_stage(Quality(), records), "quality") if "n" in v]
    is_good = np.array([verdict["channels"]["O2"]["state"] == "good" for verdict in verdicts])
    n = column(triggers(records, channel="O1-O2"), "n")
    assert (~is_good).sum() > 6 and (n < 6 * 256).sum() > 20 and (n > 14 * 256).sum() > 20
    assert is_good[np.searchsorted(column(verdicts, "n"), n, "right") - 1].all()


def test_an_unworn_muse_gives_no_trigger(shared_data):
    records = list(files.read(str(shared_data / "formats/xdf/muse_s_athena_off_head.xdf")))
    assert [triggers(records, (0.5, 2), channel=name) for name in ("TP9", "AF7", "AF8", "TP10")] == [[]] * 4


def test_a_filter_that_shifts_the_phase_is_refused():
    def filtered(**settings):
        return list(run_stage(Filter(**settings), stream(wave())))

    assert np.abs(errors(triggers(filtered(notch=[50])))).mean() < 4
    with pytest.raises(UsageError, match=r"shifts the phase by up to \d+°"):
        triggers(filtered(highpass=8, lowpass=12))


def test_loud_mains_hum_does_not_move_the_triggers():
    found = triggers(stream(wave(12, 256) / 3 + 20 * wave(12, 256, 50, noise=0), 256))
    assert len(found) > 90
    assert np.abs(errors(found)).mean() < 8


def test_amplitude_and_interval_thin_the_triggers():
    x = wave(20) * np.where(np.arange(2560) // 256 % 2, 1, 0.3)
    for options in ({"min_amplitude": "20"}, {"min_amplitude": "60%"}):
        late = [t for t in column(triggers(stream(x), **options), "t") if t > 5]
        assert len(late) > 30
        assert np.mean([(t - 0.1) // 2 % 2 for t in late]) > 0.9
    assert np.diff(column(triggers(stream(x), min_interval=1))) == pytest.approx(1.06, abs=0.06)
    assert len(triggers(stream(wave(noise=0)), min_amplitude="50%")) > 50


def test_a_laplacian_removes_what_the_neighbours_share():
    common, names = 3 * wave(hz=9, seed=1), ("C3", "FC1", "CP1")
    records = stream([wave() + common, common, common], names=names)
    assert np.abs(errors(triggers(records, channel="c3-FC1,CP1"))).mean() < 4
    assert triggers(records, channel="FC1-CP1") == []
    assert triggers(stream([wave(), common, 0 * common], names=names), channel="C3-FC1,CP1") == []
    assert derivation_rows("C3-A1", ["C3", "A1", "C3-A1"]) == [2]
    assert derivation_rows("C3-A1-C4-A1", ["C3-A1", "C4-A1"]) == [0, 1]


@pytest.mark.parametrize(
    ("attempt", "hint"),
    [
        (lambda: parse_angle("nan"), "trough"),
        (lambda: parse_angle("400"), "-360 to 360"),
        (lambda: parse_amplitude("100%"), "50%"),
        (lambda: parse_amplitude("-1"), "50%"),
        (lambda: triggers([header()]), "O1, O2"),
        (lambda: triggers([header()], channel="O1-Cz"), "O1, O2"),
        (lambda: triggers([header()], channel="O1-O1"), "Laplacian"),
        (lambda: triggers([header()], (8, 64)), "below 64"),
        (lambda: triggers([header()], (0, 4)), "0.5-2"),
        (lambda: triggers([header()], lead=20), "50ms"),
    ],
)
def test_bad_settings_are_refused_with_the_choices(attempt, hint):
    with pytest.raises(UsageError) as refusal:
        attempt()
    assert hint in refusal.value.hint


def test_the_command_passes_metrics_warns_once_and_needs_no_scipy(neuro):
    first, *rest = stream(wave())
    metrics = {"type": "metrics", "t": 8, "alpha": 0.5}
    records = [{**first, "live": True}, *rest, metrics]
    result = neuro("phase", "--at", "trough", input=records, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert result.records[0]["phase"].items() >= {"channel": "O1", "at": 180, "lead": 0.07}.items()
    assert result.records[-1] == metrics
    assert np.abs(errors(result.of("trigger"), at=180)).mean() < 4
    assert result.stderr.count("raise --lead") == 1
    assert "numpy" in result.stderr and "scipy" not in result.stderr


def test_evaluate_draws_its_score(neuro, tmp_path):
    (tmp_path / "a.jsonl").write_text(to_jsonl(stream(wave())))
    page = neuro("phase", "--evaluate", "a.jsonl", "--min-amplitude", "900", "--text").stdout
    assert all(part in page for part in ("O1 8–12 Hz at 0°", "mean absolute error", "ungated", "█"))
    with pytest.raises(NeuroError, match="too little good signal"):
        list(run_stage(PhaseScore(), stream(np.zeros(999))))


def test_eyes_closed_alpha_is_hit_within_18_degrees(shared_data):
    means = []
    for person in (1, 2, 3):
        records = list(files.read(str(shared_data / f"eyes/eegmmidb/S00{person}R02.edf")))
        row = records[0]["streams"]["eeg"]["channels"].index("O1")
        x = np.concatenate([chunk["data"][row] for chunk in of_type(records, "eeg")])
        analytic = hilbert(sosfiltfilt(butter(2, (8, 12), "bandpass", fs=160, output="sos"), x))
        chosen = {"channel": "O1", "lead": 0.02}
        times = (
            column(of_type(run_stage(Phase(**chosen), records), "trigger")) - of_type(records, "eeg")[0]["t"]
        )
        times = times[(times >= 5) & (times <= 59)]
        assert len(times) >= 54
        means.append(np.abs(np.angle(np.interp(times * 160, np.arange(len(x)), analytic), deg=True)).mean())
        (score,) = of_type(run_stage(PhaseScore(**chosen), records), "phase_score")
        assert score["gated"]["mean_abs_error"] == pytest.approx(means[-1], abs=2)
        assert score["ungated"]["mean_abs_error"] > score["gated"]["mean_abs_error"]
    assert np.mean(means) <= 18
