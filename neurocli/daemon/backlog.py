"""Chunks that came long overdue, kept until it is clear whether any samples were lost.

After a silence, a link that only held its samples back catches up, and one that lost them stays behind.
"""

import math
from itertools import accumulate
from typing import Any

_CAUGHT_UP_SECONDS = 0.1
_LEAST_GAIN_SECONDS = 0.05
_PATIENCE_SECONDS = 0.4


class Backlog:
    def __init__(self) -> None:
        self._held: list[tuple[dict[str, Any], float, float]] = []
        self._least_late = math.inf
        self._gained_at = 0.0

    def add(self, chunk: dict[str, Any], arrival: float, late: float, now: float) -> None:
        self._held.append((chunk, arrival, late))
        if late < self._least_late - _LEAST_GAIN_SECONDS:
            self._least_late, self._gained_at = late, now

    def is_settled(self, now: float) -> bool:
        return self._least_late < _CAUGHT_UP_SECONDS or now - self._gained_at > _PATIENCE_SECONDS

    def chunks(self) -> list[tuple[dict[str, Any], float]]:
        """Each with the time it would have come, had it been no later than any chunk after it."""
        least = list(accumulate((late for _, _, late in reversed(self._held)), min))[::-1]
        return [
            (chunk, arrival - late + bound)
            for (chunk, arrival, late), bound in zip(self._held, least, strict=True)
        ]
