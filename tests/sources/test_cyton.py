"""BrainFlow's real Cyton driver, the daemon and an emulated board, through the faults of the field."""

import os
import signal
import time
from importlib.metadata import version
from itertools import islice, pairwise

import numpy as np
import pytest
from cyton_emulator import MICROVOLTS_PER_COUNT, Cyton, counts, indices
from harness import again_if_stalled, of_type, wait_for
from signals import joined
from stim_rig import Rig

import neurocli
from neurocli.api import doctor


def status_when(condition, session=None):
    def met():
        time.sleep(0.1)  # these waits are long, and each look costs CPU
        return condition(status := neurocli.status(session)) and status

    return wait_for(met, "a status")


def goes_on(seconds, session=None):
    before = neurocli.status(session)
    more = seconds * before["streams"]["eeg"]["rate"]
    return status_when(lambda status: status["samples"] > before["samples"] + more, session)


def so_far():
    return list(neurocli.subscribe(last=60, duration=0.2))


def numbers(records):
    return np.concatenate([r["n"] + np.arange(len(r["data"][0])) for r in of_type(records, "eeg")])


def times(records, rate=250):
    return np.concatenate([r["t"] + np.arange(len(r["data"][0])) / rate for r in of_type(records, "eeg")])


def eeg_gaps(records):
    return [gap for gap in of_type(records, "gap") if gap["stream"] == "eeg"]


def assert_exact(eeg):
    sent = np.array([counts(index, len(eeg)) for index in indices(eeg).tolist()]).T
    assert np.array_equal(eeg, sent * MICROVOLTS_PER_COUNT)


@pytest.mark.parametrize(("daisy", "rate", "wrap"), [(False, 250, 256), (True, 125, 128)])
def test_samples_are_exact_and_losses_are_counted_across_the_wrap(neuro, daisy, rate, wrap):
    names = [f"E{i}" for i in range(15 if daisy else 7)]
    with Cyton(daisy) as board:
        neurocli.start(board.source, options={"channels": ",".join(["cz", *names])})
        edge = (board.index // wrap + 2) * wrap
        board.lose = lambda index: edge - 3 <= index < edge + 4
        wait_for(lambda: board.index > edge + 20)
        status = goes_on(0.3)
        records = so_far()
    header, eeg = records[0], joined(records)
    assert (header["driver"], header["live"]) == (f"brainflow {version('brainflow')}", True)
    assert header["streams"]["eeg"]["channels"] == ["Cz", *names]
    assert header["streams"]["eeg"]["range"] == [-187_500, 187_500]
    assert_exact(eeg)
    assert len(set(indices(eeg) - numbers(records))) == 1
    assert [step for step in np.diff(indices(eeg)) if step != 1] == [8]
    assert [gap["duration"] for gap in eeg_gaps(records)] == [pytest.approx(7 / rate, abs=0.5 / rate)]
    assert status["lost_samples"] == 7
    assert header["streams"]["motion"]["units"] == ["g"] * 3
    motion = joined(records, "motion")
    assert motion.shape[1] == pytest.approx(eeg.shape[1] * 25 / rate, abs=8)
    assert np.allclose(motion.T, [0.01, -0.02, 1])


@again_if_stalled
def test_a_silent_board_stalls_disarms_and_comes_back_into_the_same_recording(neuro):
    with Cyton() as board, Rig(neuro) as rig:
        first = neurocli.start(board.source)
        neuro("record", "night.jsonl", "--background")
        rig.arm()
        rig.fires()
        status_when(lambda status: status["metrics"])
        neuro.stalls_caused += 1
        board.on = False
        assert status_when(lambda status: status["state"] == "stalled")["metrics"] is None
        rig.is_stopped_by("stalled")
        assert status_when(lambda status: status["reconnections"])["state"] == "connecting"
        assert [check["result"] for check in doctor.signal(None)] == ["fail"]
        joining = neurocli.subscribe()
        assert [record.get("state") for record in islice(joining, 3)] == [None, "stalled", "connecting"]
        joining.close()
        board.on = True
        status_when(lambda status: status["state"] == "streaming")
        back = goes_on(0.5)
        assert (back["sid"], back["pid"]) == (first["sid"], first["pid"])
        rig.refuses("not-armed")
        findings = " ".join(check["detail"] for check in doctor.signal(None))
        assert "was away for" in findings and "were lost" not in findings
        assert back["lost_samples"] == back["outage_samples"] > 0
        neurocli.stop()
    records = list(neurocli.read(neuro.cwd / "night.jsonl"))
    (gap,), eeg = eeg_gaps(records), joined(records)
    assert (gap["reason"], len(of_type(records, "header"))) == ("the device reconnected", 1)
    states = [record["state"] for record in of_type(records, "state")]
    assert states[-4:] == ["stalled", "connecting", "streaming", "stopped"]
    assert_exact(eeg)
    assert gap["duration"] == pytest.approx(np.diff(indices(eeg)).max() / 250, abs=0.5)
    assert np.diff(numbers(records)).max() / 250 == pytest.approx(gap["duration"], abs=0.5)
    assert np.diff(numbers(records)).min() == 1 and np.diff(times(records)).min() > 0


def test_a_link_that_holds_samples_back_loses_none_and_kill_9_frees_the_port(neuro):
    with Cyton() as board:
        old = neurocli.start(board.source)
        goes_on(1)
        board.holding = True
        status_when(lambda status: status["state"] == "stalled")
        board.holding = False
        goes_on(3)
        records = so_far()
        assert not eeg_gaps(records)
        assert set(np.diff(indices(joined(records)))) == set(np.diff(numbers(records))) == {1}

        os.kill(old["pid"], signal.SIGKILL)
        new = neuro("start", board.source, "--channels", "a,b,c,d,e,f,g,h").record
        assert new["streams"]["eeg"]["channels"] == list("abcdefgh")
        assert new["state"] == "streaming" and new["sid"] != old["sid"]
        assert_exact(joined(so_far()))


def test_bursts_keep_even_times_and_warnings_name_the_timer_and_the_true_rate(neuro):
    with Cyton(speed=1.1) as board:
        board.burst = 0.5
        neurocli.start(board.source)
        bursts, rate = status_when(lambda status: len(status["warnings"]) == 2)["warnings"]
        records = so_far()
    assert "serial latency timer" in bursts and "not the declared 250 Hz" in rate
    # At one burst of 4 kB in 0.5 s, a pty cannot make up for a stall.
    assert not eeg_gaps(records) or "stalled" in [record["state"] for record in of_type(records, "state")]
    steps = np.diff(times(records))[np.diff(numbers(records)) == 1]
    assert len(steps) >= len(numbers(records)) - 1 - len(eeg_gaps(records))
    assert np.abs(steps * 250 - 1).max() < 0.26


def test_a_killed_or_hung_driver_is_replaced_and_disturbs_no_other_session(neuro):
    with Cyton(daisy=True) as board:
        board.burst = 0.12
        other = neurocli.start(board.source, "other", options={"streams": "eeg"})
        first = neurocli.start("synthetic")
        seen = [first["driver_pid"]]
        for how in (signal.SIGKILL, signal.SIGSTOP):
            os.kill(seen[-1], how)
            back = status_when(lambda s: s["state"] == "streaming" and s["driver_pid"] not in (*seen, None))
            assert (back["sid"], back["pid"]) == (first["sid"], first["pid"])
            seen.append(back["driver_pid"])
        after = goes_on(0.1, "other")
        records = so_far()
    assert (after["driver_pid"], after["lost_samples"]) == (other["driver_pid"], 0)
    assert [gap["reason"] for gap in eeg_gaps(records)] == ["the device reconnected"] * 2
    assert all(a < b for a, b in pairwise(times(records)))
    assert not {process.pid for process in neuro.processes()} & set(seen[:-1])


def test_reconnection_ends_at_an_error_that_trying_again_cannot_mend(neuro):
    site = neuro.cwd / "site"
    site.mkdir()
    neuro.env["PYTHONPATH"] = str(site)
    driver = neuro("start", "synthetic").record["driver_pid"]
    (site / "brainflow.py").write_text(
        "import neurocli\nraise neurocli.NeuroError('revoked', 'no longer allowed')"
    )
    os.kill(driver, signal.SIGKILL)
    status = wait_for(lambda: (status := neurocli.status())["state"] == "stopped" and status)
    assert (status["reason"], status["reconnections"]) == ("no longer allowed", 1)
