"""When to ask a driver for samples, given that it cannot say when it has some."""

from collections import deque

_SHORTEST, _LONGEST, _LONGEST_NAP = 0.0001, 0.004, 0.05
_BOLDEST_NAP = 0.02  # longer only if few deliveries came sooner: Bluetooth's are uneven
_POLLS_AN_INTERVAL = 40


class PollSchedule:
    """Sleeps until the next delivery is due, then asks often, then ever less often if it is late."""

    def __init__(self, rate: float) -> None:
        self._intervals = deque([1 / rate], maxlen=31)
        self._newest: float | None = None
        self._due, self._shortest = 0.0, _SHORTEST

    def delivered(self, at: float) -> None:
        if self._newest is not None and at > self._newest:
            self._intervals.append(at - self._newest)
        self._newest = at
        ordered = sorted(self._intervals)
        quick, usual = ordered[len(ordered) // 10], ordered[len(ordered) // 2]
        self._due = at + min(max(quick, min(usual, _BOLDEST_NAP)), _LONGEST_NAP)
        self._shortest = max(_SHORTEST, usual / _POLLS_AN_INTERVAL)

    def is_due(self, now: float) -> bool:
        return not 0 < self._due - now <= _LONGEST_NAP

    def pause(self, now: float) -> float:
        if now < self._due:
            return min(self._due - now, _LONGEST_NAP)
        return min(max((now - self._due) / 2, self._shortest), _LONGEST)
