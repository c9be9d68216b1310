"""When to ask a driver for samples, given that it cannot say when it has some."""

from collections import deque

_SHORTEST, _LONGEST, _LONGEST_NAP = 0.0001, 0.004, 0.02


class PollSchedule:
    """Sleeps until the next delivery is due, then asks often, then ever less often if it is late."""

    def __init__(self, rate: float) -> None:
        self._intervals = deque([1 / rate], maxlen=31)
        self._newest: float | None = None
        self._due = 0.0

    def delivered(self, at: float) -> None:
        if self._newest is not None and at > self._newest:
            self._intervals.append(at - self._newest)
        self._newest = at
        usual = sorted(self._intervals)[len(self._intervals) // 2]
        self._due = at + min(usual, _LONGEST_NAP)

    def pause(self, now: float) -> float:
        if now < self._due:
            return min(self._due - now, _LONGEST_NAP)
        return min(max((now - self._due) / 2, _SHORTEST), _LONGEST)
