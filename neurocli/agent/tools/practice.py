"""Finding guided protocols, and running one for a person who agrees."""

import contextlib
from collections import Counter

from neurocli.agent.tools.compact import line, listing
from neurocli.agent.tools.use import Use
from neurocli.api import protocols
from neurocli.errors import RefusedError, UsageError
from neurocli.protocols.model import Protocol, Step
from neurocli.records.durations import format_duration
from neurocli.records.types import Record

_TICK_SECONDS = 0.2
_MOST_COMPOSED_STEPS = 30
_BRIEFLY = ("name", "duration", "purpose")
_BOOKKEEPING = ("type", "title", "subject", "sid", "started", "begin", "end", "arm", "randomised")


def protocol_list(use: Use, words: str = "") -> str:
    found = protocols.listed(words)
    if not words:
        counts = Counter(one["category"] for one in found)
        return f"Practices in each category: {line(counts)}\nCall again with words."
    return listing([line(one, _BRIEFLY) for one in found], "None matches. Try other words.", 8)


def protocol_show(use: Use, name: str) -> str:
    protocol = protocols.resolve(name)
    about = line(protocols.describe(protocol), (*_BRIEFLY, "target", "parameters", "cautions"))
    return f"{about}\n{listing(_steps(protocol), '')}"


def protocol_suggest(use: Use, words: str = "") -> str:
    from neurocli.api.suggestion import suggest

    offer = suggest(words, use.scope.session, use.scope.subject)
    return line(offer, (*_BRIEFLY, "reasons", "signal", "cautions"))


def protocol_evidence(use: Use, name: str | None = None) -> str:
    from neurocli.api.evidence import evidence

    return listing([line(one) for one in evidence(name, use.scope.subject)], "None has been run yet.", 10)


def protocol_run(use: Use, name: str, params: str = "") -> str:
    pairs = [pair.partition("=") for pair in params.replace(",", " ").split()]
    if not all(key and value for key, _, value in pairs):
        raise UsageError("bad-tool-call", "params must be NAME=VALUE pairs", "Like: rounds=4")
    return _guide(use, protocols.resolve(name, {key: value for key, _, value in pairs}), [])


def protocol_compose(use: Use, toml: str) -> str:
    protocol = protocols.resolve(toml.encode())
    if any(one["name"] == protocol.name for one in protocols.listed()):  # evidence is kept by name
        raise UsageError("bad-name", f"a listed protocol is named {protocol.name!r}", "Choose another name.")
    if len(steps := _steps(protocol)) > _MOST_COMPOSED_STEPS:
        raise UsageError("too-long", f"it has over {_MOST_COMPOSED_STEPS} different steps", "Shorten it.")
    return _guide(use, protocol, ["The model wrote this one; it is not from the catalogue.", *steps])


def _steps(protocol: Protocol) -> list[str]:
    counts = Counter(map(_worded, protocol.steps))
    return [text if count == 1 else f"{text} ×{count}" for text, count in counts.items()]


def _worded(step: Step) -> str:
    breath = f", breath {line(dict(step.breath.phases))}" if step.breath else ""
    return f"- {step.text} ({format_duration(step.duration)}{breath})"


def _guide(use: Use, protocol: Protocol, details: list[str]) -> str:
    if any(step.stim for step in protocol.steps):
        raise RefusedError(
            "not-allowed", "no tool runs a protocol with a stim step", "Only the user can run that."
        )
    cautions = [f"Caution: {caution}" for caution in protocol.cautions]
    question = f"Start {protocol.title} ({format_duration(protocol.duration)})?"
    detail = "\n".join(filter(None, [protocol.purpose, *details, *cautions]))
    use.get_approval(question, detail, is_harmless=not (protocol.involves or details))
    result = _follow(use, protocol)
    if not (use.scope.may_share and use.scope.senses):  # even why it stopped may come from the signal
        return "It has ended. The user has seen the result, which is not shared with you."
    return line(result, [key for key in result if key not in _BOOKKEEPING])


def _follow(use: Use, protocol: Protocol) -> Record:
    scope, controls = use.scope, protocols.controls()
    assert scope.person
    records = protocols.run(
        protocol, session=scope.session, subject=scope.subject, tick=_TICK_SECONDS, steered_by=controls
    )
    with contextlib.closing(records):
        for record in records:
            scope.person.show(record)
            if scope.cancel.is_set():
                controls.stop("cancelled")
    return record
