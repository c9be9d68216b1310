"""The `tone` stage: makes a tone follow one metric of a stream."""

import itertools
import math
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from neurocli.daemon.notes import Notes
from neurocli.desktop.audio import Tone
from neurocli.errors import UsageError
from neurocli.records.notices import warn
from neurocli.records.practice import Tone as ToneRecord
from neurocli.records.types import SAMPLE_TYPES, Record, is_a, is_from_running_session, is_number
from neurocli.stages.base import FORCE, PASS, REQUIRED, Input, Option, Stage, run_stage
from neurocli.stages.tone import ToneLevels
from neurocli.stages.yoking import Yoke, as_recorded

_USUAL_HOP, _HOPS_HELD, _LEAST_HELD_SECONDS = 0.5, 2.5, 1.0
_LONGEST_SILENCE, _LONGEST_WAIT = 3600.0, 5.0


def _limits(text: str) -> tuple[float, float]:
    try:
        low, high = map(float, text.split(","))
    except ValueError:
        low = high = 0.0
    if low == high or not math.isfinite(high - low):
        raise UsageError(
            "usage", f"--range takes two different numbers, not {text!r}", "Like: --range 0.1,0.6"
        )
    return low, high


@dataclass
class Sonify(Stage):
    """Play a tone whose pitch follows a metric within its recent range. Null and artefacts are silent.

    --out writes up to 36 hours of 16 kHz mono, which lines up with the recording. Gaps are silence, and one
    of over an hour is cut to a second. When it replaces a file, a failure leaves the old one and
    NAME.unfinished.wav.

    With the larger number first in --range, the pitch falls as the metric rises. --yoke takes JSON Lines or a
    BIDS run's .vhdr, which must hold at least eight clean values from a tone on the same metric.

    Examples:
      neuro tone alpha sample.jsonl --out alpha.wav
      neuro metrics sample.jsonl --hop 0.1 | neuro tone TP9.alpha --range 0,0.6 --out tp9.wav
    """

    field: str = Option(REQUIRED, "A metric, like alpha or O1.alpha.", "FIELD", is_argument=True)
    out: str | None = Option(None, "Write a WAV file in place of playing.", "FILE.wav")
    limits: tuple[float, float] | None = Option(
        None, "Fix the values of the lowest and highest pitch.", "LOW,HIGH", _limits, flags="--range"
    )
    yoke: str | None = Option(None, "Play the feedback in this recording, as a sham.", "RECORDING")
    force: bool = FORCE
    pass_all: bool = PASS

    role = "effect"
    writes = ("tone",)

    def __post_init__(self) -> None:
        self._levels = ToneLevels(self.field, self.limits)
        if self.out is not None and Path(self.out).suffix.lower() != ".wav":
            raise UsageError(
                "usage", f"--out writes WAV, and {self.out} is not named so", "End its name in .wav."
            )

    def run(self, source: Input) -> Iterator[Record]:
        yoke = None if self.yoke is None else Yoke(self.yoke, [self.field], "hz")
        tone = Tone(Path(self.out) if self.out else None, force=self.force)
        with source.open(self._levels.reads, needs_header=False) as records:
            given = measured(records, self.field) if source.file else records
            yield from sonify(given, self._levels, tone, self.pass_all, yoke)


def sonify(
    records: Iterable[Record],
    levels: ToneLevels,
    tone: Tone,
    pass_all: bool = False,
    yoke: Yoke | None = None,
) -> Generator[Record, None, None]:
    """Opens and steers `tone`, and yields the stage's records as they are heard.

    A file is opened only for the first value, so a misspelt field leaves none and replaces none.
    """
    timeline = _Timeline(to_file=tone.out is not None)
    with ExitStack() as stack:
        notes = stack.enter_context(Notes())
        sound = stack.enter_context(tone) if tone.out is None else None
        for record in run_stage(levels, (r for r in records if r["type"] != "tone"), pass_all):
            if record["type"] == "header":
                timeline.restart(record)
                notes.open(record)
            elif is_a(record, ToneRecord):
                own, record = record, yoke.given(record, record.get("t")) if yoke else record
                timeline.reach(record)
                tone.is_endless |= is_from_running_session(record)
                sound = sound or stack.enter_context(tone)
                sound.set(record["level"], lasting=timeline.patience, at=timeline.position)
                notes.add(as_recorded(record, own, yoke))
            yield record
        if sound:
            timeline.advance(min(timeline.hop, 1.0), waiting=tone.out is None)  # the last value is heard too
            sound.set(None, at=timeline.position)


def measured(records: Iterable[Record], field: str) -> Iterator[Record]:
    """A file's records, with metrics made if it is a raw recording."""
    from neurocli.stages.metrics import Metrics, registry

    rest, opening = iter(records), []
    for record in rest:
        opening.append(record)
        if record["type"] in (*SAMPLE_TYPES, "metrics", "decision"):
            break
    whole = itertools.chain(opening, rest)
    if not opening or opening[-1]["type"] not in SAMPLE_TYPES or opening[0].keys() & {"metrics", "decode"}:
        return whole
    key = field.rpartition(".")[2]
    return run_stage(Metrics(only=[key] if key in registry.BY_KEY else None), whole)


class _Timeline:
    """Turns the records' `t` into seconds of sound. What is not live is slowed to that pace for the ear."""

    def __init__(self, to_file: bool) -> None:
        self.position, self.hop = 0.0, _USUAL_HOP
        self._to_file = to_file
        self._t: float | None = None
        self._step = self._due = 0.0

    @property
    def patience(self) -> float:
        """How long a value is heard when no other follows."""
        return max(_LEAST_HELD_SECONDS, _HOPS_HELD * self.hop)

    def restart(self, header: Record) -> None:
        self._t = None
        described = header.get("metrics") or header.get("decode")
        if isinstance(described, dict) and is_number(described.get("hop")) and described["hop"] > 0:
            self.hop = self._step = described["hop"]

    def reach(self, record: Record) -> None:
        t = record.get("t")
        if not is_number(t):
            return
        if self._t is None:
            self._due = time.monotonic()
            if self._to_file and is_number(window := record.get("window")):
                self.advance(max(0.0, window), waiting=False)  # lines the file up with the recording
        elif t > self._t:
            self._learn_hop(t - self._t)
            self.advance(t - self._t, waiting=not (self._to_file or is_from_running_session(record)))
        elif self._t - t < self.patience:  # a gap is dated from its beginning
            return
        self._t = t

    def advance(self, seconds: float, waiting: bool) -> None:
        if self._to_file and seconds > _LONGEST_SILENCE:
            warn(f"the records' time jumps by {seconds:.0f} s; the sound goes on after 1 s")
            seconds = 1.0
        self.position += seconds
        if waiting:
            self._due += min(seconds, max(_LONGEST_WAIT, self.patience))
            time.sleep(max(0.0, self._due - time.monotonic()))

    def _learn_hop(self, step: float) -> None:
        """One long step is a break; two are the pace."""
        self.hop, self._step = min(step, self._step) or self.hop, step
