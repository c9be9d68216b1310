"""What the simulated person does, and when."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from neurocli.errors import UsageError, suggest
from neurocli.records.durations import parse_duration

CYCLE_SECONDS = 20
EYES_CLOSE_AT = 6.0
HEAD_MOVES = ("nod", "turn_left", "shake", "tilt_right", "turn_right", "tilt_left")
USUAL_SECONDS = {
    "eyes closed": 10.0,
    "blink": 0.3,
    "wink_left": 0.4,
    "wink_right": 0.4,
    "clench": 1.0,
    "flat": 5.0,
    "railed": 5.0,
    **dict.fromkeys(HEAD_MOVES, 1.0),
}


@dataclass(frozen=True)
class Act:
    onset: float
    name: str
    duration: float


@lru_cache(maxsize=8)
def _cycle(seed: int, index: int) -> tuple[Act, ...]:
    """Twenty seconds of an unscripted person. Nothing disturbs the stretch with eyes closed."""
    jitter = np.random.default_rng([seed, 1, index]).uniform(0, 0.5, 4).round(3).tolist()
    plan = [(1 + jitter[0], "blink"), (EYES_CLOSE_AT, "eyes closed"), (16.7 + jitter[1], "blink")]
    plan.append((18.2 + jitter[2], HEAD_MOVES[index % len(HEAD_MOVES)]))
    plan.append((3.5 + jitter[3], "clench" if index % 3 == 1 else "blink"))
    return tuple(Act(index * CYCLE_SECONDS + at, name, USUAL_SECONDS[name]) for at, name in sorted(plan))


class Script:
    def __init__(self, seed: int, text: str | None) -> None:
        """`text` is `ONSET:ACT[:DURATION],…` or `none`; without it the person follows a seeded routine."""
        self._seed = seed
        self._fixed = None if text is None else [_parse(p) for p in text.split(",") if p not in ("", "none")]

    def during(self, begin: float, end: float) -> list[Act]:
        acts = self._fixed
        if acts is None:
            cycles = range(max(0, int(begin // CYCLE_SECONDS)), int(end // CYCLE_SECONDS) + 1)
            acts = [act for index in cycles for act in _cycle(self._seed, index)]
        return [act for act in acts if act.onset < end and act.onset + act.duration >= begin]

    def announcements(self, begin: float, end: float) -> list[Act]:
        """The acts that begin in a stretch, with each opening of the eyes."""
        acts = self.during(begin, end)
        closed = [act for act in acts if act.name == "eyes closed"]
        openings = [act.onset + act.duration for act in closed]
        if not any(act.onset == 0 for act in closed):
            openings.append(0.0)
        acts += [Act(onset, "eyes open", 0.0) for onset in openings]
        return sorted((act for act in acts if begin <= act.onset < end), key=lambda act: act.onset)


def _parse(part: str) -> Act:
    onset, _, rest = part.strip().partition(":")
    name, _, duration = rest.partition(":")
    name = "eyes closed" if name in ("closed", "eyes_closed") else name
    if name not in USUAL_SECONDS:
        raise UsageError(
            "bad-option",
            f"the script has {part!r}, which is not ONSET:ACT or ONSET:ACT:DURATION",
            suggest(name, USUAL_SECONDS, "Acts"),
        )
    return Act(parse_duration(onset), name, parse_duration(duration or USUAL_SECONDS[name]))
