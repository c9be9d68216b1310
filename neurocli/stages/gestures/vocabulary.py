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
QUICK_SECONDS = 0.4
"""A slower swing is a droop of the lids or a glance, and is no half of a double blink."""


class Found(NamedTuple):
    gesture: str
    onset: float
    stamp: dict[str, Any]
    """Of the newest sample used."""


class BlinkPairs:
    """The second blink of a run is a double blink. A flutter thus confirms once, not again and again."""

    def __init__(self) -> None:
        self._previous, self._run, self._is_quick = -math.inf, 0, False

    def named(self, found: Found) -> Found:
        if found.gesture != "blink":
            return found
        previous, self._previous = self._previous, found.onset
        self._run = self._run + 1 if 0 < found.onset - previous <= DOUBLE_SECONDS else 1
        was_quick, self._is_quick = self._is_quick, found.stamp["t"] - found.onset <= QUICK_SECONDS
        is_double = self._run == 2 and was_quick and self._is_quick
        return Found("double_blink", previous, found.stamp) if is_double else found
