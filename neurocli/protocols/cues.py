"""What is due within a step: the phase of the breath, an oddball's tones, and pulses."""

import math
import random
from collections.abc import Iterator
from itertools import count

from neurocli.protocols.model import Breath, Oddball, Step
from neurocli.records.types import Record

_JITTER = 0.1  # of the interval, so that no rhythm of the EEG locks to the tones
_LEAD = 2  # standard tones before each rare one
_FILL_AT_END = {"in": 1.0, "top_up": 1.0, "hold": 1.0, "out": 0.0, "rest": 0.0}
_FILL_BEFORE_TOP_UP = 0.8

Cue = tuple[float, Record]


def pacer(breath: Breath, seconds: float) -> Record:
    """The phase `seconds` into a step, what is left of it, and how full the lungs are."""
    into, fill = seconds % breath.cycle, 0.0
    has_top_up = any(phase == "top_up" for phase, _ in breath.phases)
    for phase, length in breath.phases:
        goal = _FILL_BEFORE_TOP_UP if phase == "in" and has_top_up else _FILL_AT_END[phase]
        if into < length:
            return {"phase": phase, "left": length - into, "fill": fill + (goal - fill) * into / length}
        into, fill = into - length, goal
    return pacer(breath, 0.0)  # rounding put it at the very end


def cues(step: Step, chance: random.Random) -> list[Cue]:
    """Each with its seconds into the step, in order."""
    due: list[Cue] = list(_tones(step.oddball, step.duration, chance)) if step.oddball else []
    if stim := step.stim:
        every = stim.every or step.duration
        pulse = {"type": "pulse", "target": stim.target, "params": stim.params}
        due += [(i * every, pulse) for i in range(math.ceil(step.duration / every - 1e-9))]
    return sorted(due, key=lambda cue: cue[0])


def _tones(oddball: Oddball, duration: float, chance: random.Random) -> Iterator[Cue]:
    """The share of rare tones is exact, and their places are random."""
    total = max(0, int(duration / oddball.interval + 1e-9) - 1)
    rare = min(round(total * oddball.rare), total // (_LEAD + 1))
    runs = [["standard"] * _LEAD + ["oddball"]] * rare + [["standard"]] * (total - rare * (_LEAD + 1))
    chance.shuffle(runs)
    for place, tone in zip(count(1), (tone for run in runs for tone in run)):
        yield (place + chance.uniform(-_JITTER, _JITTER)) * oddball.interval, {"type": "beep", "tone": tone}
