"""Which files go with a session, which are never touched, and that no kind of stored data is missed."""

import gzip
import os
import random
import re
from pathlib import Path

import numpy as np
import pytest
from stored import store_session

from neurocli import config
from neurocli.api import forgetting, pruning, recording
from neurocli.api import history as catalogue
from neurocli.api.files import write
from neurocli.api.forgetting.inventory import HOME, TABLES
from neurocli.api.history import history
from neurocli.api.importing import import_files
from neurocli.api.past_sessions import list_sessions
from neurocli.errors import NeuroError
from neurocli.formats import captures
from neurocli.formats.writers import staging
from neurocli.records.codec import encode
from neurocli.records.types import make_header, make_stream

ROOT = Path(__file__).resolve().parents[2]
SID = "0123456789ab"
HEADER = make_header("test", "test", {"eeg": make_stream(128, ["O1", "O2"])}, live=True)
CHUNK = {"type": "eeg", "t": 1.7e9, "data": np.random.default_rng(0).normal(0, 10, (2, 512)).tolist()}
RECORDS = [{**HEADER, "sid": SID}, CHUNK]


@pytest.fixture
def folder(home):
    return config.folder("recordings")


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def prune_all():
    return pruning.prune(pruning.old_recordings(-60))


@pytest.mark.parametrize("forget", [lambda: forgetting.delete_sessions([SID]), prune_all])
def test_every_file_of_a_recording_goes(folder, forget):
    store_session(SID, 1.7e9)
    recording.record_pipe(recording.Plan(folder / "rest.vhdr"), RECORDS)
    assert len(names(folder)) == 3
    forget()
    assert (names(folder), catalogue.recordings()) == ([], [])


def test_files_put_in_the_home_by_hand_are_never_removed(folder):
    (folder / "mine.jsonl.gz").write_bytes(gzip.compress(encode(HEADER) + encode(CHUNK)))
    write([HEADER, {**CHUNK, "data": CHUNK["data"][::-1]}], folder / "mine.edf")
    imported = list(import_files([folder], jobs=1))
    assert prune_all() == []
    left = [path for one in imported for path in forgetting.delete_sessions([one["sid"]])[0]["left"]]
    assert prune_all() == list_sessions() == []
    assert names(folder) == sorted(Path(p).name for p in left) == ["mine.edf", "mine.jsonl.gz"]


def test_an_unfinished_recording_is_waited_for_and_an_interrupted_one_goes(folder):
    store_session(SID, 1.7e9)
    capture = captures.beside(captures.new_home_recording("default"), {})
    with os.fdopen(capture.begin(), "wb") as file:
        file.writelines(map(encode, RECORDS))
    with pytest.raises(NeuroError, match="still being saved"):
        forgetting.sessions_named([SID])
    capture.release()
    assert forgetting.delete_sessions([SID])[0]["removed"] == [str(capture.path)]
    assert (names(folder), names(capture.ticket.parent)) == ([], [])


def test_the_next_export_clears_away_only_abandoned_workspaces(tmp_path):
    for name in ("killed/staged/a.edf", "moving/replaced-0"):
        (path := tmp_path / f".neuro-export-{name}").parent.mkdir(parents=True)
        path.touch()
    with staging.workspace(tmp_path) as first, staging.workspace(tmp_path) as second:
        assert names(tmp_path) == sorted([first.name, second.name, ".neuro-export-moving"])


def test_no_word_lingers_in_the_store_once_there_is_room_to_rebuild_it(home, monkeypatch):
    draw = random.Random(1)
    words = {f"s{i}": [f"w{draw.getrandbits(60):x}q" for _ in range(300)] for i in range(12)}
    for sid, own in words.items():
        store_session(sid, 1.7e9, 4, labels=[(draw.random(), word * draw.randint(1, 5)) for word in own])
    doomed = draw.sample(sorted(words), 9)

    def lingering():
        stored = b"".join(path.read_bytes() for path in home.glob("history.db*"))
        return [word for sid in doomed for word in words[sid] if word[-12:].encode() in stored]

    with monkeypatch.context() as patch:
        patch.setattr("neurocli.history.store.free_bytes", lambda: 0)
        assert forgetting.delete_sessions(doomed)[-1]["left"] == [str(home / "history.db")]
    assert lingering()  # SQLite's secure_delete alone is not enough
    assert len(list_sessions()) == 3
    assert lingering() == []


def test_every_entry_of_the_home_is_declared_and_documented():
    """The fixture `home` also looks at what each test really leaves there."""
    code = "\n".join(path.read_text(encoding="utf-8") for path in (ROOT / "neurocli").rglob("*.py"))
    named = set(re.findall(r'(?:config\.folder\(|subject_folder\(|home\(\) / )f?"([\w.-]+)', code))
    assert len(named) > 15
    assert named - HOME.keys() == set()
    page = (ROOT / "docs" / "sources.md").read_text(encoding="utf-8")
    documented = tuple(re.findall(r"`([\w.]+)/?`", page.partition("## The home")[2].partition("\n## ")[0]))
    assert [name for name in HOME if not name.startswith(documented)] == []


def test_every_table_is_declared_and_goes_as_it_says():
    with history() as db:
        tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
        assert {name for name in tables if not name.startswith(("sqlite_", "label_words_"))} == TABLES.keys()
        for name, table in TABLES.items():
            keys = db.execute(f"PRAGMA foreign_key_list({name})").fetchall()
            parents = {key["table"] for key in keys if key["on_delete"] == "CASCADE"}
            triggers = "SELECT tbl_name FROM sqlite_master WHERE sql LIKE '%AFTER DELETE%' || ? || '%'"
            parents |= {parent for (parent,) in db.execute(triggers, (f" {name}",))}
            columns = [column["name"] for column in db.execute(f"PRAGMA table_info({name})")]
            assert table.with_parent in parents or (table.by_subject and not table.with_parent), name
            assert table.by_subject == ("subject" in columns), name


def test_a_baseline_of_the_first_format_goes_by_its_source_and_time(home):
    header = encode({**HEADER, "sid": SID, "rx": 0})
    (config.folder("events") / "log.jsonl").write_bytes(header + encode({"type": "state", "t": 1.7e9}))
    (folder := home / "baselines" / "_default").mkdir(parents=True)
    made = {"during": ("test", 1.7e9 + 9), "earlier": ("test", 1.6e9), "from-files": ("a.edf", 1.7e9 + 9)}
    for name, (source, created) in made.items():
        (folder / f"{name}.json").write_bytes(
            encode({"type": "baseline", "v": 1, "source": source, "created": created})
        )
    forgetting.delete_sessions([SID])
    assert names(folder) == ["earlier.json", "from-files.json"]
