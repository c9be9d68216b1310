"""Filtering, re-referencing, channel picks and decimation of the EEG.

A filter would make a railed channel look quiet, so `bad` comes from the raw samples: a missing sample at
once, a rail on its third sample, a flat channel within 0.7 s. The mark lasts for the header's `settling`.
Each channel starts as if its first value had always been there, also after a gap or a fault. Before
decimation comes an elliptic low-pass, flat to 80% of the new Nyquist frequency and 70 dB down from it.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import ClassVar, Literal

import numpy as np

from neurocli.dsp import filters, mains
from neurocli.dsp.artifacts import find_artifacts
from neurocli.dsp.faults import channel_faults
from neurocli.dsp.quality import levels
from neurocli.errors import UsageError
from neurocli.formats.options import microvolts_per_unit
from neurocli.records.notices import warn
from neurocli.records.samples import Array, as_array, to_array
from neurocli.records.types import SAMPLE_TYPES, Gap, Record, is_a, is_number, stamp_of
from neurocli.stages.base import PACKED, PASS, PICK, Input, Option, Stage, parse_names, run_stage
from neurocli.stages.choices import above_nyquist, eeg_of, parse_band, rows_of
from neurocli.stages.electrodes import NoisyElectrodes
from neurocli.stages.fault_watch import FaultWatch
from neurocli.stages.windows import Delay, Position

MAX_ORDER, MAX_DECIMATE, MIN_HZ = 12, 100, 0.001
MIN_ZERO_PHASE_HZ = 0.01
NO_REFERENCE = "no good reference"
_SETTINGS = ("highpass", "lowpass", "notch", "order", "reference", "pick", "decimate", "zero_phase")
_USUAL_BAND = 1.0, 40.0
_MAINS_SECONDS = 2.0
_NOISE_STEP, _NOISE_WINDOW = 0.25, 2.0
_SETTLING_CONSTANTS, _MAX_SETTLING_SECONDS = 3, 10.0


def _notches(text: str) -> tuple[float, ...] | Literal["auto"]:
    try:
        return (
            "auto"
            if text == "auto"
            else tuple(float(hz.lower().removesuffix("hz")) for hz in parse_names(text))
        )
    except ValueError:
        raise UsageError("usage", f"--notch cannot be {text!r}", "Use 50, 60, 50,100 or auto.") from None


def _references(text: str) -> list[str] | Literal["average"]:
    return "average" if text == "average" else parse_names(text)


@dataclass
class Filter(Stage):
    """Filter, re-reference, pick or decimate the EEG. With no option: 1-40 Hz, without the mains.

    With any option, only what you ask for is done. Edges are Butterworth, 3 dB down at the given frequency,
    and notches have a Q of 30. --notch auto looks at the first 2 s, and removes both 50 and 60 Hz if neither
    stands out. With --zero-phase, the edges are MNE's default FIR filter, which keeps the whole band.

    The reference leaves out bad and lastingly noisy channels, and may use channels that --pick drops. The
    unfiltered EEG is never passed on: to keep it, put `tee raw.jsonl` before the filter.

    Examples:
      neuro stream --for 5s | neuro filter --band 1-40 --notch auto | neuro psd
      neuro filter sample.jsonl --highpass 1 --reference average --pick TP9,TP10 --decimate 2
      neuro filter sample.jsonl --band 1-30 --zero-phase | neuro export - filtered.fif
    """

    band: tuple[float, float] | None = Option(None, "Keep this band, in Hz.", "LO-HI", parse_band)
    highpass: float | None = Option(None, "Remove the frequencies below this.", "HZ", float)
    lowpass: float | None = Option(None, "Remove the frequencies above this.", "HZ", float)
    notch: Sequence[float] | Literal["auto"] | None = Option(
        None, "Remove the mains: 50, 60, a list like 50,100, or auto.", "HZ|auto", _notches, repeated="joined"
    )
    order: int = Option(4, "The filter's order. Higher is steeper, with more delay.", "N")
    reference: Sequence[str] | Literal["average"] | None = Option(
        None, "Subtract the mean of these, without bad ones.", "average|A,B", _references, repeated="joined"
    )
    pick: Sequence[str] | None = PICK
    decimate: int | None = Option(None, "Divide the rate by N, without aliasing.", "N", int)
    zero_phase: bool = Option(False, "Shift nothing in time, by looking ahead. Not for a live signal.")

    writes = ("eeg",)
    agent_may_set = "band highpass lowpass notch order reference pick decimate zero-phase"
    takes: ClassVar = {
        **Stage.takes,
        "pass_all": replace(PASS, help="Changes nothing: all but the unfiltered EEG is passed on anyway."),
        "packed": PACKED,
    }

    def __post_init__(self) -> None:
        if self.band is not None:
            if self.highpass is not None or self.lowpass is not None:
                raise UsageError("usage", "--band sets both edges", "Leave out --highpass and --lowpass.")
            self.highpass, self.lowpass, self.band = self.band[0] or None, self.band[1], None
        for name, value, most in (
            ("order", self.order, MAX_ORDER),
            ("decimate", self.decimate, MAX_DECIMATE),
        ):
            if value is not None and not 1 <= value <= most:
                raise UsageError("usage", f"--{name} cannot be {value}", f"Use 1 to {most}.")
        for hz in (self.highpass, self.lowpass, *(() if self.notch == "auto" else self.notch or ())):
            if hz is not None and not (is_number(hz) and hz >= MIN_HZ):
                raise UsageError("bad-band", f"cannot filter at {hz!r} Hz", f"Use {MIN_HZ:g} Hz or more.")
        if self.highpass and self.lowpass and self.highpass >= self.lowpass:
            raise UsageError(
                "bad-band",
                f"a high-pass at {self.highpass:g} Hz and a low-pass at {self.lowpass:g} Hz leave nothing",
                "Put --highpass below --lowpass.",
            )
        if self.zero_phase and self.order != Filter.order:
            raise UsageError("usage", "a zero-phase filter has no --order", "Its edges set its length.")
        if self.zero_phase:
            check_zero_phase(self.highpass, self.lowpass)
        self._delay: Delay | None = None
        self._factor = self.decimate or 1
        self._names: list[str] = []
        self._seams: _Seams | None = None

    @classmethod
    def from_record(cls, described: Record) -> "Filter":
        """From a header's `filter` or `measuring`."""
        return cls(**{key: described[key] for key in _SETTINGS if described.get(key) is not None})

    def run(self, source: Input) -> Iterator[Record]:
        with source.open() as records:
            yield from run_stage(self, with_mains(records) if self.notch == "auto" else records)

    def start(self, header: Record) -> Record:
        info = eeg_of(header, "filter")
        rate, self._names = info["rate"], info["channels"]
        if self.zero_phase and header.get("live"):
            hint = "Name a recording as FILE, or leave it out: epochs undoes a filter's delay by itself."
            raise UsageError("usage", "--zero-phase needs the signal's future, and this one is live", hint)
        used, notches = self._resolved(rate, header.get("mains"))
        self._rows = rows_of(used.pick, self._names)
        self._reference = self._reference_rows()
        sections = filters.design(rate, used.highpass, used.lowpass, notches, used.order, self._factor)
        settling = min(_SETTLING_CONSTANTS * filters.time_constant(sections), _MAX_SETTLING_SECONDS * rate)
        self._filter = filters.RunningFilter(sections, len(self._names))
        if self.zero_phase:
            kernel = filters.zero_phase(rate, used.highpass, used.lowpass, notches, self._factor)
            settling = spread = min(len(kernel) // 4, round(_MAX_SETTLING_SECONDS * rate))
            self._delay = Delay(rate, lambda: _ZeroPhase(kernel, info, self._watch.reasons, spread))
        self._watch = FaultWatch(info, math.ceil(settling))
        self._position = Position(rate)
        self._noise = _NoiseWatch(info) if len(self._reference) > 1 else None
        self._seams = None if used.highpass else _Seams()

        stream = {**info, "rate": rate / self._factor}
        for key in ("channels", "units", "original"):
            if len(info.get(key) or ()) == len(self._names):
                stream[key] = [info[key][row] for row in self._rows]
        if len(sections) or self._reference:
            stream["range"] = None
        hz = _typical_frequency(used, stream["rate"])
        described = {key: getattr(used, key) for key in _SETTINGS} | {
            "notch": notches,
            "decimate": self._factor,
            "group_delay_ms": round(1000 * filters.group_delay(sections, hz, rate), 3) + 0.0,
            "group_delay_at_hz": hz,
            "settling": round(settling / rate, 3),
            "input": {"rate": rate, "channels": self._names},
        }
        if described.pop("zero_phase"):
            described |= {"zero_phase": True, "order": None, "group_delay_ms": 0.0}
        if "filter" in header:
            described["previous"] = header["filter"]
        kept = {key: value for key, value in header.items() if key != "measuring"}  # this overrules that
        return {**kept, "streams": {**header["streams"], "eeg": stream}, "filter": described}

    def _resolved(self, rate: float, hum: float | None) -> tuple["Filter", list[float]]:
        """The settings for this stream, and its notches."""
        used = self
        either_mains = [hz for hz in filters.MAINS if hz < rate / 2]
        if replace(used, notch=used.notch or None) == Filter(order=used.order, zero_phase=used.zero_phase):
            high = min(_USUAL_BAND[1], 0.4 * rate)
            used = replace(used, highpass=min(_USUAL_BAND[0], high / 4), lowpass=high, notch=either_mains)
        if used.notch != "auto":
            notches = list(used.notch or ())
        elif hum in either_mains:
            notches = [hum]
        else:
            notches = either_mains
            removed = " and ".join(f"{hz:g} Hz" for hz in notches) or "nothing"
            warn(f"no mains hum stands out at the start, so the notch removes {removed}")
        for hz in (used.highpass, used.lowpass):
            if hz and hz >= rate / self._factor / 2:
                raise above_nyquist(hz, rate / self._factor)
        if notches and max(notches) >= rate / 2:
            raise above_nyquist(max(notches), rate)
        return used, notches

    def _reference_rows(self) -> list[int]:
        wanted = self.reference
        if wanted is not None and len(self._names) < 2:
            raise UsageError("usage", "a lone channel cannot be re-referenced", "Leave out --reference.")
        return [] if wanted is None else rows_of(None if wanted == "average" else wanted, self._names)

    def consumes(self, record: Record) -> bool:
        return record["type"] == "eeg" or bool(self._delay) or self._needs_renumbering(record)

    def _needs_renumbering(self, record: Record) -> bool:
        """Events carry the EEG's index, which decimation changes."""
        return self._factor > 1 and record["type"] not in SAMPLE_TYPES and type(record.get("n")) is int

    def feed(self, record: Record) -> Iterator[Record]:
        if not self._delay:
            yield from self._taken(record)
            return
        raw = to_array(record["data"], len(self._names)) if record["type"] == "eeg" else None
        if raw is None:
            yield from self._released(self._delay.feed(record))
        elif raw.shape[1]:
            marks, bad = np.zeros(raw.shape), record.get("bad") or {}
            for name in bad.keys() & self._names:
                marks[self._names.index(name)] = self._watch.code(str(bad[name]))
            yield from self._released(self._delay.feed(record, np.vstack([raw, marks])))

    def flush(self) -> Iterator[Record]:
        if self._delay:
            yield from self._released(self._delay.flush())

    finish = interrupted = flush

    def _released(self, pairs: Iterable[tuple[Record, Array | None]]) -> Iterator[Record]:
        for record, filtered in pairs:
            if record["type"] != "eeg" and not self._needs_renumbering(record):
                yield record
            yield from self._taken(record, filtered)

    def _taken(self, record: Record, filtered: Array | None = None) -> Iterator[Record]:
        if record["type"] == "eeg":
            yield from self._filtered(record, filtered)
        elif is_a(record, Gap) and record.get("stream", "eeg") == "eeg" and self._names:
            self.restart()
        if self._needs_renumbering(record):
            yield {**record, "n": -(-record["n"] // self._factor)}

    def restart(self) -> None:
        """The signal has a break."""
        self._watch.reset()
        if self._noise:
            self._noise.reset()
        if self._seams:
            self._seams = _Seams()

    def _filtered(self, chunk: Record, filtered: Array | None) -> Iterator[Record]:
        raw = to_array(chunk["data"], len(self._names))
        if not raw.shape[1]:
            return
        if not self._position.advance(chunk, raw.shape[1]):
            self.restart()
        if filtered is None:
            codes, restarts = self._watch.feed(raw, chunk.get("bad") or {})
            samples = self._filter.apply(raw, restarts)
        else:
            samples, codes = filtered[: len(raw)], filtered[len(raw) :].astype(int)
        if self._reference:
            samples, codes = self._referenced(samples, codes, raw)
        n = self._position.next_n - raw.shape[1]
        skipped = -n % self._factor
        kept = self._rows, slice(skipped, None, self._factor)
        yield from self._pieces(chunk, samples[kept], codes[kept], n + skipped)

    def _referenced(self, samples: Array, codes: Array, raw: Array) -> tuple[Array, Array]:
        """Comes after the filter, so that a channel's leaving the mean does not make the others ring."""
        good = ((codes == 0) & ~self._watch.at_rail(raw))[self._reference]
        if self._noise:
            quiet = good & ~self._noise.feed(raw)[self._reference]
            good = np.where(quiet.any(0), quiet, good)
        count = good.sum(0)
        mean = np.where(good, samples[self._reference], 0).sum(0) / np.where(count, count, np.nan)
        if self._seams:
            mean += self._seams.feed(samples[self._reference], good)
        return samples - mean, np.where((codes == 0) & (count == 0), self._watch.code(NO_REFERENCE), codes)

    def _pieces(self, chunk: Record, samples: Array, codes: Array, n: int) -> Iterator[Record]:
        """One chunk for each stretch over which `bad` stays the same. `n` counts the input's samples."""
        if not samples.shape[1]:
            return
        changes = np.flatnonzero((codes[:, 1:] != codes[:, :-1]).any(0)) + 1
        for first, stop in pairwise([0, *changes.tolist(), samples.shape[1]]):
            at = n + first * self._factor
            piece = {
                "type": "eeg",
                **stamp_of(chunk),
                "t": self._position.time_of(at),
                "n": at // self._factor,
            }
            marks = zip(self._rows, codes[:, first].tolist(), strict=True)
            if bad := {self._names[row]: self._watch.reasons[code] for row, code in marks if code}:
                piece["bad"] = bad
            yield {**piece, "data": np.ascontiguousarray(samples[:, first:stop])}


def check_zero_phase(*edges: float | None) -> None:
    """Refuses an edge whose kernel would be many minutes long."""
    if any(hz and hz < MIN_ZERO_PHASE_HZ for hz in edges):
        message = f"a zero-phase filter cannot have an edge below {MIN_ZERO_PHASE_HZ:g} Hz"
        raise UsageError("bad-band", message, "Raise that edge, or leave it out.")


class _ZeroPhase(filters.Convolution):
    """Takes samples above the codes that they came with. A fault rings both ways, so its code spreads both ways."""

    def __init__(self, kernel: Array, info: Record, reasons: list[str], spread: int) -> None:
        super().__init__(kernel)
        self._watch, self._spread = FaultWatch(info, 0), spread
        self._watch.reasons = reasons

    def feed(self, x: Array) -> Array:
        raw, marks = np.split(x, 2)
        return super().feed(np.vstack([raw, np.where(marks, marks, self._watch.feed(raw, {})[0])]))

    def convolved(self, x: Array, pad: tuple[int, int]) -> Array:
        from scipy.ndimage import maximum_filter1d

        raw, codes = np.split(x, 2)
        y = super().convolved(raw, pad)
        codes = maximum_filter1d(codes, 2 * self._spread + 1, mode="nearest")
        return np.vstack([y, codes[:, self._reach - pad[0] :][:, : y.shape[1]]])


class _Seams:
    """Unless a high-pass has removed the electrodes' offsets, their mean would step as one leaves or joins it."""

    def __init__(self) -> None:
        self._last: tuple[Array, Array] | None = None
        self._shift = 0.0

    def feed(self, x: Array, good: Array) -> Array:
        """What to add to the mean of the `good` samples, so that it moves only as the channels that stay do."""
        last_x, last_good = self._last or (x[:, :1], good[:, :1])
        x, good = np.hstack([last_x, x]), np.hstack([last_good, good])
        self._last = x[:, -1:], good[:, -1:]
        shifts = np.full(x.shape[1] - 1, self._shift)
        for column in np.flatnonzero((good[:, 1:] != good[:, :-1]).any(0)):
            (before, after), (was, now) = x[:, column : column + 2].T, good[:, column : column + 2].T
            if (stay := was & now).any():
                self._shift += before[was].mean() + (after[stay] - before[stay]).mean() - after[now].mean()
                shifts[column:] = self._shift
        return shifts


class _NoiseWatch:
    """Says of each raw sample whether its electrode is lastingly noisy, from earlier samples only."""

    def __init__(self, info: Record) -> None:
        self._names, self._rate, self._scale = info["channels"], info["rate"], microvolts_per_unit(info)
        self._limits = info.get("range") if self._scale == 1 else None
        self._electrodes = NoisyElectrodes(self._names)
        self._step, self._span = (max(8, round(s * self._rate)) for s in (_NOISE_STEP, _NOISE_WINDOW))
        self._noisy: Array = np.zeros((len(self._names), 1), bool)
        self._seen = 0
        self.reset()

    def reset(self) -> None:
        self._recent: Array = np.empty((len(self._names), 0))

    def feed(self, raw: Array) -> Array:
        held = np.concatenate([self._recent, raw], axis=1)
        before, noisy = self._recent.shape[1], self._noisy.repeat(raw.shape[1], axis=1)
        # Judging at fixed sample counts is what makes the marks independent of the chunks.
        for column in range(-self._seen % self._step, raw.shape[1], self._step):
            stop, t = before + column, (self._seen + column) / self._rate
            if stop >= self._step and self._electrodes.is_due(t):
                self._judge(t, held[:, max(0, stop - self._span) : stop] * self._scale)
                noisy[:, column:] = self._noisy
        self._recent, self._seen = held[:, -self._span :], self._seen + raw.shape[1]
        return noisy

    def _judge(self, t: float, x: Array) -> None:
        faults = [self._names[row] for row in channel_faults(x, self._limits)]
        names = tuple(name for name in self._names if name not in faults)
        x, _ = mains.removed(x[[name in names for name in self._names]], self._rate)
        artifacts = {names[row]: kind for row, kind in find_artifacts(x, self._rate, names).items()}
        found = dict(zip(names, levels(x[None], self._rate)[0], strict=True)) if names else {}
        self._electrodes.judge(t, found, faults, artifacts)
        self._noisy = np.array([[name in self._electrodes.left_out] for name in self._names])


def _typical_frequency(settings: Filter, rate: float) -> float:
    """Where the delay is stated: at 10 Hz if that is well within the band, else at the band's middle."""
    low, high = settings.highpass or 0.0, settings.lowpass or filters.ALIAS_FREE_SHARE * rate / 2
    return 10.0 if 1.2 * low <= 10 <= high / 1.2 else (low + high) / 2


def with_mains(records: Iterable[Record]) -> Iterator[Record]:
    """Holds back the first two seconds after each header, to add to it which `mains` they show."""
    held: list[Record] = []
    parts: list[Array] = []
    count = 0
    for record in records:
        kind = record["type"]
        if held and (kind in ("header", "error") or record.get("state") in ("stalled", "stopped", "paused")):
            yield from _released(held, parts)
        if held or (kind == "header" and "eeg" in record["streams"]):
            count = count if held else 0
            held.append(record)
        else:
            yield record
        if held and kind == "eeg":
            parts.append(as_array(record, held[0]))
            count += parts[-1].shape[1]
            if count >= _MAINS_SECONDS * held[0]["streams"]["eeg"]["rate"]:
                yield from _released(held, parts)
    if held:
        yield from _released(held, parts)


def _released(held: list[Record], parts: list[Array]) -> list[Record]:
    header, *rest = held
    rate = header["streams"]["eeg"]["rate"]
    hum = filters.find_mains(np.hstack(parts)[:, : int(_MAINS_SECONDS * rate)], rate) if parts else None
    held.clear()
    parts.clear()
    return [{**header, "mains": hum or header.get("mains")}, *rest]
