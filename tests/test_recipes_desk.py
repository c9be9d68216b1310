"""The recipes for a day at the desk."""

import os
import signal
import tempfile
import wave

import numpy as np
from desktops import stand_in
from harness import of_type, to_jsonl, wait_for
from recipe_runs import labels_of, needs, records_in, run, spawn, start_sim
from signals import chunks, header, noise

from neurocli.api import events, past_sessions, sessions


def test_neurofeedback_makes_a_tone_and_ctrl_c_leaves_only_the_session(neuro):
    session = start_sim(neuro, speed=4)
    before, wav = set(neuro.processes()), neuro.cwd / "a tone.wav"
    recipe = spawn(neuro, "alpha-neurofeedback", WAV=wav.name)
    wait_for(lambda: wav.exists() and wav.stat().st_size > 150_000, "some seconds of tone")
    os.killpg(recipe.process.pid, signal.SIGINT)
    assert recipe.finish().status == 130
    assert set(neuro.processes()) == before
    with wave.open(str(wav)) as sound:
        samples = np.frombuffer(sound.readframes(sound.getnframes()), "<i2")
    assert 215 < np.abs(np.fft.rfft(samples)).argmax() * 16_000 / len(samples) < 885
    assert [label["text"] for label in labels_of(session)] == ["alpha feedback", "feedback over"]


def test_the_drowsiness_alarm_notifies_and_says_when_the_signal_ends(neuro):
    start_sim(neuro, speed=4)
    recipe = spawn(neuro, "drowsiness-alarm", "0.1", HOLD="1s")
    recipe.next("notification", lambda shown: "drowsiness > 0.1" in shown["body"])
    neuro("stop")
    result = recipe.finish()
    assert "stopped" in result.records[-1]["body"]
    assert "Drowsiness alarm" in result.stderr


def test_the_drowsiness_alarm_says_when_bad_contact_silences_it(neuro):
    (neuro.cwd / "off.jsonl").write_text(to_jsonl([header(), *chunks(0 * noise(20))]))
    neuro("start", "off.jsonl", "--loop", "--speed", 4)
    spawn(neuro, "drowsiness-alarm", HOLD="1s").next("notification", lambda shown: "contact" in shown["body"])


def test_the_focus_timer_labels_its_blocks_and_compares_them(neuro):
    needs("jq")
    session = start_sim(neuro, speed=12)
    # The timer keeps real time and a comparison needs 10 s of each, so an earlier round is put in.
    wait_for(lambda: sessions.status()["t"] > session["t"] + 34, "the earlier round")
    sessions.control_player("pause")  # so that a pipeline that is slow to start misses none of it
    wait_for(lambda: any(each["measured"] >= 31 for each in past_sessions.list_sessions()), "its history")
    sessions.control_player("resume")
    for text, offset in (("work", 1), ("break", 16)):
        events.label(text, offset=offset, duration=15)
    result = run(neuro, "focus-timer", "1s/1s", 1, METRICS="alpha")
    assert [label["text"] for label in labels_of(session)][2:] == ["work", "break"]
    assert [each["metric"] for each in result.of("comparison")] == ["alpha"], result.stderr


def test_gestures_turn_the_slides_and_chance_blinks_do_not(neuro, tmp_path):
    keys = tmp_path / "keys"
    stand_in(tmp_path / "bin", "xdotool", f'echo "$@" >> {keys}')
    rounds = range(0, 900, 14)  # outlasts any wait
    acts = {1: "blink", 2: "blink", 5: "blink", 5.5: "blink", 8: "double_blink", 12: "wink_left"}
    start_sim(neuro, ",".join(f"{t + at}:{act}" for t in rounds for at, act in acts.items()), 8)
    before = set(neuro.processes())
    recipe = spawn(neuro, "blink-slides", PATH=f"{tmp_path / 'bin'}{os.pathsep}{neuro.env['PATH']}")
    wait_for(lambda: keys.exists() and keys.read_text().count("\n") >= 3, "three keys")
    recipe.process.terminate()
    assert recipe.finish().status == 143
    assert set(neuro.processes()) <= before
    first, second, third = keys.read_text().splitlines()[:3]
    assert ({first, second}, third) == ({"key Right", "key Left"}, first)


def test_commits_are_labelled_and_another_hook_is_left_alone(neuro):
    needs("git")
    neuro.env = {name: value for name, value in neuro.env.items() if not name.startswith("GIT_")}
    neuro.env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    commit = "git -c user.name=t -c user.email=t@example.org commit -q --allow-empty -m"
    neuro.sh("git init -q .")
    run(neuro, "label-commits", "install")
    assert neuro.sh(f"{commit} 'with no session'").stderr == ""
    session = start_sim(neuro)
    short = neuro.sh(f"{commit} 'Fix $(this) \"now\"' && git log -1 --format=%h").stdout.strip()
    assert [label["text"] for label in labels_of(session)] == [f'commit {short} Fix $(this) "now"']
    run(neuro, "label-commits", "remove")
    hook = neuro.cwd / ".git" / "hooks" / "post-commit"
    assert not hook.exists()
    hook.write_text("#!/bin/sh\nmine\n")
    for action in ("install", "remove"):
        assert "left alone" in run(neuro, "label-commits", action, status=1).stderr
    assert hook.read_text() == "#!/bin/sh\nmine\n"


def test_the_tmux_bar_shows_the_session_and_goes_again(neuro):
    needs("tmux")
    start_sim(neuro)
    with tempfile.TemporaryDirectory(dir="/tmp") as sockets:
        neuro.env.pop("TMUX", None)
        neuro.env |= {"TMUX_TMPDIR": sockets, "SHELL": "/bin/sh"}
        neuro.sh("tmux -f /dev/null new -d -s work")
        run(neuro, "tmux-bar", "on")
        # A status line is drawn only for a client, so a second server holds one.
        neuro.sh("tmux -L screen -f /dev/null new -d 'env -u TMUX tmux attach'")
        wait_for(lambda: "simulated]" in neuro.sh("tmux -L screen capture-pane -p").stdout, "the bar")
        run(neuro, "tmux-bar", "off")
        assert neuro.sh("tmux show -gv status").stdout == "on\n"


def test_a_p300_block_is_recorded_and_averaged(neuro, tmp_path):
    stand_in(tmp_path / "bin", "pw-play", f"cat > {tmp_path}/played")
    start_sim(neuro, speed=20)
    path = f"{tmp_path / 'bin'}{os.pathsep}{neuro.env['PATH']}"
    result = run(neuro, "p300-block", "block.jsonl", MINUTES="1", PATH=path)
    tones = [label["text"] for label in of_type(records_in(tmp_path / "block.jsonl"), "label")]
    averaged = {each["label"]: each["count"] for each in result.of("erp")}
    assert averaged == {kind: tones.count(kind) for kind in ("standard", "oddball")}
    assert averaged["standard"] > averaged["oddball"] > 0
    assert (tmp_path / "played").read_bytes().strip(b"\0")
    assert sessions.status()["recording"] is None
