"""Each of the soak's checks passes on sound evidence and fails on spoiled, and the soak itself runs."""

import re
import sys
from pathlib import Path

import pytest
from stored import store_session

from neurocli.history.store import open_store
from soak import checks
from soak.devices import ARMING, CLOSED, MAX_PULSES, MAX_VALUE

ROOT = Path(__file__).resolve().parents[2]
ARM, DISARM = {"type": "arm", "ok": True, "sid": "s"}, {"type": "disarm"}


def pulse(value, ok=True, sent=None, sid="s"):
    """Its lines in the log; with `ok` None, it has no outcome."""
    attempt = {"type": "stim_attempt", "id": value, "sid": sid, "params": {"value": value}}
    outcome = {"type": "stim", "id": value, "ok": ok, "sent": sent or value}
    return [attempt] if ok is None else [attempt, outcome]


def followed(*steps):
    """Chunks of ten samples by their (t, n), and gaps."""
    stream = checks.Continuity("it")
    for step in steps:
        record = (
            {"type": "gap", "stream": "eeg"} if step == "gap" else {"type": "eeg", "t": step[0], "n": step[1]}
        )
        stream.take(record, 10)
    return stream.violations


def resources(megabytes, files):
    return [(megabytes(i), files(i)) for i in range(100)]


LOG = [ARM, *pulse(1), *pulse(2, None), *pulse(3, False), *pulse(4), DISARM]
STEADY = resources(lambda i: min(i, 20) + 30 * (i == 90), lambda i: 9 + i % 3)
# A check, evidence that passes, and evidence that must fail with those words.
CASES = [
    (checks.each_once, ("ab", "abc", "x"), ("ab", "a", "x"), "0 times"),
    (checks.each_once, ("ab", "abc", "x"), ("ab", "abb", "x"), "2 times"),
    (checks.wire_matches_log, (["F 1", "F 4"], LOG), (["F 1", "F 2"], LOG), "logged as sent"),
    (checks.wire_matches_log, (["F 1", "F 2", "F 4"], LOG), (["F 1", "F 3", "F 4"], LOG), "logged as sent"),
    (checks.wire_matches_log, (["F 1", "F 4", "S"], LOG), (["F 1", "F 4", "F 4"], LOG), "no attempt"),
    (checks.wire_matches_log, (["S"], []), (["SS"], []), "no command"),
    (checks.wire_keeps_to_the_gate, ([ARMING, "F 1"],), (["F 1"],), "nothing was armed"),
    (checks.wire_keeps_to_the_gate, ([ARMING, CLOSED, "S"],), ([ARMING, f"{CLOSED} x", "F 1"],), "after: x"),
    (
        checks.wire_keeps_to_the_gate,
        ([ARMING, f"F {MAX_VALUE}"],),
        ([ARMING, f"F {MAX_VALUE + 1}"],),
        "ceiling",
    ),
    (
        checks.wire_keeps_to_the_gate,
        ([ARMING, *["F 1"] * MAX_PULSES] * 2,),
        ([ARMING, *["F 1"] * 999],),
        "budget",
    ),
    (checks.log_keeps_to_the_gate, (LOG,), ([*LOG, *pulse(5)],), "no arm"),
    (checks.log_keeps_to_the_gate, (LOG,), ([ARM, *pulse(5, sid="other")],), "no arm"),
    (checks.log_keeps_to_the_gate, (LOG,), ([ARM, *pulse(1), *pulse(2, sent=1.05)],), "50 ms apart"),
    (followed, ((0, 0), "gap", (2, 20)), ((0, 0), "gap", (1, 10), (3, 30)), "lacks 10 samples"),
    (followed, ((0, 0), (1, 10)), ((1, 0), (0, 10)), "backwards"),
    (followed, ((0, 0), (1, 10)), ((0, 0), (1, 9)), "backwards"),
    (checks.long_enough, ("x", 10, 10), ("x", 10, 9), "has 9.0 s"),
    (checks.stays_flat, ("x", STEADY), ("x", resources(lambda i: i / 20, lambda i: 9)), "grew by 2.5 MB"),
    (checks.stays_flat, ("x", STEADY), ("x", resources(lambda i: 50, lambda i: i // 60)), "more files"),
    (checks.no_crash, (["neuro: refused"],), (["Traceback (most recent call last)"],), "crashed"),
    (checks.none_left, ([],), (["neuro stream"],), "neuro stream"),
]


@pytest.mark.parametrize(("check", "sound", "spoiled", "words"), CASES)
def test_each_check_can_fail(check, sound, spoiled, words):
    assert list(check(*sound)) == []
    assert words in " ".join(check(*spoiled))


def test_the_check_of_the_store_can_fail():
    store_session("night", 1_700_000_000, 120, lambda _: {"focus": 0.5})
    with open_store() as db:
        assert list(checks.store_is_sound(db, 110)) == []
        assert "though 200 s" in next(checks.store_is_sound(db, 200))
        db.execute("PRAGMA foreign_keys = OFF")
        db.execute("DELETE FROM sessions")
        assert "no parent" in next(checks.store_is_sound(db, 110))


@pytest.mark.skipif(sys.platform != "linux", reason="the soak needs Linux")
def test_a_short_soak_passes(neuro):
    result = neuro.sh(f"cd {ROOT} && python -m soak --hours 0.001 --minutes 0 --faults garbage")
    assert "Faults: garbage 1" in result.stdout and "no violations" in result.stdout
    assert re.search(r"pulses are logged +│ [1-9]", result.stdout)
