"""The data clock of a device: its sample count fitted to the host's clock."""

import math
import time
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

_STEADY_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
_FIT_SECONDS = 240
_SETTLING_SECONDS = 0.5
_LARGEST_STEP = 0.25  # of a sample period: times stay in order, and nearly even
_DROPOUT_SECONDS = 1.5
_SLIP_SECONDS = 0.1


def steady() -> float:
    """Seconds that go on through a suspend, and ignore the setting of the wall clock."""
    return time.clock_gettime(_STEADY_CLOCK)


class HostClock:
    """Unix time that never runs backwards. It follows a wall clock that is set forward."""

    def __init__(self) -> None:
        self._offset = time.time() - steady()

    def now(self) -> float:
        elapsed, wall = steady(), time.time()
        if wall - (elapsed + self._offset) > 2:
            self._offset = wall - elapsed
        return elapsed + self._offset

    def from_wall(self, stamp: float) -> float:
        age = time.time() - stamp
        return self.now() - (age if 0 <= age < 30 else 0.0)


@dataclass(frozen=True)
class Piece:
    """Samples `first` up to `stop` of a chunk, and where the first of them lies."""

    first: int
    stop: int
    t: float
    n: int


class SampleClock:
    """A link can only delay samples, so the true clock is the line under all their arrival times.

    Each arrival is a point: x is the time that the sample count implies, and y how much later it came.
    The lowest point of each second is kept, and the line is the edge of their lower convex hull
    that spans the middle (Moon, Skelly and Towsley 1999).
    """

    def __init__(self, rate: float) -> None:
        self.rate = rate
        self.next_t = -math.inf
        self._next_n = 0
        self._unseen_losses = 0
        self._arrived = 0.0
        self.rejoining = False
        """The next chunk is a new driver's, which counts from 0 again."""
        self._restart()

    def _restart(self) -> None:
        self._lows: deque[tuple[float, float]] = deque(maxlen=_FIT_SECONDS)
        self._low: tuple[float, float] | None = None
        self._line: tuple[float, float] | None = None
        self._slope = 0.0
        self._offset: float | None = None

    @property
    def measured_rate(self) -> float | None:
        return self.rate / (1 + self._slope) if len(self._lows) >= 6 else None

    def place(self, n: int, count: int, arrival: float) -> tuple[float, list[Piece]]:
        """Seconds lost before a chunk whose newest sample came at `arrival`, and where its samples lie.

        `n` is the driver's index. Losses that the driver did not count show as lateness, and are added.
        """
        if self.rejoining:
            self.rejoining = False
            missed = max(1, round((arrival - self.next_t) * self.rate) - count + 1)
            self._unseen_losses = self._next_n + missed - n
            self._restart()
        if late := self._lateness(n + count - 1, arrival):
            self._unseen_losses += round(late * self.rate)
            self._restart()
        n += self._unseen_losses
        self._arrived = arrival
        x = (n + count - 1) / self.rate
        self._observe(x, arrival - x)
        ended, lost = self.next_t, n > self._next_n and self.next_t > -math.inf
        pieces = self._slew(n, count, self._fitted(x))
        self._next_n = n + count
        self.next_t = pieces[-1].t + (count - pieces[-1].first) / self.rate
        return (max(pieces[0].t - ended, 1 / self.rate) if lost else 0.0), pieces

    def delay(self, newest_n: int, arrival: float) -> float:
        """How much later than the fit a sample came; `newest_n` is the driver's index."""
        x = (newest_n + self._unseen_losses) / self.rate
        return arrival - x - self._fitted(x)

    def is_overdue(self, newest_n: int, arrival: float) -> bool:
        """Whether `place` would take this arrival for the end of a dropout."""
        if arrival - self._arrived <= _DROPOUT_SECONDS or self._low is None or self.rejoining:
            return False
        return self.delay(newest_n, arrival) > _DROPOUT_SECONDS

    def _lateness(self, newest_n: int, arrival: float) -> float:
        if self._low is None:
            return 0.0
        late = self.delay(newest_n, arrival)
        if self.is_overdue(newest_n, arrival):
            return late
        if len(self._lows) < 8 or late < _SLIP_SECONDS:
            return 0.0
        slip = min(late, *(self._lows[i][1] - self._fitted(self._lows[i][0]) for i in (-1, -2)))
        return slip if slip > _SLIP_SECONDS else 0.0

    def _observe(self, x: float, y: float) -> None:
        if self._low is not None and int(x) != int(self._low[0]):
            self._lows.append(self._low)
            self._low = None
            self._refit()
        if self._low is None or y - self._low[1] < self._slope * (x - self._low[0]):
            self._low = x, y

    def _refit(self) -> None:
        if len(self._lows) < 3:
            self._line = min(self._lows, key=lambda point: point[1])
            return
        hull = _lower_hull(self._lows)
        middle = (hull[0][0] + hull[-1][0]) / 2
        self._line, right = next(edge for edge in pairwise(hull) if edge[1][0] >= middle)
        self._slope = _gradient(self._line, right)

    def _fitted(self, x: float) -> float:
        return min(y + self._slope * (x - at) for at, y in filter(None, (self._line, self._low)))

    def _slew(self, n: int, count: int, target: float) -> list[Piece]:
        """Moves toward the fit in small steps, splitting the chunk if it takes more than one."""
        limit = _LARGEST_STEP / self.rate
        if self._offset is None:
            self._offset = max(target, self.next_t - n / self.rate)
            return [Piece(0, count, n / self.rate + self._offset, n)]
        seconds = count / self.rate
        drift = self._slope * seconds
        change = drift + (target - self._offset - drift) * min(1.0, seconds / _SETTLING_SECONDS)
        steps = min(count, max(1, math.ceil(abs(change) / limit)))
        pieces = []
        for first, stop in pairwise(count * i // steps for i in range(steps + 1)):
            self._offset += max(-limit, min(limit, change / steps))
            pieces.append(Piece(first, stop, (n + first) / self.rate + self._offset, n + first))
        return pieces


def _lower_hull(points: Iterable[tuple[float, float]]) -> list[tuple[float, float]]:
    hull: list[tuple[float, float]] = []
    for x, y in points:
        while len(hull) > 1:
            (x0, y0), (x1, y1) = hull[-2], hull[-1]
            if (y1 - y0) * (x - x0) < (y - y0) * (x1 - x0):
                break
            hull.pop()
        hull.append((x, y))
    return hull


def _gradient(a: tuple[float, float], b: tuple[float, float]) -> float:
    return (b[1] - a[1]) / (b[0] - a[0])
