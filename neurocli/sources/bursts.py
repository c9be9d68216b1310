"""Notices a serial link that delivers in long bursts."""

from collections import deque
from pathlib import Path

LONG_PAUSE = 0.15
_PAUSES, _WITHIN_SECONDS = 5, 6.0


def latency_hint(port: str) -> str:
    """How to make an FTDI dongle pass on each packet at once."""
    timer = f"/sys/bus/usb-serial/devices/{Path(port).resolve().name}/latency_timer"
    return f"set the serial latency timer to 1 ms (on Linux: echo 1 | sudo tee {timer})"


class BurstWatch:
    def __init__(self, port: str) -> None:
        self._port = port
        self._pauses: deque[tuple[float, float]] = deque(maxlen=_PAUSES)
        self._newest: float | None = None
        self._lost = 0
        self._warned = False

    def delivered(self, first: float, last: float, lost: int) -> list[str] | None:
        """The warnings, if they change. Takes the arrivals of a chunk's ends, and the losses so far."""
        pause = 0.0 if self._newest is None or lost != self._lost else first - self._newest
        self._newest, self._lost = last, lost
        if pause > LONG_PAUSE:
            self._pauses.append((first, pause))
            if not self._warned and len(self._pauses) == _PAUSES and self._is_recent(0, first):
                self._warned = True
                usual = sorted(pause for _, pause in self._pauses)[_PAUSES // 2]
                return [f"samples come in bursts {usual:.1f} s apart: {latency_hint(self._port)}"]
        elif self._warned and not self._is_recent(-1, first):
            self._warned = False
            return []
        return None

    def _is_recent(self, index: int, now: float) -> bool:
        return now - self._pauses[index][0] < _WITHIN_SECONDS
