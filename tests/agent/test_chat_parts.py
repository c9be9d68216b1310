import io
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from rich.console import Console

from neurocli.agent import gestures
from neurocli.agent.scope import Scope, Sense
from neurocli.cli.chat import prompt, slash
from neurocli.errors import CONTROLS, NeuroError
from neurocli.views.chat import Reading, Usage, footer

LIVE = {"state": "streaming", "session": "default", "source": "muse-s", "live": True, "t": 100.0}
METRICS = {"focus": 0.5, "stress": None, "hr": 61.2, "alpha": 1.0, "rx": 0}


def drawn(status, label, width):
    console = Console(file=io.StringIO(), width=500)
    reading = Reading(Sense({**status, "metrics": METRICS}), True, {"text": label, "t": 90.0})
    console.print(footer(reading, Usage(f"ollama/{label}", 100, 1000), width))
    return console.file.getvalue()


@given(st.text() | st.text("a 👩\u200d🔬\u3000\u200cی\ufe0f"), st.integers(10, 200))
def test_the_footer_is_five_harmless_rows_at_any_width(label, width):
    rows = drawn(LIVE, f"\x1b[2J\n{label}", width).split("\n")[:-1]
    assert len(rows) == 5
    assert all(cell_len(row) <= width and not re.search(f"[{CONTROLS}]", row) for row in rows)


def test_the_footer_marks_values_that_are_spoiled(monkeypatch):
    assert "focus 0.50?  ♥ 61\n" in drawn({**LIVE, "ambient": {"signal": "poor"}}, "tea", 80)
    monkeypatch.setitem(METRICS, "spoiled", ["alpha"])
    assert "focus 0.50 " in drawn(LIVE, "tea", 80) and "100%?" in drawn(LIVE, "tea", 80)


def test_a_stalled_session_shows_no_old_scores():
    assert "focus 0.50" in drawn(LIVE, "tea", 80)
    assert "focus" not in drawn({**LIVE, "state": "stalled"}, "tea", 80)


@pytest.mark.parametrize(
    ("change", "after"),
    [
        ({}, 2),
        ({"replayed": True}, None),
        ({"onset": 99.9}, None),
        ({"rx": 497}, None),
        ({"onset": None}, None),
    ],
)
def test_only_a_fresh_gesture_that_began_afterwards_counts(change, after):
    assert gestures.seconds_after(100, {"onset": 102, "rx": 499.9, **change}, now=500) == after


def offer(monkeypatch, status=LIVE, by_gesture=True, is_harmless=False):
    monkeypatch.setattr(gestures, "sense", lambda scope: Sense(status))
    return gestures.Offer.for_question(Scope(), by_gesture, is_harmless)


def firm(*onsets):
    return dict.fromkeys(onsets, "confirm")


def test_out_of_the_box_a_gesture_says_yes_only_to_what_is_harmless(monkeypatch):
    assert offer(monkeypatch).verdict("double_blink", firm(2, 4)) is None
    assert offer(monkeypatch).verdict("clench", {0.1: None}) is None
    assert offer(monkeypatch).verdict("held_clench", {0.1: "cancel"}) is False
    harmless = offer(monkeypatch, is_harmless=True)
    assert [harmless.verdict("double_blink", firm(at, 3)) for at in (0.9, 1, 6, 6.1)] == [
        None,
        True,
        True,
        None,
    ]
    assert harmless.verdict("blink", {2: None, 4: None}) is None
    assert harmless.verdict("double_blink", {2: None, 4: None}) is None
    assert harmless.verdict("double_blink", {2: "confirm", 4: None})


def test_one_double_blink_is_no_yes_even_if_it_is_reported_twice(monkeypatch):
    harmless = offer(monkeypatch, is_harmless=True)
    assert (
        harmless.verdict("double_blink", firm(2)) is harmless.verdict("double_blink", firm(2, 2.01)) is None
    )
    assert harmless.verdict("push", {2: "go_ahead"})


def test_the_setting_never_reaches_consent_or_a_played_file(monkeypatch, home):
    home.mkdir()
    (home / "config.toml").write_text('[ask]\napprove_by = ["push"]')
    assert [offer(monkeypatch).verdict(name, firm(2, 4)) for name in ("push", "double_blink")] == [True, None]
    assert offer(monkeypatch, by_gesture=False) == gestures.Offer()
    assert offer(monkeypatch, {**LIVE, "live": False}) == gestures.Offer()
    (home / "config.toml").write_text("[ask]\napprove_by = []")
    assert offer(monkeypatch, is_harmless=True).verdict("push", {2: "go_ahead"}) is None
    (home / "config.toml").write_text('[ask]\napprove_by = ["blink"]')
    with pytest.raises(NeuroError, match="cannot hold 'blink'"):
        offer(monkeypatch)


def test_a_path_is_a_prompt():
    assert prompt.command_in("/etc/hosts is what?") is None
    assert prompt.command_in("/EXG  off") == ("/exg", "off")


def test_neuro_has_one_pipe_and_no_shell():
    assert slash.parsed("neuro label 'a | ask b' $HOME") == (["label", "a | ask b", "$HOME"], None)
    assert slash.parsed("session last | neuro ask how's it?") == (["session", "last"], "how's it?")
    for line in ("status | jq", "status > x", "label 'open", "chat"):
        with pytest.raises(NeuroError):
            slash.parsed(line)
