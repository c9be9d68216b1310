"""Triggers whose `at` is the coming moment at which an oscillation reaches a chosen phase, and their score."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, fields

import numpy as np

from neurocli.dsp import filters
from neurocli.dsp.forecast import Band, hindsight_phase
from neurocli.errors import NeuroError, UsageError
from neurocli.records.notices import warn
from neurocli.records.results import PhaseScore as PhaseScoreRecord
from neurocli.records.samples import Array
from neurocli.records.types import (
    Gap,
    Record,
    Stamp,
    Trigger,
    is_a,
    is_number,
    stamp_of,
    unchecked,
)
from neurocli.stages.base import PASS, Input, Option, Stage, duration, run_stage
from neurocli.stages.choices import above_nyquist, eeg_of, parse_band
from neurocli.stages.phase_landings import EDGE_WIDTHS, Landings, aim_of, error_summary
from neurocli.stages.phase_tracker import CleanSignal, Crossing, Stretch, Tracker

ANGLES = {"peak": 0.0, "falling": 90.0, "trough": 180.0, "rising": 270.0}
LOWEST_HZ, LONGEST_LEAD = 0.1, 1.0
_SHORTEST_CYCLE = 0.7  # as a share of the upper edge's period
_ROUNDING = 2e-6  # keeps `at` from being rounded to before `t` + lead
_MOST_SHIFT_DEGREES = 5.0
_LONG_CHUNKS = 3  # one or two are a hiccup


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def parse_angle(text: str) -> float:
    degrees = ANGLES.get(text.lower(), _number(text.removesuffix("°")))
    if not -360 <= degrees <= 360:
        names = ", ".join(f"{name} ({angle:g})" for name, angle in ANGLES.items())
        raise UsageError("usage", f"{text!r} is not a phase", f"Use degrees from -360 to 360, or: {names}.")
    return degrees % 360


def parse_amplitude(text: str) -> tuple[float, float]:
    """As µV and as a running percentile, of which at least one is 0."""
    is_share = text.endswith("%")
    value = _number(text.removesuffix("%") if is_share else text.removesuffix("uV").removesuffix("µV"))
    if not 0 <= value < (100 if is_share else math.inf):
        raise UsageError(
            "usage",
            f"--min-amplitude cannot be {text!r}",
            "Use µV like 10, a running percentile below 100 like 50%, or 0 for none.",
        )
    return (0.0, value) if is_share else (value, 0.0)


def _check_unshifted(filtered: object, band: Band) -> None:
    """A causal filter before `phase` would put every pulse off its phase. A reference or a distant notch does not."""
    gains = np.ones(3, complex)
    while isinstance(filtered, dict):
        if is_number(rate := (filtered.get("input") or {}).get("rate")) and not filtered.get("zero_phase"):
            edges = filtered.get("highpass"), filtered.get("lowpass"), list(filtered.get("notch") or ())
            sections = filters.design(rate, *edges, filtered.get("order") or 4, filtered.get("decimate") or 1)
            gains *= [filters.response(sections, hz, rate) for hz in np.linspace(*band, 3)]
        filtered = filtered.get("previous")
    if (shift := np.abs(np.angle(gains, deg=True)).max()) > _MOST_SHIFT_DEGREES:
        raise UsageError(
            "filtered-input",
            f"a filter earlier in the pipeline shifts the phase by up to {shift:.0f}°",
            "Give phase the raw signal: it does its own filtering.",
        )


class Picker:
    """Keeps the crossings that are strong enough and far enough apart."""

    def __init__(self, least: float | None, interval: float) -> None:
        self._least, self._interval = least, interval
        self._last = -math.inf

    def accepts(self, crossing: Crossing, at: float) -> bool:
        is_weak = self._least is not None and crossing.amplitude < max(self._least, crossing.usual_amplitude)
        if is_weak or abs(at - self._last) < self._interval:
            return False
        self._last = at
        return True


@dataclass
class Phase(Stage):
    """Forecast an oscillation from its past, and write triggers timed to one phase of it.

    Each trigger's `at` is the coming moment of that phase. --at also takes peak, falling (90), trough and
    rising (270). The band starts at 0.1 Hz or more, and the lead is at most 1 s. The forecast's amplitude
    shrinks with its uncertainty, so it is lower than the wave's own. After bad signal, it waits for four good
    cycles.

    --evaluate judges a recorded pulse against the phase that it was aimed at, unless you give --at. For a
    JSONL file, --channel and --band default to those of its first aimed pulse.

    Examples:
      neuro stream --for 10s | neuro phase --band 8-12 --channel TP9 --at 0 | neuro stim send
      neuro phase sample.jsonl --channel TP9-AF7,AF8 --at 180 --min-interval 1s
      neuro phase --evaluate sample.jsonl --band 8-12 --channel TP9 --lead 20ms
    """

    band: Band = Option("8-12", "The oscillation's band, in Hz.", "LO-HI", parse_band)
    channel: str | None = Option(None, "A channel, or a Laplacian like C3-FC1,FC5,CP1,CP5.", "C")
    at: float = Option("0", "The phase: 0 is the peak, 180 the trough.", "DEG", parse_angle)
    lead: float = duration("70ms", "How far ahead it forecasts, at least.")
    min_amplitude: str = Option("50%", "In µV, or as a running percentile; 0 turns it off.", "UV|P%")
    min_interval: float | None = duration(None, "The least time between pulses.")
    evaluate: bool = Option(False, "Score FILE's pulses, or else its triggers, against zero-phase filtering.")
    pass_all: bool = PASS

    writes = ("trigger", "phase_score")
    agent_may_set = "band channel at lead min-amplitude min-interval pass"

    def __post_init__(self) -> None:
        if self.band[0] < LOWEST_HZ:
            raise UsageError(
                "bad-band",
                f"a band from {self.band[0]:g} Hz has no phase to follow",
                f"Begin it at {LOWEST_HZ:g} Hz or more, like 0.5-2 or 8-12.",
            )
        if not 0 <= self.lead <= LONGEST_LEAD:
            raise UsageError(
                "usage", f"--lead cannot be {self.lead:g} s", f"Use 0 to {LONGEST_LEAD:g} s, like 50ms."
            )
        if self.evaluate and self.pass_all:
            raise UsageError("usage", "--evaluate passes nothing on", "Leave out --pass.")
        self._least, self._percentile = parse_amplitude(self.min_amplitude)
        self._interval = max(self.min_interval or 0.0, _SHORTEST_CYCLE / self.band[1])
        self._signal: CleanSignal | None = None
        self._long_chunks = 0

    def run(self, source: Input) -> Iterator[Record]:
        if not self.evaluate:
            yield from super().run(source)
            return
        if source.kind == "session":
            raise UsageError("usage", "--evaluate needs a recording", "Name one: neuro phase --evaluate FILE")
        # An option that was left out is still the very object that is its default.
        left_out = {one.name for one in fields(self) if getattr(self, one.name) is one.default}
        settings = asdict(self)
        if source.kind == "file" and str(source.file).removesuffix(".gz").endswith(".jsonl"):
            with source.open() as records:
                aim = next(filter(None, map(aim_of, records)), {})
            settings |= {name: value for name, value in aim.items() if name in left_out}
        score = PhaseScore(**settings)
        score.landings.follows_aims = "at" in left_out
        with source.open() as records:
            yield from (record for record in run_stage(score, records) if record["type"] == "phase_score")

    def start(self, header: Record) -> Record:
        info = eeg_of(header, "phase")
        self._rate, (low, high) = info["rate"], self.band
        if high >= self._rate / 2:
            raise above_nyquist(high, self._rate)
        self._signal = CleanSignal(header, self.channel, high)
        self._tracker = Tracker(self._rate, self.band, self.at, self.lead, self._percentile)
        self._picker = Picker(self._least, self._interval)
        self._why = f"{self._signal.name} {low:g}-{high:g} Hz at {self.at:g}°"
        self._is_paced = header.get("live") is True or "sid" in header
        _check_unshifted(header.get("filter"), self.band)
        self._described = {
            "band": [low, high],
            "channel": self._signal.name,
            "at": self.at,
            "lead": self.lead,
            "min_amplitude": self._least,
            "min_percentile": self._percentile,
            "min_interval": self.min_interval or 0.0,
            "warm_up": round(self._tracker.warm_up, 3),
        }
        return {**header, "phase": self._described}

    def feed(self, record: Record) -> Iterator[Record]:
        if self._signal is None:
            return
        if is_a(record, Gap) and record.get("stream", "eeg") == "eeg":
            self._signal.interrupt()
        elif record["type"] == "stim" or (record["type"] == "quality" and record.get("vendor")):
            self._signal.verdicts.note(record)
        elif record["type"] == "eeg":
            for stretch in self._signal.feed(record):
                if not stretch.follows:
                    self._tracker.interrupt()
                yield from self._follow(stretch, self._signal, record)
            self._tracker.prepare()  # only now that the triggers are out

    def _follow(self, stretch: Stretch, signal: CleanSignal, chunk: Record) -> Iterable[Record]:
        self._check_notice(len(stretch.samples) / self._rate)
        for crossing in self._tracker.feed(stretch.samples):
            n = stretch.n + crossing.index
            t = signal.position.time_of(n)
            at = round(t + crossing.ahead + _ROUNDING, 6)
            if n >= signal.verdicts.known_from and self._picker.accepts(crossing, at):
                values = {
                    "amplitude": round(crossing.amplitude, 3),
                    "frequency": round(crossing.frequency, 3),
                }
                stamp: Stamp = {**stamp_of(chunk), "t": t, "n": n}
                yield Trigger({"type": "trigger", **stamp, "at": at, "why": self._why, "values": values})

    def _check_notice(self, chunk_seconds: float) -> None:
        if not self._is_paced or self._long_chunks == _LONG_CHUNKS:
            return
        self._long_chunks = self._long_chunks + 1 if chunk_seconds > self.lead else 0
        if self._long_chunks == _LONG_CHUNKS:
            warn(
                f"samples arrive {chunk_seconds * 1000:.0f} ms at a time, which is longer than the lead of "
                f"{self.lead * 1000:g} ms, so some triggers will come too late: raise --lead"
            )


class PhaseScore(Phase):
    """Writes one `phase_score` at the end: of the recording's pulses, or with none, of the triggers it would give."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.landings = Landings()
        self._seconds = 0.0
        self._errors: dict[str, list[float]] = {"gated": [], "ungated": []}
        self._begin_run()

    def _begin_run(self) -> None:
        self._run: list[Array] = []
        self._length = 0
        self._positions: dict[str, list[float]] = {kind: [] for kind in self._errors}

    def start(self, header: Record) -> Record:
        header = super().start(header)
        self._pickers = {"gated": self._picker, "ungated": Picker(None, self._interval)}
        self.landings.interrupt()
        return header

    def feed(self, record: Record) -> Iterator[Record]:
        is_stand_in = record.get("dry_run") or record.get("blind")
        if record["type"] == "stim" and is_number(record.get("t")) and not is_stand_in:
            self.landings.pulses.append(record)
        elif is_a(record, Gap) and record.get("stream", "eeg") == "eeg":
            self.landings.interrupt()
        self._stretches: list[Stretch] = []
        yield from super().feed(record)
        if record["type"] == "eeg" and self._signal:
            self.landings.add(self._signal.position, self._signal.derived(record)[1], self._stretches)

    def _follow(self, stretch: Stretch, signal: CleanSignal, chunk: Record) -> Iterable[Record]:
        self._stretches.append(stretch)
        if not stretch.follows:
            self.flush()
        for crossing in self._tracker.feed(stretch.samples):
            at = signal.position.time_of(stretch.n + crossing.index) + crossing.ahead
            is_judged = stretch.n + crossing.index >= signal.verdicts.known_from
            for kind, picker in self._pickers.items():
                if is_judged and picker.accepts(crossing, at):
                    self._positions[kind].append(self._length + crossing.index + crossing.ahead * self._rate)
        self._run.append(stretch.samples)
        self._length += len(stretch.samples)
        return ()

    def flush(self) -> Iterable[Record]:
        """Scores the unbroken run of samples that has just ended."""
        if not self._run:
            return ()
        band = self.band
        edge = max(EDGE_WIDTHS * self._rate / (band[1] - band[0]), 8)
        if self._length > 2 * edge:
            samples = np.concatenate(self._run)
            self._seconds += (self._length - 2 * edge) / self._rate
            for kind, positions in self._positions.items():
                inner = np.array([at for at in positions if edge <= at < self._length - edge])
                phases = hindsight_phase(samples, self._rate, band, inner)
                self._errors[kind] += (phases - np.radians(self.at)).tolist()
        self._begin_run()
        return ()

    def finish(self) -> Iterable[Record]:
        self.flush()
        if any(one.get("ok") or one.get("sham") for one in self.landings.pulses):
            aim = {key: self._described[key] for key in ("band", "channel", "at")}
            aimed = next(filter(None, map(aim_of, self.landings.pulses)), None)
            if aimed and (aimed["channel"], aimed["band"]) != (aim["channel"], tuple(self.band)):
                low, high = aimed["band"]
                warn(f"the pulses were aimed with --channel {aimed['channel']} --band {low:g}-{high:g}")
            landed = self.landings.score(self.band, self.at)
            return [PhaseScoreRecord({"type": "phase_score", "seconds": 0.0, **unchecked({**aim, **landed})})]
        if not self._errors["ungated"]:
            needed = f" after the first {self._tracker.warm_up:.0f} s" if self._signal else ""
            raise NeuroError(
                "no-triggers",
                f"there is no trigger to score: the channel has too little good signal{needed}",
                "Use a longer recording, or look at the channel with: neuro quality FILE",
            )
        scores = {
            kind: error_summary(np.array(errors), self._seconds) for kind, errors in self._errors.items()
        }
        return [
            PhaseScoreRecord(
                {
                    "type": "phase_score",
                    **unchecked(self._described),
                    "seconds": round(self._seconds, 3),
                    **unchecked(scores),
                }
            )
        ]
