"""`sim`: a seeded person who follows instructions, and announces everything they do with a label.

In a session they follow an instruction's English text within 2.5 s, so at `--speed max` they hear it too
late. They do not pace their breath. With a script they follow only that, and training cues.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import count
from typing import cast

import numpy as np

from neurocli import __version__
from neurocli.errors import UsageError, suggest
from neurocli.formats.recording import Recording
from neurocli.formats.timeline import interleave
from neurocli.records.checks import MAX_CHANNELS
from neurocli.records.durations import parse_duration
from neurocli.records.samples import Array
from neurocli.records.types import Chunk, Record, SampleType, make_header, make_label, make_stream

CYCLE_SECONDS = 20
EYES_CLOSE_AT = 6.0
HEAD_MOVES = ("nod", "turn_left", "shake", "tilt_right", "turn_right", "tilt_left")
THOUGHTS = {"left_hand": 12.0, "right_hand": 12.0, "shove": 16.0, "sums": 6.0}
"""The rhythm that each adds, in Hz. They are there to be decoded, and are far plainer than a person's."""
_CUES = {"Left hand.": "left_hand", "Right hand.": "right_hand", "Push.": "shove", "Subtract.": "sums"}
_THOUGHT_UV = 6.0
USUAL_SECONDS = {
    "eyes closed": 10.0,
    "blink": 0.3,
    "double_blink": 0.7,
    "wink_left": 0.4,
    "wink_right": 0.4,
    "clench": 1.0,
    "held_clench": 2.0,
    "flat": 5.0,
    "railed": 5.0,
    **dict.fromkeys(HEAD_MOVES, 1.0),
    **dict.fromkeys(THOUGHTS, 6.0),
}
_TWITCH_SECONDS = 0.5  # the routine's clench, which is too short to cancel anything
_PAUSE_SECONDS = 3.0  # before a gesture that was asked for
_EYES_UNTOLD = "still"
_EYES = re.compile(
    r"\b(clos(?:e|ed|ing)|shut|open(?:ing)?)(?: your| the| both)? eyes\b|\beyes(?: \w+ly| are)? (closed?|shut|open)\b"
)
_OFFER = re.compile(r"\b(if|whenever)\b")
ALPHA_HZ = 10.0
ALPHA_OPEN_UV, ALPHA_CLOSED_UV = 3.5, 24.0
BACKGROUND_UV2_AT_1HZ = 26.0
BLINK_UV = 160.0
FIRM = 1.5  # a deliberate blink or wink, over an ordinary blink
CLENCH_UV = 70.0
PULSE_BPM = 66.0
BREATH_HZ = 0.25
PPG_RATE, MOTION_RATE = 64, 52

# How much of each source an electrode picks up, by the row of the head it is in.
_ALPHA_WEIGHT = {"O": 1.2, "PO": 1.2, "P": 1.0, "TP": 1.0, "CP": 0.9, "T": 0.7, "C": 0.7}
_BLINK_WEIGHT = {"Fp": 1.2, "AF": 1.0, "F": 0.5, "FC": 0.2, "FT": 0.2, "TP": -0.2}
_JAW_WEIGHT = {"T": 1.0, "TP": 1.0, "FT": 1.0, "FC": 0.8, "F": 0.6}
MUSE = ["TP9", "AF7", "AF8", "TP10"]
EPOC = ["AF3", "F7", "F3", "FC5", "T7", "P7", "O1", "O2", "P8", "T8", "FC6", "F4", "F8", "AF4"]
_CAP_FIRST = ["O1", "O2", "Fp1", "Fp2", "C3", "C4", "T7", "T8", "Fz", "Cz", "Pz", "Oz"]
_CAP_REST = [f"{row}{number}" for row in ("F", "P", "C", "AF", "FC", "CP", "PO") for number in range(1, 9)]
_CAP = list(dict.fromkeys(_CAP_FIRST + _CAP_REST))
_MOTION = ["acc_x", "acc_y", "acc_z", "gyro_x", "gyro_y", "gyro_z"]
_LIMIT_UV = 1000.0
_RATES = range(100, 20_001)
_LID_SECONDS = 0.5  # alpha begins to fade this long before the eyes are open


@dataclass(frozen=True)
class Act:
    onset: float
    name: str
    duration: float

    @property
    def end(self) -> float:
        return self.onset + self.duration


@lru_cache(maxsize=8)
def _cycle(seed: int, index: int) -> tuple[Act, ...]:
    """Twenty seconds of an unscripted person. Nothing disturbs the stretch with eyes closed."""
    jitter = np.random.default_rng([seed, 1, index]).uniform(0, 0.5, 4).round(3).tolist()
    plan = [(1 + jitter[0], "blink"), (EYES_CLOSE_AT, "eyes closed"), (16.7 + jitter[1], "blink")]
    plan.append((18.2 + jitter[2], HEAD_MOVES[index % len(HEAD_MOVES)]))
    plan.append((3.5 + jitter[3], "clench" if index % 3 == 1 else "blink"))
    seconds = USUAL_SECONDS | {"clench": _TWITCH_SECONDS}
    return tuple(Act(index * CYCLE_SECONDS + at, name, seconds[name]) for at, name in sorted(plan))


def eyes_asked_for(text: str) -> str | None:
    """`eyes closed` or `eyes open`, whichever an instruction names last. A sentence with an "if" is an offer."""
    orders = " ".join(part for part in re.split(r"(?<=[.!?])", text.lower()) if not _OFFER.search(part))
    words = [match[1] or match[2] for match in _EYES.finditer(orders)]
    return None if not words else "eyes open" if words[-1].startswith("open") else "eyes closed"


class Script:
    def __init__(self, seed: int, text: str | None) -> None:
        """`text` is `ONSET:ACT[:DURATION],…` or `none`; without it the person follows a seeded routine."""
        self._seed = seed
        self._fixed = None if text is None else [_parse(p) for p in text.split(",") if p not in ("", "none")]
        self._guided: list[Act] = []  # stretches under instruction, named by what the eyes are to do
        self._asked: list[Act] = []
        self._thoughts: list[Act] = []  # not announced, since whoever cues them labels them

    def instruct(self, at: float, text: str, seconds: float, gesture: str | None) -> None:
        """From `at` the person keeps still, but for what is asked. It replaces any earlier instruction."""
        ongoing = _covering(self._guided, at)
        self._guided = [_until(span, at) for span in self._guided if span.onset < at]
        self._asked = [act for act in self._asked if act.onset < at]
        self._thoughts = [_until(act, at) for act in self._thoughts[-2:] if act.onset < at]
        if seconds <= 0:
            return
        if text in _CUES:
            self._thoughts.append(Act(at, _CUES[text], seconds))
        eyes = eyes_asked_for(text) or (ongoing.name if ongoing else _EYES_UNTOLD)
        goes_on = self._guided and self._guided[-1].name == eyes and self._guided[-1].end >= at
        onset = self._guided.pop().onset if goes_on else at
        self._guided.append(Act(onset, eyes, at + seconds - onset))
        if gesture in USUAL_SECONDS:
            # A double blink is firm only beside ordinary blinks, which a new session may not have seen yet.
            blinks = [at + offset for offset in (0, 1, 2)] if gesture == "double_blink" else []
            self._asked += [Act(onset, "blink", USUAL_SECONDS["blink"]) for onset in blinks]
            self._asked.append(Act(max(blinks, default=at) + _PAUSE_SECONDS, gesture, USUAL_SECONDS[gesture]))

    def think(self, at: float, thought: str) -> None:
        """The person's response to a pulse. It takes the place of any other thought."""
        earlier = [_until(act, at) for act in self._thoughts[-1:] if act.onset < at]
        self._thoughts = [*earlier, Act(at, thought, USUAL_SECONDS[thought])]

    def during(self, begin: float, end: float) -> list[Act]:
        acts = self._fixed
        if acts is None:
            cycles = range(max(0, int(begin // CYCLE_SECONDS)), int(end // CYCLE_SECONDS) + 1)
            routine = (self._as_allowed(act) for index in cycles for act in _cycle(self._seed, index))
            closed = [span for span in self._guided if span.name == "eyes closed"]
            acts = [*filter(None, routine), *closed, *self._asked]
        return [act for act in (*acts, *self._thoughts) if act.onset < end and act.end >= begin]

    def _as_allowed(self, act: Act) -> Act | None:
        """What is left of an act of the routine under instruction."""
        span = _covering(self._guided, act.onset)
        if act.name == "eyes closed":
            told = [each for each in self._guided if each.name != _EYES_UNTOLD and each.end > act.onset]
            at = min((each.onset for each in told), default=math.inf)
            return _until(act, at) if at > act.onset else None
        if span is None:
            return act
        is_in_the_way = any(abs(asked.onset - act.onset) < _PAUSE_SECONDS for asked in self._asked)
        return act if act.name == "blink" and span.name != "eyes closed" and not is_in_the_way else None

    def announcements(self, begin: float, end: float) -> list[Act]:
        """The acts that begin in a stretch, with each opening of the eyes."""
        acts = [act for act in self.during(begin, end) if act not in self._thoughts]
        closed = [act for act in acts if act.name == "eyes closed"]
        openings = {0.0, *(act.end for act in closed)} - {act.onset for act in closed}
        # How long an instruction will hold is not yet known.
        acts = [replace(act, duration=0.0) if act in self._guided else act for act in acts]
        acts += [Act(onset, "eyes open", 0.0) for onset in openings]
        return sorted((act for act in acts if begin <= act.onset < end), key=lambda act: act.onset)


def _covering(spans: list[Act], t: float) -> Act | None:
    return next((span for span in spans if span.onset <= t < span.end), None)


def _until(act: Act, t: float) -> Act:
    return act if act.end <= t else replace(act, duration=t - act.onset)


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


# The simulated person's signals. Each second follows from the seed alone, so any can be made first.


def _weights(channels: list[str], by_row: dict[str, float], otherwise: float) -> Array:
    return np.array([[by_row.get(name.rstrip("0123456789z"), otherwise)] for name in channels])


def _plateau(t: Array, act: Act, ramp: float) -> Array:
    """1 during the act and 0 outside, with edges that take `ramp` seconds."""
    rising, falling = (t - act.onset) / ramp, (act.onset + act.duration - t) / ramp
    plateau: Array = np.clip(np.minimum(rising, falling), 0, 1)
    return plateau


def _phase(t: Array, act: Act) -> Array:
    return np.clip((t - act.onset) / max(act.duration, 1e-3), 0, 1)


def _lid(t: Array, act: Act) -> Array:
    swing: Array = BLINK_UV * np.sin(np.pi * _phase(t, act) ** 0.8) ** 2
    return swing


class Brain:
    def __init__(self, seed: int, channels: list[str], rate: int, limit: float) -> None:
        self._seed, self._rate, self._limit, self._channels = seed, rate, limit, len(channels)
        self._alpha = _weights(channels, _ALPHA_WEIGHT, 0.55)
        self._blink = _weights(channels, _BLINK_WEIGHT, 0.03)
        self._jaw = _weights(channels, _JAW_WEIGHT, 0.4)
        self._left = np.array([[name[-1] in "13579"] for name in channels])
        self._wander = np.random.default_rng([seed, 2]).uniform(0, 2 * np.pi, 5)
        f = np.fft.rfftfreq(2 * rate, 1 / rate)
        self._shape = np.sqrt((BACKGROUND_UV2_AT_1HZ / np.maximum(f, 1) ** 1.3 + 0.01) * rate / 2) * (f > 0)
        self._fade = np.sin(np.pi * (np.arange(2 * rate) + 0.5) / (2 * rate))
        self._newest_grain: tuple[int, Array] | None = None

    def second(self, index: int, acts: list[Act]) -> Array:
        t = index + np.arange(self._rate) / self._rate
        x = self._grain(index)[:, self._rate :] + self._grain(index + 1)[:, : self._rate]
        x += self._alpha * self._alpha_wave(t, acts)
        for act in acts:
            if act.name in ("clench", "held_clench"):
                x += self._jaw * CLENCH_UV * _plateau(t, act, 0.05) * self._muscle(index)
            elif act.name == "blink":
                x += self._blink * _lid(t, act)
            elif act.name == "double_blink":
                length = act.duration * 3 / 7
                for onset in (act.onset, act.end - length):
                    x += self._blink * FIRM * _lid(t, Act(onset, "blink", length))
            elif act.name in ("wink_left", "wink_right"):
                side = np.where(self._left == (act.name == "wink_left"), 1, 0.1)
                x += self._blink * side * FIRM * _lid(t, act)
            elif act.name in THOUGHTS:
                where = {"left_hand": self._left, "right_hand": ~self._left, "sums": self._blink > 0.1}
                wave = _THOUGHT_UV * _plateau(t, act, 0.3) * np.sin(2 * np.pi * THOUGHTS[act.name] * t)
                x += where.get(act.name, self._alpha) * wave
        for act in acts:
            if act.name in ("flat", "railed"):
                x[0, (t >= act.onset) & (t < act.onset + act.duration)] = (act.name == "railed") * self._limit
        clipped: Array = np.clip(x, -self._limit, self._limit)
        return clipped.round(2)

    def _grain(self, index: int) -> Array:
        """Two seconds of 1/f noise, faded so that neighbours overlap at constant power."""
        if self._newest_grain is None or self._newest_grain[0] != index:
            rng = np.random.default_rng([self._seed, 3, index])
            white = rng.standard_normal((self._channels + 1, 2 * self._rate))
            mixed = 0.85 * white[1:] + 0.5 * white[0]  # electrodes share part of what they pick up
            self._newest_grain = index, np.fft.irfft(np.fft.rfft(mixed) * self._shape) * self._fade
        return self._newest_grain[1]

    def _alpha_wave(self, t: Array, acts: list[Act]) -> Array:
        closed = sum((_plateau(t, act, 0.4) for act in acts if act.name == "eyes closed"), np.zeros_like(t))
        slow = np.sin(
            2 * np.pi * np.array([[0.13], [0.31], [0.07], [0.19], [0.43]]) * t + self._wander[:, None]
        )
        size = ALPHA_OPEN_UV + (ALPHA_CLOSED_UV - ALPHA_OPEN_UV) * np.minimum(closed, 1)
        waxing = 1 + 0.2 * slow[0] + 0.15 * slow[1]
        wave: Array = size * waxing * np.sin(2 * np.pi * ALPHA_HZ * t + 2 * slow[2] + slow[3] + slow[4] / 2)
        return wave

    def _muscle(self, index: int) -> Array:
        white = np.random.default_rng([self._seed, 4, index]).standard_normal((self._channels, self._rate))
        above_20_hz = np.clip((np.fft.rfftfreq(self._rate, 1 / self._rate) - 15) / 15, 0, 1)
        return np.fft.irfft(np.fft.rfft(white) * above_20_hz, self._rate)


def pulse_second(seed: int, index: int) -> Array:
    """Ambient, infrared and red light. Each beat absorbs some; breathing sways the rhythm."""
    t = index + np.arange(PPG_RATE) / PPG_RATE
    breath = np.sin(2 * np.pi * BREATH_HZ * t)
    beat = (PULSE_BPM / 60 * t + 0.035 * breath + 0.06 * np.sin(2 * np.pi * 0.1 * t)) % 1
    wave = np.exp(-(((beat - 0.25) / 0.1) ** 2)) + 0.35 * np.exp(-(((beat - 0.55) / 0.13) ** 2))
    blood = wave * (1 + 0.1 * breath) + 0.2 * breath
    noise = np.random.default_rng([seed, 5, index]).normal(0, 15, (3, PPG_RATE))
    light: Array = np.stack([np.full_like(t, 30_000), 200_000 - 3000 * blood, 150_000 - 1200 * blood]) + noise
    return light.round()


# Axis (roll, pitch, yaw), degrees, and how often the head swings there and back.
_HEAD = {
    "tilt_left": (0, -25, 1),
    "tilt_right": (0, 25, 1),
    "nod": (1, 18, 2),
    "turn_left": (2, 40, 1),
    "turn_right": (2, -40, 1),
    "shake": (2, 18, 0),
}


def _head_angles(t: Array, acts: list[Act]) -> Array:
    angles = np.zeros((3, t.size))
    for act in acts:
        if act.name in _HEAD:
            axis, degrees, swings = _HEAD[act.name]
            turn = np.pi * _phase(t, act)
            shape = np.sin(swings * turn) ** 2 if swings else np.sin(4 * turn) * np.sin(turn)
            angles[axis] += degrees * shape
    return angles


def motion_second(seed: int, index: int, acts: list[Act]) -> Array:
    """Acceleration in g and rotation in °/s, with x forward, y to the left and z up."""
    t = index + np.arange(MOTION_RATE) / MOTION_RATE
    angles = _head_angles(t, acts)
    turning = (_head_angles(t + 1e-3, acts) - angles) / 1e-3
    roll, pitch, _ = np.radians(angles)
    gravity = np.stack([-np.sin(pitch), np.sin(roll) * np.cos(pitch), np.cos(roll) * np.cos(pitch)])
    noise = np.random.default_rng([seed, 6, index]).standard_normal((6, MOTION_RATE))
    motion: Array = np.concatenate([gravity + 0.003 * noise[:3], turning + 0.4 * noise[3:]])
    return motion.round(4)


class SimRecording(Recording):
    format = "sim"

    def __init__(self, name: str, options: dict[str, str]) -> None:
        super().__init__()
        self.start = 0.0
        self._seed = _seed(options)
        self._script = Script(self._seed, options.get("script"))
        self._after_pulse = options.get("after_pulse")
        if self._after_pulse not in (None, *THOUGHTS):
            hint = suggest(str(self._after_pulse), THOUGHTS, "Thoughts")
            raise UsageError("bad-option", f"after_pulse cannot be {self._after_pulse!r}", hint)
        self._made_until = 0
        variant = name.partition(":")[2] or "muse"
        channels, rate = _montage(variant)
        self._brain = Brain(self._seed, channels, rate, _LIMIT_UV)
        streams = {"eeg": make_stream(rate, channels, "uV", [-_LIMIT_UV, _LIMIT_UV])}
        if variant == "muse":
            streams["ppg"] = make_stream(PPG_RATE, ["ambient", "ir", "red"], "counts")
        if variant in ("muse", "epoc"):
            streams["motion"] = make_stream(MOTION_RATE, _MOTION, "g, deg/s")
            streams["motion"]["units"] = ["g"] * 3 + ["deg/s"] * 3
        self.header = {
            **make_header(name, f"sim {__version__}", streams),
            "simulated": True,
            "seed": self._seed,
        }

    def instruct(self, text: str, seconds: float, gesture: str | None) -> None:
        """Followed from the first signal that has not been made yet, which is a second or two ahead."""
        if text == "pulse" and self._after_pulse:
            self._script.think(self._made_until, self._after_pulse)
        else:
            self._script.instruct(self._made_until + _LID_SECONDS, text, seconds, gesture)

    def records(self, offset: float = 0.0) -> Iterator[Record]:
        streams = self.header["streams"]
        for second in count(int(offset)):
            self._made_until = second + 1
            chunks = {stream: [self._chunk(stream, second)] for stream in streams}
            yield from interleave(chunks, streams, list(self._labels(second)))

    def _chunk(self, stream: str, second: int) -> Record:
        acts = self._script.during(second, second + 1)
        if stream == "eeg":
            data = self._brain.second(second, acts)
        elif stream == "ppg":
            data = pulse_second(self._seed, second)
        else:
            data = motion_second(self._seed, second, acts)
        return Chunk(
            type=cast(SampleType, stream), t=self.start + second, n=second * data.shape[1], data=data
        )

    def _labels(self, second: int) -> Iterator[Record]:
        if second % 60 == 0 and "ppg" in self.header["streams"]:
            yield make_label(self.start + second, "pulse", "sim", context={"bpm": PULSE_BPM})
        for act in self._script.announcements(second, second + 1):
            yield make_label(self.start + act.onset, act.name, "sim", act.duration)


def _seed(options: dict[str, str]) -> int:
    for key in options.keys() - set(known := ["seed", "script", "after_pulse"]):
        raise UsageError("bad-option", f"sim has no option {key!r}", suggest(key, known, "Options"))
    seed = options.get("seed", "0")
    if not re.fullmatch(r"[0-9]{1,18}", seed):
        raise UsageError("bad-option", f"{seed!r} cannot be a seed", "Give a whole number, 0 or more.")
    return int(seed)


def _montage(variant: str) -> tuple[list[str], int]:
    if variant == "muse":
        return MUSE, 256
    if variant == "epoc":
        return EPOC, 256
    match = re.fullmatch(r"(\d{1,9})x(\d{1,9})", variant)
    if not match or not 1 <= int(match[1]) <= MAX_CHANNELS or int(match[2]) not in _RATES:
        raise UsageError(
            "bad-source",
            f"there is no simulator 'sim:{variant}'",
            f"Use sim, sim:epoc or sim:CHANNELSxRATE (1-{MAX_CHANNELS} channels at {_RATES[0]}-{_RATES[-1]} Hz).",
        )
    return [_CAP[i] if i < len(_CAP) else f"E{i + 1}" for i in range(int(match[1]))], int(match[2])
