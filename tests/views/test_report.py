from pathlib import Path

import numpy as np
import pytest
from browsers import page  # noqa: F401
from harness import to_jsonl, wait_for
from rich.cells import cell_len
from signals import RATE, chunks, header, joined, noise
from sleepers import sleeping_eeg, stream
from stored import store_session

import neurocli
from neurocli.api import plot_data, sessions
from neurocli.api.forgetting import delete_sessions
from neurocli.api.history import history, stretch_of
from neurocli.api.past_sessions import list_sessions
from neurocli.api.raw import raw_signal
from neurocli.errors import printable
from neurocli.history.protocol_runs import add_run
from neurocli.history.store import transaction
from neurocli.views.plots import write_plot
from neurocli.views.report import write_report

MARKUP = "<img src=x><script>$a^$</script>"


@pytest.fixture(autouse=True)
def own_home(neuro, monkeypatch):
    monkeypatch.setenv("NEURO_HOME", str(neuro.home))


def test_a_report_loads_nothing_and_shows_markup_as_text(neuro, page):  # noqa: F811
    events = [
        {"type": "label", "t": 1, "text": MARKUP, "by": "user"},
        {"type": "stim", "t": 2, "target": "box", "ok": False, "reason": "not armed"},
    ]
    (neuro.cwd / "a.jsonl").write_text(to_jsonl([header(["O1", "<i>"]), *events, *chunks(noise(8))]))
    url = Path(neuro("report", "a.jsonl").record["path"]).as_uri()
    page.goto(url)
    assert [asked for asked in page.requested if not asked.startswith("data:")] == [url]
    assert not page.faults
    assert page.locator("script, img").count() == 0
    assert page.get_by_role("cell", name=MARKUP).is_visible()
    assert page.locator("svg text", has_text=MARKUP).first.is_visible()
    assert page.locator("h2").all_inner_texts() == [
        "Metrics",
        "Spectrum",
        "Traces",
        "Signal quality",
        "Events",
        "Pulses",
    ]
    assert all(said in page.inner_text("main") for said in ("not sent: not armed", "For research only"))


def test_a_running_session_is_drawn_from_the_daemons_last_minute(neuro, tmp_path):
    neuro("start", "sim", "--speed", "10")
    wait_for(lambda: (sessions.status().get("samples") or 0) > 1500 and list_sessions())
    sessions.control_player("pause")  # or how much there is to draw would depend on the machine
    text = Path(write_report("last")["path"]).read_text()
    assert all(said in text for said in ("<h2>Traces", "Simulated data", "still running"))
    assert write_plot("erp", "last", tmp_path / "erp.svg")["kind"] == "erp"


def test_a_long_stretch_is_a_night_only_if_it_holds_sleep(tmp_path, monkeypatch):
    monkeypatch.setattr("neurocli.views.report._NIGHT_SECONDS", 60)
    monkeypatch.setattr("neurocli.views.report.sections.figure", lambda chart: chart.title)  # drawing is slow
    for stage, kind in (("N3", "night"), ("W", "session")):
        neurocli.write(stream({"C4": sleeping_eeg([stage] * 3)}), path := tmp_path / f"{stage}.jsonl")
        written = write_report(str(path))
        assert written["kind"] == kind
        assert ("Total sleep" in Path(written["path"]).read_text()) == (kind == "night")


def test_deleting_a_session_removes_each_report_that_tells_of_it():
    for day, sid in enumerate(("aaaa1111", "bbbb2222", "cccc3333")):
        store_session(sid, 1.7e9 + day * 86400, 4)
    own, pair, pooled = (
        Path(write_report(a, against=b)["path"])
        for a, b in (("aaaa", None), ("aaaa", "cccc"), ("2023-11-01..2023-11-30", None))
    )
    assert "aaaa1111" in own.name
    assert "has no raw EEG" in own.read_text()
    assert "too little good signal" in pair.read_text()
    assert {str(pair), str(pooled)} <= set(delete_sessions(["cccc3333"])[0]["removed"])
    assert list(own.parent.iterdir()) == [own]


def test_a_report_lists_the_protocol_runs_of_its_own_session():
    for day, (sid, name) in enumerate((("aaaa1111", "box-breathing"), ("bbbb2222", "body-scan"))):
        store_session(sid, began := 1.7e9 + day * 86400, 4)
        run = {
            "sid": sid,
            "name": name,
            "started": began,
            "begin": began,
            "end": began + 3,
            "outcome": "done",
        }
        with history() as db, transaction(db):
            add_run(db, {**run, "target": "alpha", "during": 0.321})
    text = Path(write_report("aaaa")["path"]).read_text()
    assert all(said in text for said in ("Protocol runs", "box-breathing", "0.321"))
    assert "body-scan" not in text


WRITTEN = [
    "10\xa0km",
    "目を\u3000閉じる",
    "می\u200cخواهم",
    "👩\u200d🔬",
    "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
]


@pytest.mark.parametrize(
    "hidden", ["\x1b", "\x9b", "\n", "\u202e", "\u2066", "\u2028", "\u200b", "\u200d", "\U000e0041", "\ud800"]
)
def test_what_could_steer_or_mislead_is_spelt_out(hidden):
    assert printable(f"a{hidden}b") == ascii(f"a{hidden}b")[1:-1]


def test_marks_are_shown_as_they_were_written(neuro):
    store_session("a", 1_750_000_000, labels=[(at, text) for at, text in enumerate(WRITTEN, 1)])
    text, lines = (
        Path(write_report("last")["path"]).read_text(),
        neuro("session", "--text").stdout.splitlines(),
    )
    assert all(f"<td>{mark}</td>" in text for mark in WRITTEN)
    rows = [next(line for line in lines if mark in line) for mark in WRITTEN]
    assert len({cell_len(row[: row.index("user")]) for row in rows}) == 1


@pytest.mark.parametrize("by", ["file", "user"])
def test_a_persons_mark_is_not_crowded_out_by_markers(by, monkeypatch):
    monkeypatch.setattr(plot_data, "MOST_EVENTS", 550 if by == "file" else 1000)
    markers = [(index / 12, f"trial {index}" if by == "file" else "trial", by) for index in range(600)]
    store_session("a", 1_750_000_000, labels=[*markers, (59, "I sneezed")])
    assert "<td>I sneezed</td>" in Path(write_report("last")["path"]).read_text()


def test_crowded_markers_are_counted_and_a_phone_shows_whole_charts(neuro, page):  # noqa: F811
    markers = [{"type": "label", "t": n / 10, "text": "12"[n % 5 < 2], "by": "file"} for n in range(100)]
    (path := neuro.cwd / "a.jsonl").write_text(to_jsonl([header(), *markers, *chunks(noise(10))]))
    page.goto(Path(write_report(str(path))["path"]).as_uri())
    for width in (1200, 390):
        page.set_viewport_size({"width": width, "height": 800})
        charts = page.locator("svg:visible").all()
        assert len(charts) == page.locator("figure").count() == 4
        for chart in charts:
            box, first = chart.bounding_box(), chart.locator("text").first.bounding_box()
            assert box["x"] + box["width"] <= width and first["height"] >= 9
        texts = charts[0].locator("text").all_text_contents()
        assert {"1 (n = 60)", "2 (n = 40)"} <= set(texts) and "2" not in texts


def test_an_ended_replay_is_drawn_from_as_much_of_its_file_as_was_played(neuro):
    samples = noise(12)
    (path := neuro.cwd / "a.csv").write_text("O1,O2\n" + "".join(f"{a},{b}\n" for a, b in samples.T))
    (older := neuro.cwd / "b.csv").write_text(path.read_text().replace("1", "22"))
    neuro("start", path, "--rate", RATE, "--unit", "mV", "--speed", "max")
    neuro("stream")
    sessions.control_player("seek", value=8)
    neuro("stream", status=None)  # it may have ended again by now
    wait_for(lambda: list_sessions()[0]["duration"] > 15)
    neuro("stop")
    notes = []
    with stretch_of("last") as stretch:
        assert np.allclose(
            joined(list(raw_signal(stretch, stretch.sessions[0], {}, notes.append))), 1000 * samples
        )
    assert "first went back" in notes[0]
    assert "<h2>Spectrum</h2>" in Path(write_report("last")["path"]).read_text()
    path.chmod(0o400)
    assert "<h2>Spectrum</h2>" in Path(write_report("last")["path"]).read_text()
    path.unlink()
    path.symlink_to(older)
    text = Path(write_report("last")["path"]).read_text()
    assert "<h2>Spectrum</h2>" not in text and "has since been changed" in text


def test_runs_that_share_a_date_are_pooled_with_each_label_on_its_own_signal(neuro):
    def averages(data):
        return {r["label"]: r for r in neurocli.run("epochs --average", data) if r["type"] == "erp"}

    for seed, name in enumerate("ab"):
        labels = [{"type": "label", "t": t, "text": name, "by": "file"} for t in (3, 5, 9.9)]
        samples = np.random.default_rng(seed).normal(0, 10, noise(10).shape)
        records = [{**one, "t": one["t"] + 1.6e9} for one in (*labels, *chunks(samples))]
        (neuro.cwd / f"{name}.jsonl").write_text(to_jsonl([header(), *records]))
    neuro("import", "a.jsonl", "b.jsonl", "--task", "faces")
    pooled = averages("task:faces")
    for name in "ab":
        alone = averages(neuro.cwd / f"{name}.jsonl")[name]
        assert pooled[name]["count"] == alone["count"] == 2
        assert np.allclose(pooled[name]["channels"]["O1"], alone["channels"]["O1"])
