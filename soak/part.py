"""One part of the soak, in a process and a home of its own. It reports as JSON Lines."""

import contextlib
import json
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from neurocli.errors import NeuroError
from soak import faults, programs
from soak.audit import audit
from soak.calm import Calm
from soak.devices import Headset
from soak.machine import Disk, WallClock
from soak.world import World

_CALM_FROM, _CALM_SHARE = 0.3, 0.4
_FAULTS_A_NIGHT = 50  # at most, if none of it were calm


def _report(**fields):
    print(json.dumps(fields), flush=True)


class Part:
    """Faults, the calm stretch, and faults again. They are dealt like cards, so that each kind has its turn."""

    def __init__(self, world, seconds, kinds, seed):
        self.dealt, self.calm, self.doing = Counter(), Calm(), "starting"
        self._world, self._seconds = world, seconds
        self.kinds = [kind for kind in kinds if not faults.lacking(world).get(kind)]
        self._deck = []
        self._random = random.Random(seed)  # its own, so that the order does not hang on the machine's pace

    def run(self):
        self._world.restore()
        self._deal_while(lambda: self._world.data_seconds < _CALM_FROM * self._seconds)
        self.doing = "no faults"
        self.calm.watch(self._world, _CALM_SHARE * self._seconds, self.tell)
        self._deal_while(
            lambda: self._world.data_seconds < self._seconds or len(self.dealt) < len(self.kinds)
        )

    def _deal_while(self, condition):
        while self.kinds and condition():
            self._deck = self._deck or self._random.sample(self.kinds, len(self.kinds))
            self.doing = self._deck.pop()
            self.tell()
            faults.FAULTS[self.doing](self._world)
            self.dealt[self.doing] += 1
            self._world.restore()
            if not self._world.headset:
                self._run_on(self._seconds / _FAULTS_A_NIGHT)

    def _run_on(self, seconds):
        """Faults take real time, in which little of the night would pass."""
        until = min(self._seconds, self._world.data_seconds + seconds)
        while self._world.data_seconds < until:
            self._world.wait_for_data()
            self._world.keep_armed()
            self.tell()
            time.sleep(0.5)

    def tell(self):
        _report(done=self._world.data_seconds, doing=self.doing)


def _soak(world, seconds, kinds, seed):
    part, began, stuck = Part(world, seconds, kinds, seed), time.monotonic(), []
    for step in (part.run, world.stop):
        try:
            step()
        except (programs.StuckError, NeuroError, psutil.Error) as error:
            stuck.append(f"at {part.doing}: {error}")
    took = f"{world.data_seconds / 60:,.0f} min of data in {(time.monotonic() - began) / 60:.1f} min"
    part.doing = "checking"
    part.tell()
    _report(dealt=part.dealt, took=took)
    _report(check="it recovers from each fault", figure=f"{part.dealt.total()} faults", violations=stuck)
    for check, figure, violations in audit(world, part.calm):
        _report(check=check, figure=figure, violations=violations and list(violations))


def main(folder, is_live, seconds, kinds, seed, is_private):
    with contextlib.ExitStack() as stack:
        disk = Disk(Path(folder), is_private)
        headset = stack.enter_context(Headset(seed)) if is_live else None
        elsewhere = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        clock = WallClock(elsewhere / "clock") if is_live and is_private else None
        world = World(Path(folder), random.Random(seed), disk, clock, headset)
        try:
            _soak(world, seconds, kinds, seed)
        finally:
            for process in programs.of_home(world.home):
                with contextlib.suppress(psutil.Error):
                    process.kill()


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        main(**json.loads(sys.argv[1]))
