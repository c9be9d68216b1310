"""When a session's recent samples arrived, and how fast they are coming. Times are the steady clock's."""

from bisect import bisect_right
from collections import deque
from operator import itemgetter

KEPT_SECONDS = 30.0
_THROUGHPUT_SECONDS = 5.0


class Arrivals:
    def __init__(self) -> None:
        self._chunks: deque[tuple[int, int, float]] = deque()  # first and last n, and when it came

    def follows_gap(self, first: int) -> bool:
        return bool(self._chunks) and first > self._chunks[-1][1] + 1

    def add(self, first: int, last: int, arrived: float) -> None:
        while self._chunks and self._chunks[-1][0] >= first:  # the index went back; keep order
            self._chunks.pop()
        self._chunks.append((first, last, arrived))
        while arrived - self._chunks[0][2] > KEPT_SECONDS:
            self._chunks.popleft()

    def time_of(self, n: int, lead: float) -> float | None:
        """None if sample `n` is not among the recent ones, nor within `lead` samples past the newest."""
        if not self._chunks or n > self._chunks[-1][1] + lead:
            return None
        after = bisect_right(self._chunks, n, key=itemgetter(0))
        return self._chunks[after - 1][2] if after else None


class Throughput:
    def __init__(self) -> None:
        self._counts: deque[tuple[float, int]] = deque()

    def note(self, heard_at: float, samples: int) -> None:
        if not self._counts or heard_at - self._counts[-1][0] > 0.25:
            self._counts.append((heard_at, samples))
            while heard_at - self._counts[0][0] > _THROUGHPUT_SECONDS:
                self._counts.popleft()

    def per_second(self, heard_at: float, samples: int, now: float) -> float | None:
        """Over the last few seconds; None until there is enough to tell."""
        if not self._counts:
            return None
        since, before = self._counts[0]
        silence = now - heard_at
        elapsed = heard_at - since + (silence if silence > 0.6 else 0)
        return (samples - before) / elapsed if elapsed >= 0.2 else None
