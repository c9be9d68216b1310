import re
import signal
from types import SimpleNamespace

import pytest
from harness import wait_for
from terminals import on_terminal

import neurocli
from neurocli.api import timer
from neurocli.errors import NoSessionError, UsageError


@pytest.mark.parametrize(
    ("arguments", "seconds"),
    [((), [1500, 300] * 4), (("50/10", 1), [3000, 600]), (("90s/0.5", 2), [90, 30] * 2), (("40",), [2400])],
)
def test_patterns(arguments, seconds):
    assert [block.seconds for block in timer.plan(*arguments)] == seconds


@pytest.mark.parametrize("arguments", [("",), ("0/5",), ("25/",), ("1/2/3",), ("nan",), ("2d",), ("25/5", 0)])
def test_bad_patterns(arguments):
    with pytest.raises(UsageError):
        timer.plan(*arguments)


def test_late_wakings_do_not_add_up(monkeypatch):
    now = [0.0]

    def oversleep(seconds):
        now[0] += seconds + 0.03

    clock = SimpleNamespace(monotonic=lambda: now[0], time=lambda: now[0], sleep=oversleep)
    monkeypatch.setattr(timer, "time", clock)
    records = list(timer.run(timer.plan("7s/3s", 20), announce=lambda *_: None))
    assert [r["t"] for r in records[::2]] == pytest.approx(range(0, 201, 10), abs=0.031)
    assert not records[0]["labelled"] and records[-1]["worked"] == 140


def test_a_named_session_must_be_running():
    with pytest.raises(NoSessionError):
        next(timer.run(timer.plan(), "desk"))


def test_blocks_are_labelled_and_so_is_an_early_end(neuro):
    neuro("start", "sim")
    labels = neuro.spawn("stream", "label")
    labels.next("header")
    running = neuro.spawn("timer", "300ms/10m")
    assert running.next("timer", lambda record: record["text"] == "break")["labelled"]
    wait_for(lambda: "Time to work" in running.stderr, "the first announcement")
    running.process.send_signal(signal.SIGINT)
    done = running.finish()
    assert (done.status, done.records[-1]["text"]) == (130, "stopped")
    seen = [labels.next("label", lambda record: record["by"] == "protocol") for _ in range(3)]
    assert [(r["text"], r.get("duration")) for r in seen] == [
        ("work", 0.3),
        ("break", 600),
        ("timer stopped", None),
    ]
    (kept,) = [hit for hit in neurocli.search_labels("break", mode="words") if hit["text"] == "break"]
    assert kept["duration"] == pytest.approx(seen[2]["t"] - seen[1]["t"], abs=0.002)


def test_a_terminal_gets_a_bar_and_a_bell(neuro):
    status, drawn = on_terminal(neuro, "neuro timer 50ms")
    assert status == 0 and all(part in drawn for part in ("\a", "no session", "done"))
    # So short a block may be over before its first drawing.
    drawn = on_terminal(neuro, "exec neuro timer 30s", typed="\x03", after="█")[1]
    assert re.search(r"█.* 0:[0-3]\d left", drawn) and "stopped" in drawn
