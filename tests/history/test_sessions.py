import os
import time

from stored import store_session
from terminals import on_terminal

from neurocli.api.past_sessions import list_sessions

DAY = 86_400


def sids(*period, **filters):
    return [session["sid"] for session in list_sessions(*period, **filters)]


def test_listing_and_filters(neuro):
    assert "neuro start sim" in neuro("sessions").stderr
    store_session(
        "old", time.time() - 30 * DAY, subject="p01", task="rest", labels=[(1, "[red]a\x1b[2J Walk")]
    )
    store_session("new", time.time() - 100, kind="simulated")
    assert [(r["type"], r["id"], r["labels"]) for r in neuro("sessions").records] == [
        ("session", "new", 0),
        ("session", "old", 1),
    ]
    assert sids("7d") == sids(kind="simulated") == sids(limit=1) == ["new"]
    assert sids(subject="p01") == sids(task="rest") == sids(label="walk") == ["old"]
    page = neuro("session", "old", "--text").stdout
    assert "[red]a\\x1b[2J Walk" in page
    assert "alpha" in page


def test_delete_asks_and_then_leaves_no_trace(neuro, home):
    store_session("other", time.time() - DAY, labels=[(1, "tea")])
    sid = neuro("start", "sim").record["sid"]
    neuro.sh("neuro label zanzibar && neuro stim send --now && neuro record --for 0.5")
    assert neuro("sessions", "delete", "last", "--yes", status=1).record["code"] == "session-running"
    neuro("daemon", "stop")
    assert "--yes" in neuro("sessions", "delete", "last", status=2).stderr
    assert sids() == [sid, "other"]

    assert neuro("sessions", "delete", sid, "--yes").record["removed"]
    assert sids() == ["other"]
    assert not list((home / "recordings").iterdir())
    for path in home.rglob("*"):
        if path.is_file() and path.name != "daemon.log":
            assert b"zanzibar" not in path.read_bytes(), path
            assert sid.encode() not in path.read_bytes(), path


def test_declining_at_a_terminal_deletes_nothing(neuro):
    store_session("kept", time.time() - DAY)
    status, drawn = on_terminal(neuro, "neuro sessions delete last", typed="n\n")
    assert (status, sids()) == (1, ["kept"])
    assert "for good?" in drawn


def test_prune_removes_only_the_homes_old_raw_signal(neuro, tmp_path):
    neuro("start", "sim")
    old, new, own = (
        neuro("record", *name, "--for", "0.3").record["path"] for name in ([], [], ["own.jsonl"])
    )
    neuro("stop")
    for path in (old, own):
        os.utime(path, (time.time() - 40 * DAY,) * 2)
    assert neuro("sessions", "prune", "--older-than", "30d", "--dry-run").record["path"] == old
    assert neuro("sessions", "prune", "--older-than", "30d", "--yes").record["removed"]
    assert [(tmp_path / path).exists() for path in (old, new, own)] == [False, True, True]
    assert list_sessions()[0]["recordings"] == 2
