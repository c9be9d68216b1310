"""The gestures, what each stands for, and how blinks pair up."""

import math
from typing import Any, NamedTuple

ACTIONS: dict[str, str | None] = {
    "blink": None,
    "double_blink": "confirm",
    "wink_left": "yes",
    "wink_right": "yes",
    "clench": "cancel",
    "nod": "acknowledge",
    "shake": "no",
    "turn_left": "previous",
    "turn_right": "next",
    "tilt_left": None,
    "tilt_right": None,
    "push": "go_ahead",
}
DOUBLE_SECONDS = 0.7


class Found(NamedTuple):
    gesture: str
    onset: float
    stamp: dict[str, Any]
    """Of the newest sample used."""


class BlinkPairs:
    """The second blink of a run is a double blink. A flutter thus confirms once, not again and again."""

    def __init__(self) -> None:
        self._previous, self._run = -math.inf, 0

    def named(self, found: Found) -> Found:
        if found.gesture != "blink":
            return found
        previous, self._previous = self._previous, found.onset
        self._run = self._run + 1 if 0 < found.onset - previous <= DOUBLE_SECONDS else 1
        return Found("double_blink", previous, found.stamp) if self._run == 2 else found
