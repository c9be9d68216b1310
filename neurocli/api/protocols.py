"""Listing, showing, checking and running guided protocols."""

from dataclasses import asdict
from typing import Any

from neurocli.protocols.model import Protocol
from neurocli.records.types import Record


def describe(protocol: Protocol) -> Record:
    record: dict[str, Any] = {"type": "protocol"}
    for key in ("name", "title", "category", "purpose", "duration", "target", "direction", "when", "hours"):
        record[key] = getattr(protocol, key)
    return record | {
        "prompted": protocol.prompted,
        "keywords": list(protocol.keywords),
        "involves": list(protocol.involves),
        "cautions": list(protocol.cautions),
        "parameters": {name: asdict(parameter) for name, parameter in protocol.parameters.items()},
        "params": dict(protocol.params),
        "step_count": len(protocol.steps),
        "file": protocol.file,
    }
