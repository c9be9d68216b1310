"""Finds the headset that is meant, and has Cortex connect it."""

import time

from neurocli.errors import NoSessionError, UsageError
from neurocli.records.types import Record
from neurocli.sources.cortex.connection import Connection
from neurocli.sources.cortex.refusals import HEADSET_HINT

_SCAN_SECONDS, _CONNECT_SECONDS, _POLL_SECONDS = 25.0, 15.0, 0.5
_SCAN_FINISHED, _CANNOT_CONNECT, _CONNECT_TIMEOUT = 142, 101, 102


def connected_headset(cortex: Connection, wanted: str | None) -> Record:
    headset = choose(cortex.call("queryHeadsets"), wanted) or _scan(cortex, wanted)
    return headset if headset["status"] == "connected" else _connect(cortex, headset["id"])


def choose(headsets: list[Record], wanted: str | None) -> Record | None:
    """By its id or a part of that; unnamed, the only one that is connected, else the only one."""
    if wanted:
        exact = [one for one in headsets if one["id"].casefold() == wanted.casefold()]
        fitting = exact or [one for one in headsets if wanted.casefold() in one["id"].casefold()]
    else:
        fitting = [one for one in headsets if one["status"] == "connected"] or headsets
    if len(fitting) > 1:
        raise UsageError(
            "which-headset",
            f"Cortex sees several headsets: {_listed(fitting)}",
            f"Name one, as in emotiv:{fitting[0]['id']}",
        )
    return fitting[0] if fitting else None


def _scan(cortex: Connection, wanted: str | None) -> Record:
    cortex.call("controlDevice", command="refresh")
    deadline = time.monotonic() + _SCAN_SECONDS
    while True:
        is_over = _warned(cortex, _SCAN_FINISHED) or time.monotonic() > deadline
        headsets = cortex.call("queryHeadsets")
        if found := choose(headsets, wanted):
            return found
        if is_over:
            named = f" named {wanted!r}" if wanted else ""
            others = f", only {_listed(headsets)}" if headsets else ""
            raise NoSessionError("no-device", f"Cortex sees no headset{named}{others}", HEADSET_HINT)


def _connect(cortex: Connection, name: str) -> Record:
    cortex.call("controlDevice", command="connect", headset=name)
    deadline = time.monotonic() + _CONNECT_SECONDS
    while True:
        headset = choose(cortex.call("queryHeadsets"), name)
        if headset and headset["status"] == "connected":
            return headset
        if _warned(cortex, _CANNOT_CONNECT, _CONNECT_TIMEOUT) or time.monotonic() > deadline:
            raise NoSessionError("no-device", f"Cortex could not connect {name}", HEADSET_HINT)


def _warned(cortex: Connection, *codes: int) -> bool:
    return any(one.get("warning", {}).get("code") in codes for one in cortex.messages_within(_POLL_SECONDS))


def _listed(headsets: list[Record]) -> str:
    return ", ".join(headset["id"] for headset in headsets)
