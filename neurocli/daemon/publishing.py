"""Which of another program's records may go onto a session's bus."""

from typing import TYPE_CHECKING, Any

from neurocli.records import checks
from neurocli.records.types import SAMPLE_TYPES, Record

if TYPE_CHECKING:
    from neurocli.daemon.session import Session

_NEVER_PUBLISHED = ("header", "gap", "state", "error", "end")


def could_loop(record: Record) -> bool:
    return record["type"] in _NEVER_PUBLISHED or "seq" in record


def publish(session: "Session", record: dict[str, Any], via: str) -> bool:
    """Posts the record, unless that could make a loop. Raises ValueError if it is broken."""
    kind, bus = record["type"], session.bus
    if kind == "header":
        checks.check_header(record)
        header = {**record, "session": session.name, "sid": session.sid, "via": via}
        if header != bus.headers.get(via):
            bus.set_header(header, via)
    if could_loop(record):
        return False
    checks.check_stamp(record)
    if kind in SAMPLE_TYPES:
        info = bus.headers.get(via, {}).get("streams", {}).get(kind)
        if info is None:
            raise ValueError(f"it has {kind} samples, but no header described them")
        checks.check_chunk(record, len(info["channels"]))
    if "n" in record and record.get("sid") != session.sid:
        record["origin"] = record.get("sid") or "file"
    session.post({**record, "via": via})
    return True
