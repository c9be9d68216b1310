"""Which files go with a session, and which are never touched."""

import gzip
import os
from pathlib import Path

import numpy as np
import pytest
from stored import store_session

from neurocli import config
from neurocli.api import catalogue, forgetting, recording
from neurocli.api.files import write
from neurocli.api.importing import import_files
from neurocli.api.past_sessions import list_sessions
from neurocli.errors import NeuroError
from neurocli.formats import captures
from neurocli.records.codec import encode
from neurocli.records.types import make_header, make_stream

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
    return [forgetting.prune(old) for old in forgetting.old_recordings(-60)]


@pytest.mark.parametrize("forget", [lambda: forgetting.delete_session(SID), prune_all])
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
    left = [path for one in imported for path in forgetting.delete_session(one["sid"])["left"]]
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
    assert forgetting.delete_session(SID)["removed"] == [str(capture.path)]
    assert (names(folder), names(capture.ticket.parent)) == ([], [])
