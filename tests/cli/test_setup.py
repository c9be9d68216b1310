"""`neuro setup`, as a person at a terminal meets it, on the simulator and on a fake Muse."""

import contextlib
import os
import pty
import re
import select
import shutil
import sys
import termios
import time
import tomllib

import muse_emulator as rig
import pytest
from cyton_emulator import Cyton
from harness import PATIENCE, skip_or_fail, wait_for
from rich.console import Console
from terminals import take_terminal

import neurocli
from neurocli import config, keys
from neurocli.agent import consent
from neurocli.api import setup
from neurocli.api.trend import trend
from neurocli.dsp.montage import place_words
from neurocli.views.setup import alpha_result, contact_table

CHOICE = "Type your choice"


class Sitting:
    """A command on a terminal of 80 × 24."""

    def __init__(self, neuro, *arguments):
        self.terminal, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (24, 80))
        streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
        env = {"TERM": "xterm"}
        self.process = neuro.spawn("setup", *arguments, env=env, preexec_fn=take_terminal, **streams).process
        os.close(theirs)
        self.raw, self.read = b"", 0

    def sees(self, words, then=None):
        """What was drawn up to these words. `then` is typed after them."""
        deadline = time.monotonic() + PATIENCE
        while (at := self.raw.find(words.encode(), self.read)) < 0:
            assert time.monotonic() < deadline, (
                f"no {words!r} in: {self.raw[-2000:].decode(errors='replace')}"
            )
            if select.select([self.terminal], [], [], 0.1)[0]:
                with contextlib.suppress(OSError):
                    self.raw += os.read(self.terminal, 65536)
        drawn, self.read = self.raw[self.read : at], at + len(words.encode())
        if then is not None:
            os.write(self.terminal, then.encode())
        return " ".join(re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", drawn.decode()).split())

    def ends(self):
        with contextlib.suppress(OSError):
            while os.read(self.terminal, 65536):
                pass
        os.close(self.terminal)
        return self.process.wait(PATIENCE)


def drawn(renderable):
    console = Console(width=80)
    with console.capture() as capture:
        console.print(renderable)
    return capture.get()


def test_it_is_left_and_resumed_on_the_simulator_and_ends_with_a_result(neuro):
    first = Sitting(neuro, "--for", "5s")
    assert "BlueZ, is not running" in first.sees(CHOICE, "\n")
    assert "none was found" in first.sees(CHOICE, "s\n")  # Enter looked again, and chose nothing
    first.sees("Step 2")
    os.close(first.terminal)
    first.process.wait(PATIENCE)
    assert (neurocli.status()["state"], setup.steps_left()) == ("none", ["calibration"])

    second = Sitting(neuro, "--for", "5s")
    second.sees(CHOICE, "s\n")
    assert "4 of 4 electrodes are good" in second.sees("Begin?", "\n")
    second.sees("key now?", "\n")
    result = second.sees("Next")
    assert re.search(
        r"Alpha rose \d+\.\d times .* peak at (9\.[5-9]|10\.[0-5]) Hz.* nothing about you", result
    )
    assert (second.ends(), neurocli.status()["state"], setup.steps_left()) == (0, "none", [])
    assert (keys.stored(), consent.answers()) == ({}, [])
    assert len(neuro("sessions").records) == 2
    assert trend(series="simulation")[-1]["sessions"] == 0
    assert neuro("start").record["source"] == "sim"

    piped = neuro("setup", "--yes")  # it uses what runs, and does not calibrate again
    assert [one["name"] for one in piped.of("check")] == ["headset", "source", "contact", "model"]
    assert piped.records[-1]["trusted"]
    assert neurocli.status()["state"] == "streaming"
    setup.save_source("muse")
    assert setup.steps_left() == ["calibration"]  # the simulator's baseline is nobody's


@pytest.mark.skipif(sys.platform != "linux", reason="BlueZ is Linux's")
def test_a_muse_with_no_contact_replaces_the_simulator_and_is_led_to_the_end(neuro, monkeypatch):
    if not shutil.which("dbus-daemon"):
        skip_or_fail("dbus-daemon is not installed")
    monkeypatch.setattr(rig, "eeg_counts", lambda channel, n: 2048)
    setup.save_source("sim")
    with rig.fake_bluez() as bluez:
        neuro.env["DBUS_SYSTEM_BUS_ADDRESS"] = bluez.address
        headset = bluez.add("muse-2")
        sitting = Sitting(neuro, "--for", "5s", "--subject", "p1")
        assert "Muse-12AB" in sitting.sees(CHOICE, "1\n")
        assert "TP9 behind the left ear no signal" in sitting.sees("Calibration would fail", "\n")
        assert "0 of 4 electrodes" in sitting.sees("Begin?", "\n")
        assert "✗ calibration" in sitting.sees("try again?", "n\n")
        sitting.sees("key now?", "y\n")
        sitting.sees(CHOICE, "1\n")
        sitting.sees("api key: ", "made-up\n")
        sitting.sees("Send p1's brain data to anthropic?", "\n")
        assert "There is none without a calibration" in sitting.sees("neuro start --subject p1")
        assert sitting.ends() == 0
        wait_for(lambda: not bluez.is_connected(headset), "the headset's release")
    assert b"made-up" not in sitting.raw
    assert (keys.stored(), consent.answer_for("anthropic", "p1")) == (
        {"anthropic": {"api_key": "made-up"}},
        False,
    )
    assert config.default_source() == f"muse:{headset.address}"


def test_a_typed_port_is_connected_and_settings_that_cannot_be_written_do_not_end_it(neuro):
    (config.folder() / "config.toml").symlink_to(neuro.home / "unmounted" / "config.toml")
    with Cyton() as board:
        sitting = Sitting(neuro)
        sitting.sees(CHOICE, "t\n")
        sitting.sees("lists it:", f"{board.source}\n")
        shown = sitting.sees("Step 2", "\x03")
        assert f"{board.source} is streaming" in shown and "cannot write" in shown
        assert sitting.ends() == 130


def test_a_running_session_outlives_ctrl_c_and_the_simulator_replaces_no_headset(neuro):
    setup.save_source("muse")
    neurocli.start("sim")
    sitting = Sitting(neuro)
    assert "already running sim" in sitting.sees(CHOICE, "u\n")
    assert "muse stays the saved source" in sitting.sees("Step 2", "\x03")
    sitting.sees("run neuro setup again")
    assert (sitting.ends(), neurocli.status()["state"], config.default_source()) == (130, "streaming", "muse")


@pytest.mark.parametrize(
    ("arguments", "code"),
    [(["sim"], "unconfirmed"), (["--yes"], "usage"), (["sim", "-y", "--for", "1s"], "usage")],
)
def test_without_a_terminal_nothing_is_chosen_or_changed(neuro, arguments, code):
    assert neuro("setup", *arguments, status=2).record["code"] == code
    assert setup.steps_left() == ["source", "calibration"]


@pytest.mark.parametrize(
    "before",
    [
        '# Caf\xe9\n[ask]\nsource = "x"  # not the one\n'.encode("cp1252"),
        b'\xef\xbb\xbf# mine\r\nsource = "sim"  # for now\r\n\r\n[ask]\r\nwindow = 9\r\n',
        'subject\xa0= "p1"  # pasted\nsource = "sim"'.encode(),
    ],
)
def test_saving_the_source_keeps_the_rest_of_the_settings(tmp_path, before):
    (kept := tmp_path / "dotfile").write_bytes(before)
    kept.chmod(0o640)
    (config.folder() / "config.toml").symlink_to(kept)
    settings, comments = config.settings(), re.findall(rb"# \w+", before)
    setup.save_source(source := 'lsl:A "b"\\')
    assert tomllib.loads(kept.read_text(encoding="utf-8")) == {**settings, "source": source}
    assert (re.findall(rb"# \w+", kept.read_bytes()), kept.stat().st_mode & 0o777) == (comments, 0o640)


def test_hum_that_would_fail_a_calibration_is_not_shown_as_good_contact():
    spoiled = {"state": "good", "artifact_share": 1.0, "mains": 0.97}
    channels = {"TP9": spoiled, "AF7": spoiled, "TP10": {**spoiled, "artifact_share": 0.3}}
    found = setup.contacts({"state": "streaming", "quality": {"channels": channels}})
    assert [one.advice and one.advice.partition(":")[0] for one in found] == ["mains hum", None, None]
    assert setup.contacts({"state": "stalled", "quality": {"channels": channels}}) == []


def test_a_large_cap_fits_the_screen():
    channels = {f"{row}{n}": {"state": "railed"} for row in ("F", "TP", "PO", "C") for n in range(1, 11)}
    lines = drawn(contact_table(setup.contacts({"state": "streaming", "quality": {"channels": channels}})))
    assert (len(lines.splitlines()), "and 32 more" in lines) == (9, True)
    assert [place_words(name) for name in ("O2", "T3", "Cz", "ch1")] == [
        "back of head, right",
        "above the left ear",
        "top of head, middle",
        "",
    ]


def test_a_weak_response_claims_no_peak():
    stored = {
        "alpha_ratio": 1.03,
        "alpha_peak": 9.2,
        "trusted": False,
        "alpha_channels": ["TP9"],
        "created": 1e9,
    }
    text = drawn(alpha_result(stored))
    assert "did not clearly rise" in text
    assert "9.2" not in text
