import time

from neurocli.daemon.clock import steady
from neurocli.stim.backends.base import Backend
from neurocli.stim.gate import Attempt, Gate
from neurocli.stim.rules import Signal
from neurocli.stim.targets import Target


def test_an_arm_expires_while_the_machine_sleeps_and_not_when_the_wall_clock_is_set(home, monkeypatch):
    home.mkdir()
    (home / "config.toml").write_text("[stim]\nallow_hardware = true\n")
    target = Target("box", "serial_ttl", {"rate": 50}, {"port": "none"}, check_signal=False)
    signal, gate = Signal("default", "sid", "streaming", live=True), Gate(steady, lambda _: Backend())
    gate.arm(target, signal, 300, {}, allow_replay=False)

    def rehearse():
        gate.admit(attempt := Attempt("box", {}, {}, direct=True, dry_run=True), None)
        return gate.fire(attempt, signal)

    wall, read = time.time, time.clock_gettime
    monkeypatch.setattr(time, "time", lambda: wall() + 3600)
    assert rehearse()["ok"]
    # On Linux, the monotonic clock stands still in a suspend, and only this one goes on.
    through_sleep = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
    monkeypatch.setattr(time, "clock_gettime", lambda clock: read(clock) + 3600 * (clock == through_sleep))
    assert rehearse()["code"] == "expired"
