"""Gestures from a headset's own detections: its `face` and `command` records.

Where there are any, blinks and winks come from them. A firm double blink in raw EEG still gives its own
`confirm`.
"""

import math

from neurocli.dsp.reflex import eye_channels
from neurocli.records.types import Record, is_number, stamp_of
from neurocli.stages.gestures.deliberate import EyeActions
from neurocli.stages.gestures.vocabulary import BlinkPairs, Found

_SILENCE_SECONDS = 0.5
_CONTACT_SECONDS = 5.0
_BITE_SECONDS = 1.5  # as after a jolt in raw EEG, since a jolt cannot be seen here
_ROUNDING = 1e-3
_EYES = {"blink": "blink", "winkL": "wink_left", "winkR": "wink_right"}


class Latch:
    """Fires once when a strength has been held, and again only after it has been let go."""

    def __init__(self, on: float, off: float, hold: float, release: float) -> None:
        self._on, self._off, self._hold, self._release = on, off, hold, release
        self._onset: float | None = None
        self._seen = self._strong = -math.inf
        self.is_held = False

    def step(self, t: float, strength: float) -> float | None:
        """The onset, at the moment of firing."""
        if not 0 <= t - self._seen <= _SILENCE_SECONDS:
            self.interrupt()
        self._seen = t
        if strength < (self._on if self._onset is None and not self.is_held else self._off):
            self._onset = None
            self.is_held &= 0 <= t - self._strong < self._release - _ROUNDING
            return None
        self._onset, self._strong = t if self._onset is None else self._onset, t
        if self.is_held or t - self._onset < self._hold - _ROUNDING:
            return None
        self.is_held = True
        return self._onset

    def interrupt(self) -> None:
        self._onset, self.is_held = None, False


class Vendor:
    def __init__(self, push: bool) -> None:
        self._wants_push = push
        self._eyes = {word: Latch(1, 1, 0 if word == "blink" else 0.06, 0.06) for word in _EYES}
        self.jaw = Latch(on=0.3, off=0.15, hold=0.12, release=0.3)
        self._bite = Latch(on=0.3, off=0.15, hold=_BITE_SECONDS, release=0.3)
        self._push = Latch(on=0.5, off=0.3, hold=1.0, release=0.5)
        self._pairs, self._actions = BlinkPairs(), EyeActions()
        self._eyes_bad_until = self._all_bad_until = -math.inf

    def reset(self) -> None:
        for latch in (*self._eyes.values(), self.jaw, self._bite, self._push):
            latch.interrupt()
        self._pairs, self._actions = BlinkPairs(), EyeActions()

    def note(self, quality: Record) -> None:
        """The headset goes on guessing when its electrodes are off the skin."""
        channels = quality.get("channels")
        if not isinstance(channels, dict) or not channels or not is_number(t := quality.get("t")):
            return
        states = {name: each.get("state") for name, each in channels.items() if isinstance(each, dict)}
        eyes_seen = any(states[name] == "good" for name in eye_channels(list(states)) or states)
        # A clench itself makes channels noisy.
        any_seen = any(state in ("good", "noisy") for state in states.values())
        self._eyes_bad_until = -math.inf if eyes_seen else t + _CONTACT_SECONDS
        self._all_bad_until = -math.inf if any_seen else t + _CONTACT_SECONDS

    def feed(self, record: Record) -> list[Found]:
        if not is_number(t := record.get("t")):
            return []
        if record["type"] == "command":
            pushing = _power(record, "command", "push", "power") if self._wants_push else 0.0
            onsets = {"push": self._push.step(t, pushing * (t >= self._eyes_bad_until))}
        else:
            eyes = record.get("eyes") if t >= self._eyes_bad_until else None
            onsets = {_EYES[word]: latch.step(t, eyes == word) for word, latch in self._eyes.items()}
            clenching = _power(record, "lower", "clench", "lower_power") * (t >= self._all_bad_until)
            onsets["clench"] = self.jaw.step(t, clenching)
            onsets["held_clench"] = self._bite.step(t, clenching)
        found = [Found(name, onset, stamp_of(record)) for name, onset in onsets.items() if onset is not None]
        return [
            self._actions.judged(self._pairs.named(each)) if each.gesture in _EYES.values() else each
            for each in found
        ]


def _power(record: Record, field: str, word: str, power_field: str) -> float:
    power = record.get(power_field)
    return power if record.get(field) == word and is_number(power) else 0.0
