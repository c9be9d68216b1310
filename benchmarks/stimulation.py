"""When each byte reaches a pty: after its sample, within a train, and against a trigger's `at`."""

import json
import os
import pty
import subprocess
import sys
from contextlib import contextmanager

from benchmarks.support import median_and_p99, shell

SECONDS = 20
WARM_UP_SECONDS = 4  # the stages are still starting, and then catching up
TRAIN_RATE = 20

# The synthetic board's sine waves are no EEG, so the signal check is waived.
CONFIG = """
[stim]
allow_hardware = true
[stim.targets.box]
backend = "serial_ttl"
port = "{port}"
unattended = true
check_signal = false
"""
STAMPER = """
import os, time
stamps = []
try:
    while data := os.read(0, 4096):
        stamps += [time.time()] * (len(data) - data.count(0))
except OSError:
    pass
print(stamps)
"""
SCHEDULER = """
import json, sys
for line in sys.stdin:
    record = json.loads(line)
    if record["type"] == "trigger":
        record["at"] = record["t"] + 0.05
    print(json.dumps(record), flush=True)
"""
TRIGGERS = (
    f"neuro stream --for {SECONDS + WARM_UP_SECONDS} | neuro metrics --only alpha --hop 0.1"
    " | neuro when 'alpha >= 0' --each --with-artifacts"
)


@contextmanager
def stamped_port(stamps):
    """A pty that another process reads. `stamps` gets the time of each pulse's byte, at the end."""
    far, near = pty.openpty()
    with subprocess.Popen([sys.executable, "-c", STAMPER], stdin=far, stdout=subprocess.PIPE) as stamper:
        os.close(far)
        try:
            yield os.ttyname(near)
        finally:
            os.close(near)
        stamps += json.loads(stamper.stdout.read())


def pulses_of(line):
    """The `stim` records of a command line. Those that were sent have `byte`, the time at the pty."""
    stamps = []
    with stamped_port(stamps) as port, shell() as sh:
        (sh.folder / "home").mkdir(mode=0o700)
        (sh.folder / "home" / "config.toml").write_text(CONFIG.format(port=port))
        (sh.folder / "schedule.py").write_text(SCHEDULER)
        sh.run("neuro start synthetic && neuro stim arm --target box --allow-replay")
        sh.run(f"neuro stream --for {WARM_UP_SECONDS}")
        pulses = sh.records(f"({line} 2> refusals.txt || [ $? = 4 ])", "stim")
    sent = sorted((pulse for pulse in pulses if pulse["ok"]), key=lambda pulse: pulse["sent"])
    for pulse, stamp in zip(sent, stamps, strict=True):
        pulse["byte"] = stamp
    return pulses


def settled(pulses):
    return [pulse for pulse in pulses if pulse["t"] > pulses[-1]["t"] - SECONDS]


def figure(what, pulses, error_of, targets, expected):
    """A pulse that was refused has no error to count, so more than a few of those miss the target."""
    errors = [abs(error_of(pulse)) * 1000 for pulse in pulses if pulse["ok"]]
    result = median_and_p99(what, errors or [float("inf")], *targets)
    if unsent := expected - len(errors):
        result.measured += f", {unsent} not sent"
    result.met = result.met and unsent <= expected / 100
    return result


def measure():
    pulses = settled(pulses_of(f"{TRIGGERS} | neuro stim send --target box"))
    yield figure("sample to byte, synthetic", pulses, lambda p: p["byte"] - p["rx"], (3, 10), len(pulses))

    count = SECONDS * TRAIN_RATE
    pulses = pulses_of(f"neuro stim train --target box --count {count} --rate {TRAIN_RATE}")
    # A train's `rx` is the time that the pulse was planned for.
    yield figure(f"{TRAIN_RATE} Hz train, error", pulses, lambda p: p["byte"] - p["rx"], (0.3, 2), count)

    pulses = settled(pulses_of(f"{TRIGGERS} | python schedule.py | neuro stim send --target box"))
    yield figure("scheduled triggers, error", pulses, lambda p: p["byte"] - p["at"], (0.3, 2), len(pulses))
