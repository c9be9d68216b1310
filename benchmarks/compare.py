"""False alarms and power of `compare` and of `umap`'s score, and the time for a year of history."""

import os
import runpy
import time
from pathlib import Path
from unittest import mock

import numpy as np
import orjson

from benchmarks.support import Figure, shell
from neurocli.history.comparison import Side, differences
from neurocli.history.embedding import features
from neurocli.history.embedding_score import separation
from neurocli.history.entry import entries, extend, register
from neurocli.history.measuring import measure as measured
from neurocli.history.minutes import pack
from neurocli.history.series import load_series
from neurocli.history.store import open_store, scratch_store, transaction
from neurocli.history.stretch import Span, Stretch

drifting = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "drifting.py"))["drifting"]
DRIFTS = [("walk", 10), ("walk", 30), ("sine", 20), ("sine", 45), ("sine", 110)]


def series(seed, seconds, *drift, **options):
    with scratch_store() as db:
        measured(drifting(seed, seconds, *drift, **options)).save(db, {"sid": "x"}, 0)
        return load_series(Stretch("x", db, [Span.whole(entry) for entry in entries(db)]))


def clear(a, b):
    rows = differences(Side(a, np.array([0])), Side(b, np.array([1])), a.metric_keys)
    return {row["metric"] for row in rows if row["verdict"] != "unclear"}


def false_alarms():
    verdicts = separated = 0
    for pair in range(200):
        seconds = (60, 120, 180)[pair % 3]
        a, b = (series(1000 + 2 * pair + n, seconds, *DRIFTS[pair % 5], whole=pair % 2) for n in (0, 1))
        verdicts += bool(clear(a, b))
        separated += separation(*features(a, b, 1000).tables)["separated"]
    yield Figure("compare, drifting pairs with a verdict", f"{verdicts} of 200", "14", verdicts <= 14)
    yield Figure("umap, drifting pairs separated", f"{separated} of 200")
    slow = sum(bool(clear(*(series(2000 + 2 * i + n, 60, "walk", 90) for n in (0, 1)))) for i in range(40))
    yield Figure("compare, 1 min of a 90 s wander, pairs with a verdict", f"{slow} of 40")


def power():
    for seconds, depth in ((60, 0.1), (60, 0.3), (300, 0.3)):
        pairs = (
            [series(3000 + 2 * i + n, seconds, depth=depth, alpha=10 + 10 * n) for n in (0, 1)]
            for i in range(20)
        )
        found = sum("alpha" in clear(a, b) for a, b in pairs)
        yield Figure(f"compare, alpha doubled, {seconds} s, {depth:.0%} wander", f"{found} of 20")


def year():
    rng, keys = np.random.default_rng(0), ["clean", "good", *(f"m{i}" for i in range(55))]
    with shell() as sh, mock.patch.dict(os.environ, sh.env):
        with open_store() as db, transaction(db):
            for day in range(365):
                session = register(db, {"sid": f"day{day}"}, time.time() - (day + 1) * 86400, "imported")
                extend(db, session, 0, 330 * 60)
                rows = [(session, i, pack(row)) for i, row in enumerate(rng.lognormal(size=(330, len(keys))))]
                db.executemany("INSERT INTO minutes VALUES (?, ?, 60, 60, ?)", rows)
            db.execute("UPDATE sessions SET keys = ?", (orjson.dumps(keys).decode(),))
        for what in ("first", "cached"):
            began = time.perf_counter()
            sh.run("neuro compare 400d 500d 2>/dev/null")
            yield Figure(f"compare, 2,000 h on each side, {what}", f"{time.perf_counter() - began:.2f} s")


def measure():
    yield from year()
    yield from false_alarms()
    yield from power()
