"""How well `search` finds: eyes-closed moments in real recordings, and labels by their meaning."""

import os
import zipfile
from pathlib import Path
from statistics import mean
from unittest.mock import patch

from benchmarks.support import SHARED_DATA, Figure, shell
from neurocli.api import search
from neurocli.api.files import read
from neurocli.api.history import history
from neurocli.history.entry import register
from neurocli.history.events import add_event
from neurocli.history.measuring import measure as measure_file
from neurocli.history.store import transaction
from neurocli.records.types import make_label

EYES = SHARED_DATA / "eyes"
MEANT = {  # model-labelled
    "anxious": "nervous before the talk",
    "coffee": "double espresso",
    "tired": "feeling sleepy",
    "exercise": "went for a run",
    "angry": "argument with my boss",
    "food": "lunch",
    "pain": "headache",
    "music": "listening to jazz",
    "alcohol": "two glasses of wine",
    "programming": "debugging the parser",
    "happy": "in a great mood",
    "commute": "on the train to work",
}
UNRELATED = ["tax return", "quantum physics", "xyzzy", "giraffe", "plumbing", "volcano", "passport", "carpet"]


def _recordings():
    """Of each set: a path, how to read it, and whether the eyes were closed."""
    archive = EYES / "emotiv/insight_baseline.zip"
    with zipfile.ZipFile(archive) as opened:
        members = [name for name in opened.namelist() if Path(name).name.startswith(("Open", "Closed"))]
    return {
        "3 people, 64 channels": [
            (path, {}, "R02" in path.name) for path in sorted(EYES.glob("eegmmidb/*.edf"))
        ],
        "Muse": [(path, {}, "_EC" in path.name) for path in sorted(EYES.glob("muse/*.csv"))],
        "Insight": [
            (archive, {"member": name, "rate": "128"}, Path(name).name.startswith("Closed"))
            for name in members
        ],
    }


def _precision(name, recordings):
    """Every 20 s of the eyes-closed recordings is a query; the history holds the whole set."""
    queries, closed, seconds = [], set(), [0.0, 0.0]
    for number, (path, reading, is_closed) in enumerate(recordings):
        measured, sid = measure_file(read(path, **reading)), f"run{number}"
        with history() as db, transaction(db):
            session = measured.save(db, {"sid": sid, "session": sid}, 1.7e9 + number * 3600)
            onsets = range(0, int(measured.last - measured.first) - 10, 20)
            for onset in onsets:
                add_event(db, session, make_label(measured.first + onset, f"at {onset}", "user", 20))
        seconds[is_closed] += measured.last - measured.first
        if is_closed:
            closed.add(sid)
            queries += [f"{sid}#label:at {onset}" for onset in onsets]
    found = [[hit["sid"] in closed for hit in search.like(query, 10)] for query in queries]
    precision = mean(mean(hits) if hits else 0 for hits in found)
    counts = f"{len(found)} queries, {mean(map(len, found)):.1f} hits each"
    measured = f"{precision:.2f} ({counts}; {seconds[1] / sum(seconds):.2f} of the signal is eyes closed)"
    return Figure(f"--like, precision at 10: {name}", measured, "> 0.5", precision > 0.5)


def _meaning():
    with history() as db, transaction(db):
        session = register(db, {"sid": "diary"}, 1.7e9, "imported")
        for t, text in enumerate([*MEANT.values(), "blink", "eyes closed", "T0", "breathe in"]):
            add_event(db, session, make_label(t, text, "user"))
    found = {
        query: [hit["text"] for hit in search.search_labels(query, 3, "meaning")]
        for query in [*MEANT, *UNRELATED]
    }
    right = sum(text in found[query] for query, text in MEANT.items())
    yield Figure("meaning: the meant label is in the first three", f"{right} of {len(MEANT)}")
    empty = sum(not found[query] for query in UNRELATED)
    yield Figure("meaning: an unrelated query finds nothing", f"{empty} of {len(UNRELATED)}")


def measure():
    for name, recordings in _recordings().items():
        with shell() as sh, patch.dict(os.environ, sh.env, clear=True):
            yield _precision(name, recordings)
    with shell() as sh, patch.dict(os.environ, sh.env, clear=True):
        yield from _meaning()
