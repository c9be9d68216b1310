"""Which providers may be sent brain data, labels, history and memory."""

import json
import time
from pathlib import Path

from neurocli import config
from neurocli.agent.messages import Model
from neurocli.agent.scope import Person
from neurocli.records.files import replace_file

_WHAT = (
    "That is your live scores, labels, past sessions, sleep, the companion's memory and piped input.\n"
    "Without them it is a plain assistant. You are asked once; to change your answer: neuro consent"
)


def _path() -> Path:
    return config.home() / "consent.json"


def answers() -> list[dict[str, object]]:
    """A file that cannot be read grants nothing."""
    try:
        saved = json.loads(_path().read_bytes())
        return [{key: one[key] for key in ("recipient", "subject", "granted", "time")} for one in saved]
    except (OSError, ValueError, TypeError, KeyError):
        return []


def answer_for(recipient: str, subject: str | None) -> bool | None:
    found = [one for one in answers() if (one["recipient"], one["subject"]) == (recipient, subject)]
    return found[-1]["granted"] is True if found else None


def set_answer(recipient: str, subject: str | None, granted: bool) -> dict[str, object]:
    others = [one for one in answers() if (one["recipient"], one["subject"]) != (recipient, subject)]
    answer: dict[str, object] = {
        "recipient": recipient,
        "subject": subject,
        "granted": granted,
        "time": time.time(),
    }
    config.folder()
    replace_file(_path(), json.dumps([*others, answer], indent=1).encode())
    return answer


def may_share(
    model: Model, subject: str | None, chosen: bool | None = None, person: Person | None = None
) -> bool:
    """`chosen` is `--share` or `--no-share`, which hold for one command. Otherwise a person is asked, once."""
    if chosen is not None or model.recipient is None:
        return chosen is not False
    if (granted := answer_for(model.recipient, subject)) is None and person:
        granted = person.approve(f"Send your brain data to {model.recipient}?", _WHAT, by_gesture=False)
        set_answer(model.recipient, subject, granted)
    return bool(granted)
