"""The stretch without faults, in which each process lives long enough to show a leak."""

import time
from collections import defaultdict
from pathlib import Path

import psutil

from soak import checks
from soak.programs import StuckError

# A quarter of it must outlast the buffers, which fill by the clock and by the data.
_LEAST_SECONDS, _LEAST_FAST_SECONDS = 300, 3600
_EVENT_OVERHEAD = 3  # the daemon keeps its last 50,000 events, each at up to this many times its size on disk


def _usage(process, with_children):
    """Private megabytes and open files. An attached pipeline's own process is only its shell."""
    family = [process, *(process.children(recursive=True) if with_children else ())]
    memory = [member.memory_info() for member in family]
    return sum(each.rss - each.shared for each in memory) / 1e6, sum(member.num_fds() for member in family)


class Calm:
    def __init__(self):
        self.seconds = 0.0
        """Of data."""
        self._samples = defaultdict(list)
        self._event_log = []
        self._is_long = False

    def watch(self, world, seconds, tell):
        processes = {name: psutil.Process(pid) for name, pid in world.pids().items()}
        began, events = world.data_seconds, Path(world.status()["events"])
        while self.seconds < seconds:
            time.sleep(0.5)
            world.wait_for_data()
            world.keep_armed()
            if ended := [name for name, pid in world.pids().items() if pid != processes[name].pid]:
                raise StuckError(f"with no fault, the {ended[0]} ended")
            self.seconds = world.data_seconds - began
            for name, process in processes.items():
                self._samples[name].append(_usage(process, with_children=name == "attached pipeline"))
            self._event_log.append((events.stat().st_size / 1e6, 0))
            tell()
        self._is_long = seconds >= (_LEAST_SECONDS if world.headset else _LEAST_FAST_SECONDS)

    def rows(self):
        if not self._is_long:
            yield "memory and files stay flat", "too short to tell", None
            return
        kept_events = _EVENT_OVERHEAD * checks.growth(self._event_log)[0]
        for name, samples in self._samples.items():
            megabytes, files = checks.growth(samples)
            figure = (
                f"{samples[-1][0]:.0f} MB ({megabytes:+.1f}), {min(n for _, n in samples)} files ({files:+d})"
            )
            yield (
                f"flat: {name}",
                figure,
                checks.stays_flat(name, samples, kept_events if name == "daemon" else 0),
            )
