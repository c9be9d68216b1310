"""Keeping runs of protocols, and weighing them."""

import random

from neurocli import config
from neurocli.api.history import history
from neurocli.errors import NeuroError
from neurocli.history.protocol_runs import add_run, runs_of
from neurocli.history.store import transaction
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
    with history() as db:
        return runs_of(db, config.subject(subject), name)


def evidence(name: str | None = None, subject: str | None = None) -> list[Record]:
    """An `evidence` record for each protocol that has been run, or for the one named."""
    by_name = weigh_each(past_runs(name, subject))
    if name and not by_name:
        from neurocli.protocols.library import find

        known = find(name)
        if known.name != name:
            return evidence(known.name, subject)
        named = {"name": name, "target": known.target, "direction": known.direction}
        return [{**weigh([{**named, "subject": config.subject(subject), "outcome": None}]), "left_out": 0}]
    return list(by_name.values())
