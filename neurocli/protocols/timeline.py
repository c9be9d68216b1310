"""A protocol's steps as records, and the quiet rest that stands in for it in a fair test."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

from neurocli.protocols.model import Protocol, Step
from neurocli.records.types import Record

# Closing the eyes alone moves most metrics, so a rest with open eyes would flatter a practice with closed ones.
_REST = (
    "This time, simply rest. Sit or lie as you do for the practice, and if you close your eyes for it, "
    "close them now too. Breathe as you usually do. There is nothing else to do."
)


def step_record(protocol: Protocol, number: int, step: Step, at: float) -> Record:
    record: dict[str, Any] = {"type": "step", "name": protocol.name, "category": protocol.category}
    record |= {"step": number, "of": len(protocol.steps), "at": round(at, 6)}
    record |= {key: value for key, value in asdict(step).items() if value}
    if step.moves:
        record["moves"] = list(step.moves)
    if breath := step.breath:
        record["breath"] = {phase: round(seconds, 3) for phase, seconds in breath.phases}
        record["breath"]["rate"] = breath.rate
    return record


def timeline(protocol: Protocol) -> Iterator[Record]:
    """As it goes if every wait runs to its time-out."""
    at = 0.0
    for number, step in enumerate(protocol.steps, 1):
        yield step_record(protocol, number, step, at)
        at += step.duration


def as_control(protocol: Protocol) -> Protocol:
    return replace(
        protocol,
        title=f"Quiet rest, in place of {protocol.title}",
        purpose="Chosen at random, to show what the same time spent resting does.",
        steps=(Step(_REST, protocol.duration),),
        involves=(),
        cautions=(),
    )
