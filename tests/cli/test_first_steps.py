"""A new user types a command bare, in an empty home, and then whatever it tells them to."""

import re
import socket

import pytest
from rich.cells import cell_len
from signals import chunks, header, noise
from stored import store_session

from neurocli import config
from neurocli.api import manual
from neurocli.api.protocols.one_run import warming_up
from neurocli.stages import baseline
from neurocli.table import SYNONYMS

START = "neuro start sim"


@pytest.mark.parametrize(
    ("command", "next_line"),
    [
        ("status", START),
        ("stream", START),
        ("record", START),
        ("compare", START),
        ("replay", "neuro replay sim --for 60s > sample.jsonl"),
        ("label", "neuro label 'eyes closed'"),
        ("stim send", "neuro stim send --now"),
        ("ask", 'neuro ask "how am I doing?"'),
        ("protocol", None),
        ("stim arm", None),
    ],
)
def test_a_bare_command_works_or_gives_a_whole_line_to_type(neuro, command, next_line):
    result = neuro(*command.split(), status=None)
    if next_line is None:
        assert result.status == 0 and result.records
    else:
        assert result.status != 0 and re.search(f": {re.escape(next_line)}( Or |,|$)", result.stderr, re.M)


def test_an_example_that_needs_a_file_comes_with_the_line_that_makes_it(neuro):
    line = neuro("inspect", status=2).stderr.partition("For example: ")[2]
    assert neuro.sh(line).of("recording")


def front_screen(neuro, **env):
    """It leaves two of 24 lines, for what was typed and for the next prompt."""
    shown = neuro("--text", env={"COLUMNS": "80", **env}).stdout
    assert len(shown.splitlines()) <= 22 and max(map(cell_len, shown.splitlines())) <= 80
    return shown


def test_bare_neuro_creates_nothing_and_leads_through_the_first_steps(neuro, monkeypatch):
    before = list(neuro.home.rglob("*"))
    assert "Next: neuro setup" in front_screen(neuro)
    result = neuro(env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert result.record["type"] == "overview" and "numpy" not in result.stderr
    assert list(neuro.home.rglob("*")) == before

    monkeypatch.setenv("NEURO_HOME", str(neuro.home))
    store_session("a", 1_750_000_000)
    (neuro.home / "config.toml").write_text('source = "muse"')
    before = set(neuro.home.rglob("*"))
    now = neuro().record
    assert (now["past_sessions"], now["calibrated"], now["next_command"]) == (1, False, "neuro setup")
    assert set(neuro.home.rglob("*")) == before
    baseline.save_baseline([header(), *chunks(noise(1))], None, {})
    shown = front_screen(neuro)
    assert "calibration  done" in shown and "Next: neuro start" in shown


def test_bare_neuro_fits_the_screen_in_a_bad_state(neuro):
    for digit in "1234":
        neuro("start", "sim", "--paused", "-s", "long" * 15 + digit, "--subject", "名" * 60)
    assert neuro().record["next_command"] == f"neuro player resume -s {'long' * 15}1"
    neuro("stim", "arm", "-s", "long" * 15 + "1")
    shown = front_screen(neuro, NEURO_SUBJECT="no such name")
    assert all(
        said in shown for said in ("⚡ log", "cannot be a subject", "2 more", "Next: neuro stim disarm")
    )


def test_bare_neuro_names_a_silent_daemon_and_a_damaged_history(neuro, monkeypatch):
    monkeypatch.setenv("NEURO_HOME", str(neuro.home))
    config.folder("run")
    (neuro.home / "config.toml").write_text("source = ")
    (neuro.home / "history.db").write_text("not a database" * 100)
    with socket.socket(socket.AF_UNIX) as silent:
        silent.bind(str(config.socket_path()))
        silent.listen()
        shown = front_screen(neuro)
    assert all(
        said in shown
        for said in ("did not answer", "not valid TOML", "history cannot be read", "Next: neuro doctor")
    )
    assert len(neuro().record["problems"]) == 2  # a dead daemon's socket is no problem
    config.socket_path().unlink()


def test_a_newcomers_words_lead_somewhere(neuro):
    for word in SYNONYMS:
        assert manual.find(word).path.stem in manual.GUIDES
    assert manual.find("contact").title == "Quality"
    assert "Did you mean 'start'?" in neuro("connect", status=2).stderr
    assert "neuro help muse" in neuro("help", "why won't my Muse connect?", status=2).stderr


def test_a_practice_can_wait_until_a_new_session_has_a_mean_to_compare_with(neuro, tmp_path):
    neuro("start", "sim", "--paused")
    assert not list(warming_up("relaxation", None))
    neuro("player", "resume")
    assert list(warming_up("alpha", None))
    steps = 'target = "alpha"\ndirection = "up"\n[[step]]\ntext = "Sit."\nduration = "1s"\n'
    (file := tmp_path / "short.toml").write_text(steps)
    assert neuro("protocol", "run", str(file), "--no-notify").of("protocol_run")[0]["before"] is not None
