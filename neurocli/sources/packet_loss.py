"""Lost samples, read from a board's packet counter."""

from dataclasses import dataclass

_SLACK_SECONDS = 2.0
_WRAP_MARGIN = 0.25  # of a wrap: a link may be slow by up to the rest of one


@dataclass(frozen=True)
class Counter:
    """It rises by `step` with each packet of `samples`, modulo `period`."""

    period: int
    step: int = 1
    samples: int = 1


class LossCount:
    def __init__(self, counter: Counter, rate: float) -> None:
        self._counter, self._rate = counter, rate
        self._value: float | None = None
        self._stamp = 0.0
        self._accounted_until = 0.0

    def breaks(self, values: list[float], stamps: list[float]) -> list[tuple[int, int]]:
        """Each place in a chunk before which samples are missing, and how many."""
        found = []
        period, step = self._counter.period, self._counter.step
        if self._value is None:
            self._value, self._stamp = values[0], stamps[0]
        previous = self._value
        for index, value in enumerate(values):
            if (rise := (value - previous) % period) > step:
                before = stamps[index - 1] if index else self._stamp
                if lost := self._lost(rise, stamps[index] - before, stamps[-1]):
                    found.append((index, lost))
            previous = value
        self._value, self._stamp = previous, stamps[-1]
        return found

    def _lost(self, rise: float, silence: float, now: float) -> int:
        counter = self._counter
        lost = (int(rise) // counter.step - 1) * counter.samples
        wrap = counter.period // counter.step * counter.samples
        if (unexplained := (silence * self._rate - lost) / wrap + _WRAP_MARGIN) >= 1:
            lost += wrap * int(unexplained)
        return lost if self._had_time(lost / self._rate, now) else 0

    def _had_time(self, seconds: float, now: float) -> bool:
        """A counter that restarts or is garbled must not push the data clock into the future."""
        until = max(self._accounted_until, self._stamp - _SLACK_SECONDS) + seconds
        if until > now:
            return False
        self._accounted_until = until
        return True
