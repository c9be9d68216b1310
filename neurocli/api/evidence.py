"""Keeping runs of protocols, and weighing them."""

import random

from neurocli import config
from neurocli.api.history import history
from neurocli.errors import NeuroError
from neurocli.history.protocol_runs import add_run, runs_of
from neurocli.history.store import transaction
from neurocli.protocols import library
from neurocli.protocols.evidence import next_arm, weigh, weigh_each
from neurocli.records.notices import warn
from neurocli.records.types import Record


def record_run(run: Record) -> None:
    """A store that cannot be written does not make the practice a failure."""
    try:
        with history() as db, transaction(db):
            add_run(db, run)
    except NeuroError as error:
        warn(f"this run is not kept: {error.message}")


def draw_arm(name: str, subject: str | None) -> str:
    with history() as db:
        return next_arm(runs_of(db, subject, name), random.SystemRandom())


def past_runs(name: str | None = None, subject: str | None = None) -> list[Record]:
    """Oldest first. A name with no runs must be in the library, however it is spelt there."""
    with history() as db:
        whose = config.subject(subject)
        runs = runs_of(db, whose, name)
        return runs_of(db, whose, library.find(name).name) if name and not runs else runs


def evidence(name: str | None = None, subject: str | None = None) -> list[Record]:
    """An `evidence` record for each protocol that has been run, or for the one named."""
    if (runs := past_runs(name, subject)) or not name:
        return list(weigh_each(runs).values())
    untried = library.find(name)
    about = {"name": untried.name, "target": untried.target, "direction": untried.direction}
    return [weigh([], {**about, "subject": config.subject(subject)})]
