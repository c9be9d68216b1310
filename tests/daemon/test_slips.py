"""Ordinary slips with files, blocks and subjects cost nothing."""

import os
import signal
import subprocess
import wave
from contextlib import nullcontext
from pathlib import Path

import pytest
from harness import of_type, to_jsonl, wait_for
from signals import chunks, header, noise

import neurocli
from neurocli.api import calibration, files, protocols
from neurocli.errors import NeuroError

PROTOCOL = 'name = "p"\nsteps = [{ text = "Sit.", duration = 600, label = "sitting" }]'
FAILURE = {"type": "error", "code": "broken", "message": "the stage broke", "hint": "", "status": 1}


def seconds(path):
    return files.inspect(path)["duration"]


def names(folder):
    return sorted(path.name for path in folder.iterdir() if path.is_file())


@pytest.fixture
def precious(tmp_path):
    (path := tmp_path / "k.jsonl").write_text(to_jsonl([header(), *chunks(noise(300))]))
    return path


def test_a_file_can_be_replaced_by_what_is_made_from_it(neuro, precious):
    neuro.sh("neuro filter k.jsonl --pick O1 | neuro record k.jsonl --force")
    assert (seconds(precious), next(neurocli.read(precious))["streams"]["eeg"]["channels"]) == (300, ["O1"])
    neurocli.write(neurocli.read(precious), precious, force=True)
    assert (seconds(precious), names(neuro.cwd)) == (300, ["k.jsonl"])


@pytest.mark.parametrize(
    ("name", "ending"), [("k.jsonl", to_jsonl([FAILURE])), ("k.edf", '{"type":"eeg","t')]
)
def test_a_pipe_that_breaks_replaces_nothing_and_is_not_lost(neuro, inline, name, ending):
    (path := neuro.cwd / name).write_text("precious")
    given = to_jsonl([header(), *chunks(noise(2))]) + ending
    assert "left as it was" in neuro("record", name, "--force", input=given, status=1).stderr
    assert path.read_text() == "precious"
    inline("recover", "--force")
    assert seconds(path) == 2


def test_a_pipe_that_ends_early_between_two_lines_replaces_nothing(neuro, inline, precious):
    before, capture = precious.read_bytes(), neuro.cwd / "k.jsonl.capture.jsonl"
    (other := neuro.cwd / "other.jsonl").write_text(to_jsonl([header(), *chunks(noise(20), start=50)]))
    broken_off = (
        before.decode().splitlines(keepends=True)[:4],
        inline("filter", other).stdout.splitlines(keepends=True)[:4],
        inline("filter", other).stdout.splitlines(keepends=True)[:1],
    )
    for lines in broken_off:
        neuro("record", precious, "--force", input="".join(lines), status=1)
        assert precious.read_bytes() == before
        capture.unlink(missing_ok=True)
    neuro.sh("neuro replay k.jsonl --speed max --for 7s | neuro record k.jsonl --force")
    assert seconds(precious) == 7 and "until" not in precious.read_text()


def test_a_pipe_that_breaks_replaces_no_run_of_a_bids_tree(neuro, inline, precious):
    run = ("study", "--subject", "01", "--task", "rest")
    inline("export", precious, *run)
    neuro("record", *run, "--force", input=[header(), *chunks(noise(2)), FAILURE], status=1)
    assert seconds(next(neuro.cwd.glob("study/**/*.vhdr"))) == 300


def test_ctrl_c_finishes_a_sessions_recording_but_not_a_copy_of_a_file(neuro, ramp, precious):
    before, capture = precious.read_bytes(), neuro.cwd / "k.jsonl.capture.jsonl"
    copying = neuro.spawn("record", precious, "--force", stdin=subprocess.PIPE)
    copying.process.stdin.write(to_jsonl([header(), *chunks(noise(2))]))
    copying.process.stdin.flush()
    wait_for(lambda: (capture.exists() and capture.stat().st_size) or precious.read_bytes() != before)
    copying.process.send_signal(signal.SIGINT)
    assert (copying.finish().status, precious.read_bytes()) == (1, before)
    capture.unlink()

    neurocli.start(ramp(600))
    live = neuro.spawn_sh("trap : INT; neuro stream | neuro record k.jsonl --force")
    wait_for(lambda: capture.exists() and capture.read_bytes().count(b'"type":"aux"') > 2)
    assert precious.read_bytes() == before
    os.killpg(live.process.pid, signal.SIGINT)
    assert live.finish().status == 0
    assert list(next(neurocli.read(precious))["streams"]) == ["aux"]


def test_write_and_tone_that_fail_leave_the_earlier_file(neuro, precious):
    def breaking():
        yield header()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        neurocli.write(breaking(), precious, force=True)
    assert seconds(precious) == 300
    values = [{"type": "metrics", "t": t / 2, "alpha": t % 2} for t in range(4)]
    (neuro.cwd / "a.wav").write_text("precious")
    neuro("tone", "alpha", "--out", "a.wav", "--force", input=[*values, FAILURE], status=1)
    assert (neuro.cwd / "a.wav").read_bytes() == b"precious"
    with wave.open(str(neuro.cwd / "a.unfinished.wav")) as sound:
        assert sound.getnframes()


SLIPS = {
    "rm d/a.jsonl": ("d/a.jsonl", "d/a.jsonl"),
    "cp d/a.jsonl d/new && mv d/new d/a.jsonl": ("d/a.jsonl", "d/a.recovered.jsonl"),  # as sed -i does
    "mv d/a.jsonl d/b.jsonl": ("d/a.jsonl", "d/?.jsonl"),
    "rm d/*capture*": ("d/a.jsonl.gz", "d/a.jsonl.gz"),
    "rm -r d": ("d/a.csv", "recordings/*.jsonl.gz"),
}


def test_a_recording_outlasts_whatever_happens_to_its_name(neuro, inline, ramp, status_when):
    neurocli.start(ramp(6000), speed=10)
    for slip, (target, place) in SLIPS.items():
        neuro.sh("rm -rf d; mkdir d")
        inline("record", target, "--background")
        neuro.sh(slip)
        reached = neurocli.status()["recording"]["duration"]
        status_when(lambda status, reached=reached: status["recording"]["duration"] > reached + 1)
        neurocli.label("after the slip")
        saved = inline("record", "--stop").record
        assert Path(saved["path"]).match(place), slip
        assert seconds(saved["path"]) == pytest.approx(saved["duration"], abs=0.011)
        assert "after the slip" in [r["text"] for r in of_type(neurocli.read(saved["path"]), "label")]
        assert saved["path"] in saved["warnings"][0]
        assert saved["path"] in [row["path"] for row in inline("recordings").records]
        assert neurocli.status()["interrupted"] == 0
    inline("record", "emptied.jsonl", "--background")
    neuro.sh(": > emptied.jsonl")
    assert inline("record", "--stop", status=1).record["code"] == "file-lost"


def test_a_piped_recording_outlasts_its_removal_too(neuro):
    recorder, path = neuro.spawn("record", "a.jsonl", stdin=subprocess.PIPE), neuro.cwd / "a.jsonl"
    recorder.process.stdin.write(to_jsonl([header(), *chunks(noise(2))]))
    recorder.process.stdin.flush()
    wait_for(lambda: path.exists() and path.stat().st_size)
    path.unlink()
    recorder.process.stdin.close()
    assert seconds(recorder.finish().record["path"]) == 2


def exported_blocks(inline, source):
    inline("export", source, "blocks.edf", "--force")
    return {r["text"]: r for r in of_type(neurocli.read("blocks.edf"), "label")}


def test_a_block_that_is_broken_off_ends_there_in_every_export(neuro, inline, status_when):
    def wait(seconds):
        now = neurocli.status()["t"]
        status_when(lambda status: status["t"] > now + seconds)

    def give_up(_):
        raise KeyboardInterrupt

    def labelled(text):
        return [r for r in neurocli.subscribe("label", last=60, duration=0) if r.get("text") == text]

    neurocli.start("sim", speed=4, options={"script": "none"})
    inline("record", "a.jsonl", "--background")
    timer = neuro.spawn("timer", "25/5")
    timer.next("timer")
    timer.process.send_signal(signal.SIGINT)
    timer.finish()
    with pytest.raises(KeyboardInterrupt):
        calibration.calibrate_session(guide=lambda _: nullcontext(give_up))
    (neuro.cwd / "p.toml").write_text(PROTOCOL)
    killed = neuro.spawn("protocol", "run", "./p.toml")
    wait_for(lambda: labelled("sitting"))
    wait(1)
    killed.process.kill()
    wait(4)
    inline("record", "--stop")
    blocks = exported_blocks(inline, "a.jsonl")
    endings = {"work": "timer", "calibration: eyes open": "calibration", "sitting": "protocol"}
    for text, name in endings.items():
        end = blocks[text]["t"] + blocks[text].get("duration", 0)
        assert end == pytest.approx(blocks[f"{name} stopped"]["t"], abs=0.02)


def test_summaries_by_label_take_blocks_as_the_history_does(neuro, inline):
    labels = [
        {"t": 0, "text": "work", "by": "protocol", "duration": 1500},
        {"t": 6, "text": "timer stopped", "by": "protocol", "context": {"ends": "Work"}},
        {"t": 10, "text": "reading", "by": "user"},
        {"t": 13, "text": "blink", "by": "user", "duration": 0.3},
        {"t": 15, "text": "a note", "by": "agent"},
        {"t": 20, "text": "rest", "by": "user"},
    ]
    records = [header(), *chunks(noise(30)), *({"type": "label", **label} for label in labels)]
    (neuro.cwd / "a.jsonl").write_text(to_jsonl(records))
    found = inline("metrics", "a.jsonl", "--only", "alpha", "--summary", "--by", "label").of("metrics")
    windows = {record["label"]: record["windows"] for record in found}
    for text, length in (("work", 6), ("reading", 10)):
        assert windows[text] == (length - 2) / 0.5 + 1
        assert inline("session", f"a.jsonl#label:{text}").record["duration"] == pytest.approx(length)


@pytest.mark.parametrize("name", ["a.edf", "a.vhdr", "a.csv"])
def test_a_converted_recording_is_measured_through_its_sessions_filters(neuro, inline, name):
    def formula(path):
        return inline("metrics", path, "--only", "alpha", "--summary").of("metrics")[0]["formula"]

    (neuro.cwd / "d").mkdir()
    records = [{**header(), "measuring": {"highpass": 4.0}}, *chunks(noise(6))]
    neuro("record", f"d/{name}", "--subject", "p01", input=records)
    (neuro.cwd / "d").rename(neuro.cwd / "moved")
    inline("export", f"moved/{name}", "again.bdf")
    assert formula(f"moved/{name}") == formula("again.bdf") == "2; highpass 4"
    assert inline("inspect", "again.bdf").record["subject"] == "p01"
    neurocli.write([header(), *records[1:]], "plain.jsonl")
    inline("export", "plain.jsonl", f"moved/{name}", "--force")
    assert formula(f"moved/{name}") == "2"


def test_another_subjects_session_is_refused_everywhere(neuro, inline, home, monkeypatch):
    sid = neurocli.start("sim", subject="p01")["sid"]
    named = ["record x.jsonl --for 1", "stream --for 1", "calibrate --for 5", "protocol run box-breathing"]
    for command in named:
        assert inline(*command.split(), "--subject", "p02", status=1).record["code"] == "other-subject"
    monkeypatch.setenv("NEURO_SUBJECT", "p02")
    for command in (*named, "label note", "timer 1s", "attach a cat"):
        assert inline(*command.split(), status=1).record["code"] == "other-subject", command
    monkeypatch.delenv("NEURO_SUBJECT")
    theirs = [{**header(), "session": "other", "sid": "0123456789ab", "subject": "p02"}, *chunks(noise(3))]
    for command in ("record x.jsonl --subject p01", "metrics --subject p01", "publish"):
        assert neuro(*command.split(), input=theirs, status=1).records[-1]["code"] == "other-subject"

    (home / "config.toml").write_text('subject = "me"')
    with pytest.raises(NeuroError, match="for p01, not for me"):
        neurocli.label("note")
    assert inline("label", "meant", "--subject", "p01").record["sid"] == sid
    run = protocols.run({"steps": [{"text": "Sit.", "duration": 0.1, "label": "sat"}]}, subject="p01")
    assert list(run)[-1]["outcome"] == "completed"
    assert inline("status").record["subject"] == "p01"
    inline("stop")
    said = {label["text"] for label in neurocli.describe_session(sid, "p01")["labels"]}
    assert {"meant", "sat"} <= said and "note" not in said
    assert not (neuro.cwd / "x.jsonl").exists()


def test_a_session_with_no_subject_takes_only_one_person(neuro, inline):
    neurocli.start("sim", speed=4)
    neuro.sh("neuro stream --for 1 | neuro record a.jsonl --subject p01")
    for command in ("label note", "record b.jsonl --for 1", "calibrate --for 5"):
        assert inline(*command.split(), "--subject", "p02", status=1).record["code"] == "other-subject"
    inline("label", "theirs", "--subject", "p01")
    inline("label", "the operator's")
    neurocli.stop()
    neurocli.start("sim")
    inline("label", "first", "--subject", "p02")
    assert "for p02, not for p01" in inline("label", "second", "--subject", "p01", status=1).stderr
