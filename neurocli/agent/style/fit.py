"""A person's fit: seeing it, resetting it, and switching it off."""

from pathlib import Path
from statistics import fmean

from neurocli import config
from neurocli.agent.style.effects import ASPECTS, RISK, adopted, effects
from neurocli.history import replies
from neurocli.history.store import open_store, store_path
from neurocli.records.files import replace_file
from neurocli.records.types import Record


def _off_switch(subject: str | None) -> Path:
    return config.home() / "companion" / f"{config.subject(subject) or config.NOBODY}.style-off"


def is_on(subject: str | None) -> bool:
    return not _off_switch(subject).exists()


def switch(subject: str | None, on: bool) -> None:
    config.folder("companion")
    if on:
        _off_switch(subject).unlink(missing_ok=True)
    else:
        replace_file(_off_switch(subject), b"")


def reset(subject: str | None) -> int:
    """Returns how many replies were forgotten."""
    with open_store() as db:
        return replies.forget(db, config.subject(subject))


def preferred(subject: str | None) -> dict[str, str]:
    """Only reads."""
    if not store_path().exists():
        return {}
    with open_store() as db:
        return adopted(effects(replies.replies_to(db, config.subject(subject))))


def report(subject: str | None, simulated: bool = False) -> list[Record]:
    """The `style_effect` records, then one `style`. What the simulator shows is never adopted."""
    with open_store() as db:
        replies.settle(db)
        own = replies.replies_to(db, config.subject(subject), "simulated" if simulated else "live")
    found = effects(own)
    summary = {
        "type": "style",
        "subject": config.subject(subject),
        "on": is_on(subject),
        "simulated": simulated,
        "replies": len(own),
        "level": 1 - RISK,
        "adopted": {} if simulated else adopted(found),
        "words": {style: _mean(own, "length", style, "words") for style in ASPECTS["length"]},
        "listed": {style: _mean(own, "structure", style, "listed") for style in ASPECTS["structure"]},
    }
    return [*found, summary]


def _mean(own: list[dict[str, Record]], aspect: str, style: str, key: str) -> float | None:
    """Shows whether the model did as it was asked."""
    values = [reply["measured"][key] for reply in own if reply["assigned"].get(aspect) == style]
    return round(fmean(values), 2) if values else None
