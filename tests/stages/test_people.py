"""Merged streams: each person's metrics on one clock, their coherence, and the gate's rules for both."""

import os
import signal

import numpy as np
import pytest
from harness import of_type, wait_for
from scipy.signal import butter, coherence, sosfiltfilt

import neurocli
from neurocli.dsp.coupling import coherence_between
from neurocli.errors import NeuroError

FINE = 1000


def rhythm(seed, seconds=41):
    noise = np.random.default_rng(seed).normal(size=seconds * FINE)
    wave = sosfiltfilt(butter(2, (7, 14), "bandpass", fs=FINE, output="sos"), noise)
    return 15 * wave / wave.std()


def person(name, rate, wave, hum=0.0, drift=0.0, lost=(0, 0), seconds=40):
    t = 0.013 * len(name) + np.arange(seconds * rate) / rate * (1 + drift)
    x = np.interp(t, np.arange(len(wave)) / FINE, wave) + np.random.default_rng(rate + ord(name)).normal(
        0, 3, (2, len(t))
    )
    x += hum * (np.sin(2 * np.pi * 60.03 * t) + 0.2 * np.sin(2 * np.pi * 120.06 * t))
    header = {"type": "header", "streams": {"eeg": {"rate": rate, "channels": ["O1", "O2"]}}}
    chunks = [
        {"type": "merged", "person": name, "of": "eeg", "t": t[n], "n": n, "data": x[:, n : n + 25].tolist()}
        for n in range(0, len(t), 25)
        if not lost[0] <= t[n] < lost[1]
    ]
    return name, header, chunks


def together(*people):
    header = {"type": "header", "streams": {}, "people": {name: own for name, own, _ in people}}
    return [header, *sorted((c for *_, chunks in people for c in chunks), key=lambda c: c["t"])]


def measured(*people, options=""):
    return of_type(neurocli.run(f"metrics --only alpha {options}", together(*people)), "metrics")


def test_coherence_between_two_rows_is_scipys():
    x = np.random.default_rng(0).normal(size=(2, 1, 1024))
    x[1] += x[0]
    f, expected = coherence(x[0, 0], x[1, 0], 256, nperseg=256)
    (found,) = coherence_between((x[0], x[1]), (256, 256), [(8, 13)])
    assert found == pytest.approx(expected[(f >= 8) & (f < 13)].mean(), abs=0.01)


def test_a_shared_rhythm_is_coherent_across_rates_and_drift():
    rows = measured(person("a", 256, rhythm(1)), person("b", 200, rhythm(1), drift=2e-3))
    assert np.diff([row["t"] for row in rows]) == pytest.approx(0.5)
    assert min(row["coherence"] for row in rows[1:-1]) > 0.85
    assert np.mean([row["coherence_shifted"] for row in rows[10:-1]]) < 0.3


def test_shared_hum_makes_no_coherence_even_where_it_aliases_into_alpha():
    quiet, humming = (
        measured(person("a", 128, rhythm(1), hum), person("b", 128, rhythm(2), hum), options="--summary")[0]
        for hum in (0, 40)
    )
    for key in ("coherence", "coherence_theta", "coherence_beta"):
        assert humming[key] == pytest.approx(quiet[key], abs=0.01)
        assert humming[key] < 0.25


def test_each_has_their_own_values_and_a_gap_or_an_end_is_only_theirs():
    people = person("a", 256, rhythm(1)), person("b", 200, 0 * rhythm(2), lost=(10, 15), seconds=30)
    at = {row["t"]: row for row in measured(*people, options="--smooth 1s")}
    assert at[8]["people"]["a"]["alpha"] > 0.5 > 0.2 > at[8]["people"]["b"]["alpha"]
    for t in (12, 16, 35):
        assert at[t]["people"]["a"]["alpha"] > 0.5
        assert at[t]["people"]["b"]["alpha"] is at[t]["coherence"] is None
    condition = "a.O1.alpha > 0.3 and b.alpha < 0.3 and z(a.alpha) > -9"
    triggers = of_type(neurocli.run(f"metrics | when '{condition}' --each", together(*people)), "trigger")
    assert triggers and all(17 <= one["t"] <= 30 for one in triggers)


def test_a_condition_is_not_held_across_a_gap_in_both():
    people = (person(name, 128, rhythm(1), lost=(5, 20), seconds=25) for name in "ab")
    assert not of_type(neurocli.run("metrics | when 'a.alpha > 0' --for 6s", together(*people)), "trigger")


@pytest.mark.parametrize(
    "stages", ["psd", "filter --band 1-30", "record", "export - out.edf", "metrics | record"]
)
def test_what_is_for_one_person_refuses_it(stages, home):
    with pytest.raises(NeuroError, match="merged stream"):
        neurocli.run(stages, together(*(person(name, 128, rhythm(1), seconds=4) for name in "ab")))
    assert not list(home.rglob("*.jsonl"))


def test_two_sessions_from_the_shell(neuro):
    for name, subject in (("a", "p1"), ("b", "p2")):
        neuro("start", "sim", "-s", name, "--subject", subject)
    loop = neuro.spawn(
        "run", "stream -s a -s b | metrics --only alpha --pass | when 'a.alpha > 0' --each --pass"
    )
    both = loop.next("metrics", lambda row: row["people"]["b"]["alpha"] is not None)

    def marked_while_neither_lags():
        """The clock of a simulator that is held up stands still."""
        marks = neuro("label", "go", "--all").records
        assert [one["session"] for one in marks] == ["a", "b"]
        return marks[0]["t"] == pytest.approx(marks[1]["t"], abs=0.05)

    wait_for(marked_while_neither_lags, "labels at the same time")
    assert [one["session"] for one in both["sessions"]] == ["a", "b"]

    neuro.sh("neuro stream -s a -s b --last 3s > both.jsonl")
    assert neuro("metrics", "both.jsonl", "--summary").of("metrics")[0]["people"].keys() == {"a", "b"}
    assert "merged stream" in neuro("start", "both.jsonl", "-s", "c", status=2).stderr

    driver = neuro("status", "-s", "b").record["driver_pid"]
    os.kill(driver, signal.SIGSTOP)
    try:
        loop.next("metrics", lambda row: row["people"]["b"]["alpha"] is None and row["people"]["a"]["alpha"])
    finally:
        os.kill(driver, signal.SIGCONT)
    neuro("stop", "-s", "b")
    loop.next("metrics", lambda row: row["people"]["b"]["missing"].get("alpha") == "stopped")
    neuro("stop", "-s", "a")
    loop.finish()
