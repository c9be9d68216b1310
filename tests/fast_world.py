"""A clock that never waits, for taking protocols through their steps."""

from collections import deque

from neurocli.api import protocols
from neurocli.protocols.runner import Runner

HEADER = {"type": "header", "streams": {"eeg": {"rate": 256, "channels": ["O1"]}}}


class FastWorld:
    def __init__(self, records=(), lateness=0.0):
        self.now, self._lateness = 0.0, lateness
        self._coming = deque(sorted(records, key=lambda record: record["t"]))

    def wait(self, until):
        if self._coming and self._coming[0]["t"] <= until:
            self.now = max(self.now, self._coming[0]["t"])
            return self._coming.popleft()
        self.now = max(self.now, until + self._lateness)
        return None


def metrics(seconds, **fields):
    """Two records a second; each field is a function of time."""
    times = [i / 2 for i in range(1, 2 * seconds + 1)]
    return [{"type": "metrics", "t": t, **{key: of(t) for key, of in fields.items()}} for t in times]


def gesture(name, onset, **more):
    return {"type": "gesture", "gesture": name, "onset": onset, "t": onset + 0.25, **more}


def play(given, records=(), lateness=0.0, **options):
    """The runner after its run, and its records."""
    protocol = protocols.resolve({"step": given} if isinstance(given, list) else given)
    runner = Runner(protocol, **{"header": HEADER, "seed": 0, **options})
    return runner, list(runner.run(FastWorld(records, lateness)))
