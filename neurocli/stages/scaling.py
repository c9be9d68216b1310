"""Places each value of a metric within its own recent range."""

from bisect import bisect_left, insort
from collections import deque

MEMORY_SECONDS = 60.0
_MOST_VALUES = 6000
_TAIL = 0.1
_SETTLING_VALUES = 8


class RunningScale:
    """0 is the 10th percentile of the last minute and 1 the 90th, so a few wild values move neither."""

    def __init__(self) -> None:
        self._recent: deque[tuple[float, float]] = deque()
        self._sorted: list[float] = []

    def level(self, t: float, value: float) -> float:
        # Some values outstay the minute, so that a slow metric, or one back from a silence, has a range.
        while len(self._recent) >= _MOST_VALUES or (
            len(self._recent) > 2 * _SETTLING_VALUES and t - self._recent[0][0] > MEMORY_SECONDS
        ):
            del self._sorted[bisect_left(self._sorted, self._recent.popleft()[1])]
        self._recent.append((t, value))
        insort(self._sorted, value)
        skipped = int(_TAIL * len(self._sorted))
        low, high = self._sorted[skipped], self._sorted[-1 - skipped]
        place = (value - low) / (high - low) if high > low else 0.5 + (value > high) - (value < low)
        trust = min(1.0, len(self._sorted) / _SETTLING_VALUES)  # any second value is an extreme
        return 0.5 + trust * (min(1.0, max(0.0, place)) - 0.5)
