"""A year of history: 2,000 h of metrics and 20,000 labels. How long each question takes, and the size."""

import os
import statistics
import time

import numpy as np

from benchmarks.support import Figure, shell
from neurocli.api.forgetting import delete_sessions
from neurocli.api.history import history, stretch_of
from neurocli.history.keeper import save_minute
from neurocli.history.metrics import load_series
from neurocli.history.sessions import add_event, extend, register
from neurocli.history.store import transaction
from neurocli.records.types import make_label

DAYS, LABELS = 365, 20_000
NIGHTS, NIGHT_MINUTES, DAY_MINUTES = 125, 480, 82  # with two sessions a day, 2,000 h
FEELINGS = ["calm", "tired", "nervous", "alert", "bored", "cheerful", "tense", "sleepy", "hungry", "curious"]
DOINGS = [
    "the talk",
    "lunch",
    "a walk",
    "coffee",
    "the train",
    "reading",
    "a call",
    "the gym",
    "email",
    "a nap",
]
QUESTIONS = (
    "sessions",
    "session last",
    "session last-night",
    "session 30d",
    "compare last~{i} last",
    "compare {i}0d 7d",
    "trend",
    "trend --over 53w",
    "search anxious",
    "search --like last",
    "search anxious --graph",
)


def measure():
    with shell() as sh:
        os.environ["NEURO_HOME"] = sh.env["NEURO_HOME"]
        sh.run("neuro start sim --speed max && neuro stream metrics --for 1h > /dev/null && neuro stop")
        with stretch_of("last") as stretch:
            series, (entry,) = load_series(stretch), stretch.sessions
        kept = (
            path for path in (sh.folder / "home").rglob("*") if path.parent.name != "run"
        )  # a fixed reserve
        size = sum(path.stat().st_size for path in kept if path.is_file())
        per_hour = size / entry.duration * 3600 / 1e6
        yield Figure("the whole home, for an hour of sim", f"{per_hour:.2f} MB", "1 MB", per_hour <= 1)
        hours = _fill_a_year(entry, series.values)
        yield Figure("first search, which indexes every label", f"{_seconds(sh, 'search tea'):.0f} s")
        for question in QUESTIONS:
            seconds = statistics.median(_seconds(sh, question.format(i=i)) for i in (1, 2, 3))
            what = f"{question.format(i='N')}, with {hours:.0f} h"
            yield Figure(what, f"{seconds:.2f} s", "about 1 s", seconds <= 1.5)
        per_hour = (sh.folder / "home" / "history.db").stat().st_size / hours / 1e6
        yield Figure("the store, for each hour of that year", f"{per_hour:.2f} MB", "1 MB", per_hour <= 1)
        del os.environ["NEURO_HOME"]


def _seconds(sh, arguments):
    began = time.perf_counter()
    sh.run(f"neuro {arguments} 2> /dev/null")
    return time.perf_counter() - began


def _fill_a_year(model, epochs):
    """Sessions shuffled together from the epochs of a simulated one."""
    rng, today = np.random.default_rng(0), time.time() // 60
    plan = [(day, hours_back, DAY_MINUTES) for day in range(DAYS) for hours_back in (2, 14)]
    plan += [(day * DAYS // NIGHTS, 11, NIGHT_MINUTES) for day in range(NIGHTS)]
    with history() as db, transaction(db):
        layout = db.execute("SELECT keys, channels FROM sessions").fetchone()
        for number, (day, hours_back, minutes) in enumerate(plan):
            first = int(today - day * 1440 - hours_back * 60)
            session = register(db, {**model.header, "sid": rng.bytes(6).hex()}, first * 60, "live")
            db.execute("UPDATE sessions SET keys = ?, channels = ? WHERE id = ?", (*layout, session))
            extend(db, session, first * 60, (first + minutes) * 60)
            for minute in range(first, first + minutes):
                start = rng.integers(len(epochs) - 30)
                table = epochs[start : start + 30] * rng.lognormal(0, 0.05, epochs.shape[1])
                save_minute(db, session, minute, table, np.ones((6, 4)))
            for _ in range(number, LABELS, len(plan)):
                text = f"{rng.choice(FEELINGS)} before {rng.choice(DOINGS)}, take {rng.integers(1000)}"
                add_event(db, session, make_label((first + rng.random() * minutes) * 60, text, "user"))
    delete_sessions([model.sid])
    return sum(minutes for *_, minutes in plan) / 60
