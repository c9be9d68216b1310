"""How long a label's block lasts.

A block is labelled as it begins, with its planned duration. If it ends sooner, a later label says so:
its `context` has `ends`, with the block's text.
"""

import math
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from neurocli.records.types import Record, is_number

CALIBRATION_LABELS = {"open": "calibration: eyes open", "closed": "calibration: eyes closed"}
LEAST_SECONDS = 0.001
"""What is left of a block that ended at once. With no duration it would last up to the next label."""
_BLIP_SECONDS = 1.0
NOTE_AUTHORS = ("user", "agent")
"""Whose labels are a person's own notes: theirs, and those that the companion took down for them."""


def folded(text: str) -> str:
    """Labels that differ only in case or spacing are the same label."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def folded_texts(value: object) -> str:
    """All the texts within a JSON value, such as a label's context, `folded` as one."""
    return folded(" ".join(_strings(value)))


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def own_first(labels: Iterable[Record], limit: int | None = None) -> list[Record]:
    """The person's own notes, then the companion's, a file's, and last those of a protocol or a device.

    Each group keeps its order, but in the last two a text is repeated only after every other has had its turn.
    """
    seen: Counter[str] = Counter()

    def rank(label: Record) -> tuple[int, bool, bool]:
        if (author := label.get("by", "user")) in NOTE_AUTHORS:
            return NOTE_AUTHORS.index(author), False, False
        seen[text := folded(str(label.get("text", "")))] += 1
        return len(NOTE_AUTHORS), seen[text] > 1, author != "file"

    return sorted(labels, key=rank)[:limit]


def ended_by(label: Record) -> str | None:
    """The text of the block that this label ends, if any."""
    context = label.get("context")
    return text if isinstance(context, dict) and isinstance(text := context.get("ends"), str) else None


def as_lasted(records: Iterable[Record]) -> list[Record]:
    """The records in their order, each block with the duration that it really had."""
    result: list[Record] = []
    blocks: dict[tuple[str, str], list[int]] = {}
    for record in records:
        if record["type"] == "label" and is_number(t := record.get("t")):
            file = str(record.get("file"))  # those of a batch each have their own clock
            if (ended := ended_by(record)) is not None:
                for place in blocks.get((file, folded(ended)), ()):
                    if 0 <= (lasted := t - result[place]["t"]) < result[place]["duration"] - LEAST_SECONDS:
                        result[place] = {**result[place], "duration": max(lasted, LEAST_SECONDS)}
            if is_number(record.get("duration")):
                blocks.setdefault((file, folded(str(record.get("text", "")))), []).append(len(result))
        result.append(record)
    return result


def block_ends(labels: Sequence[Record]) -> list[float]:
    """For labels in order of time. One with no duration lasts up to the next by its author or the user.

    A label shorter than a second, such as a blink's, ends none.
    """
    ends: list[float] = []
    later: dict[str, list[float]] = {}
    for label in reversed(labels):
        t, author = label["t"], str(label.get("by", "user"))
        duration = label["duration"] if is_number(label.get("duration")) and label["duration"] > 0 else None
        following = (time for by in {author, "user"} for time in later.get(by, [])[-2:] if time > t)
        ends.append(t + duration if duration else min(following, default=math.inf))
        if (duration or math.inf) >= _BLIP_SECONDS and t not in later.setdefault(author, [])[-1:]:
            later[author].append(t)
    return ends[::-1]
