"""Arms that end with the process that made them, however it ends."""

import subprocess
import sys
import threading
from typing import Any

from neurocli.api import stim
from neurocli.daemon.clock import steady
from neurocli.daemon.spawn import module_command
from neurocli.errors import NeuroError, RefusedError
from neurocli.records.types import Record

Span = tuple[float, float]
_ROUNDING_SECONDS = 0.002
# Only the holder has this one's stdin, so it closes even if the holder is killed.
_WATCHDOG = 'read _; exec "$@"'


class HeldArms:
    def __init__(self) -> None:
        self._held: dict[str, tuple[Span, subprocess.Popen[bytes]]] = {}
        self._lock = threading.Lock()
        self._is_closed = False

    def arm(self, target: str, session: str | None, **terms: Any) -> Record:
        with self._lock:
            if self._is_closed:
                raise RefusedError("ending", "the server is ending", "Nothing was armed.")
            status = stim.arm(target, session, **terms)
            try:
                self._hold(target)
            except (OSError, NeuroError):
                stim.disarm(target)
                raise
            return status

    def _hold(self, target: str) -> None:
        if (expiry := _expiry(target)) is None:
            return
        release_later = [*module_command(__spec__.name), target, *map(repr, expiry)]
        watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, "watchdog", *release_later],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        earlier, self._held[target] = self._held.get(target), (expiry, watchdog)
        if earlier:
            _dismiss(earlier[1])

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for target, (expiry, watchdog) in self._held.items():
                _release(target, expiry)
                _dismiss(watchdog)
            self._held.clear()


def _expiry(target: str) -> Span | None:
    """Bounds on when its arm ends. An arm has no id, and this tells it from one that a person made since."""
    before, arms, after = steady(), stim.status()["arms"], steady()
    left = next((arm["expires_in"] for arm in arms if arm["target"] == target), None)
    return None if left is None else (before + left - _ROUNDING_SECONDS, after + left + _ROUNDING_SECONDS)


def _release(target: str, expiry: Span) -> None:
    if (now := _expiry(target)) and now[0] <= expiry[1] and expiry[0] <= now[1]:
        stim.disarm(target)


def _dismiss(watchdog: "subprocess.Popen[bytes]") -> None:
    watchdog.kill()
    watchdog.communicate()


if __name__ == "__main__":
    _release(sys.argv[1], (float(sys.argv[2]), float(sys.argv[3])))
