"""Stretches of EEG around labels or pulses, and their averages."""

import heapq
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from neurocli.dsp import filters
from neurocli.dsp.faults import channel_faults
from neurocli.errors import NeuroError, UsageError
from neurocli.records.durations import parse_duration
from neurocli.records.formulas import filters_of
from neurocli.records.notices import warn
from neurocli.records.results import Amplitude, EpochRejected, Erp
from neurocli.records.samples import Array, to_array
from neurocli.records.types import Gap, Label, Place, Record, Stamp, Stim, is_a, is_number, unchecked
from neurocli.stages.base import PASS, PICK, Option, Stage
from neurocli.stages.choices import eeg_of, parse_band, rows_of
from neurocli.stages.filter import Filter, check_zero_phase
from neurocli.stages.lookback import OUTSIDE, Lookback
from neurocli.stages.windows import Delay, Window

LATE_SECONDS = 300.0
MAX_REACH = 300.0
_LABELS_NAMED = 12
_USUAL_BAND = 1.0, 30.0
_SLOWEST_UNDONE_HZ = 0.1  # a slower high-pass hardly bends an epoch, and would take minutes to undo
_FAULTS_KEPT = 4096
ALL_CHANNELS = "mean"
Span = tuple[float, float]


class _Average:
    """A running mean and variance (Welford), in which each channel has its own count."""

    def __init__(self, channels: int, length: int) -> None:
        self.count = 0
        self.rejected: Counter[str] = Counter()
        self.stamp: Place = {}
        self.counts = np.zeros((channels, 1), int)
        self.mean, self._squares = np.zeros((2, channels, length))
        self.amplitudes: list[Array] = []
        """Of each epoch: each channel's, NaN for a bad one."""

    def add(self, samples: Array, good: Array, stamp: Stamp) -> None:
        self.count, self.stamp = self.count + 1, stamp
        self.counts[good] += 1
        change = samples[good] - self.mean[good]
        self.mean[good] += change / self.counts[good]
        self._squares[good] += change * (samples[good] - self.mean[good])

    def standard_error(self) -> Array:
        error: Array = np.sqrt(self._squares / np.maximum(self.counts * (self.counts - 1), 1))
        return error


def _offset(text: str) -> float:
    text = text.strip()
    return (
        -parse_duration(text[1:]) if text.startswith(("-", "−")) else parse_duration(text.removeprefix("+"))
    )


def _baseline(text: str) -> Span | Literal["before"] | None:
    if text in ("before", "none"):
        return "before" if text == "before" else None
    return _span(text, "--baseline", "Use before, none, or like -100ms..0.")


def _span(text: str, flag: str = "--measure", hint: str = "Write it like 250ms..450ms.") -> Span:
    begin, dots, end = text.partition("..")
    if not dots:
        raise UsageError("usage", f"{flag} cannot be {text!r}", hint)
    return _offset(begin), _offset(end)


def _band(text: str) -> Span | Literal["auto"] | None:
    return "auto" if text == "auto" else None if text == "none" else parse_band(text)


def _readings(contrast: str) -> list[tuple[str, str]]:
    """Each way to read `A-B`, since a label may have a hyphen of its own."""
    pairs = [(contrast[:at], contrast[at + 1 :]) for at, letter in enumerate(contrast) if letter in "-−"]
    if found := [(a, b) for a, b in pairs if a and b and a != b]:
        return found
    raise UsageError("usage", f"--contrast cannot be {contrast!r}", "Name two labels, like target-standard.")


@dataclass
class Epochs(Stage):
    """Cut the EEG around labels or pulses, and average it into evoked responses.

    A bad channel is left out of the average. Pulses are labelled stim:TARGET and sham:TARGET, and only JSONL
    recordings keep shams. A label may arrive five minutes late. After a causal high-pass at 1 Hz, a live
    epoch comes about 9 s late, and at 0.1 Hz ten times that.

    Pipe it to `neuro export - NAME-epo.fif` for mne.read_epochs, or with --average to NAME-ave.fif for
    mne.read_evokeds. A .csv, .tsv or .parquet gets a row for each sample, or with --measure for each
    amplitude.

    Examples:
      neuro epochs sample.jsonl --average --measure 250ms..450ms --reject 100 --text
      neuro stream --for 5s | neuro epochs --label tone --from -100ms --to 500ms
    """

    labels: Sequence[str] = Option(
        (), "Around this label; repeatable. The default is all.", "TEXT", flags="--label", repeated="listed"
    )
    stim: bool = Option(False, "Around the pulses that were sent.")
    sham: bool = Option(False, "Around the pulses withheld as sham; with --stim, both kinds.")
    begin: float = Option("-0.2s", "The start, counted from the event.", "D", _offset, flags="--from")
    end: float = Option("0.8s", "The end, counted from the event.", "D", _offset, flags="--to")
    baseline: Span | Literal["before"] | None = Option(
        "before", "Subtract this part's mean: before, none, or like -100ms..0.", "D..D", _baseline
    )
    reject: float | None = Option(
        None, "Drop an epoch that spans more µV than this on a channel.", "UV", float
    )
    pick: Sequence[str] | None = PICK
    average: bool = Option(False, "One mean for each label, at the end or on Ctrl-C.")
    contrast: Sequence[str] = Option(
        (),
        "Average, and subtract one label's mean from another's: target-standard.",
        "A-B",
        repeated="listed",
    )
    measure: Span | None = Option(
        None, "Average, and give this part's mean amplitude with its 95% interval.", "D..D", _span
    )
    band: Span | Literal["auto"] | None = Option(
        "auto",
        "Keep this band, with no delay. auto is 1-30, or an earlier filter's; none cuts the samples as they come.",
        "LO-HI",
        _band,
    )
    pass_all: bool = PASS

    writes = ("epoch", "epoch_rejected", "erp", "amplitude")
    agent_may_set = "label stim sham from to baseline reject pick average contrast measure band pass"

    def __post_init__(self) -> None:
        self._span, before = (
            (self.begin, self.end),
            (self.begin, min(0.0, self.end)) if self.begin < 0 else None,
        )
        self._baseline = before if self.baseline == "before" else self.baseline
        _check(self._span, self._baseline, self.measure, self.reject)
        check_zero_phase(*(self.band if isinstance(self.band, tuple) else ()))
        self.average = self.average or bool(self.contrast or self.measure)
        self._contrasted = {side for text in self.contrast for pair in _readings(text) for side in pair}
        self._unmade = list(self.contrast)
        self._lookback: Lookback | None = None
        self._waiting: list[tuple[float, str]] = []
        self._averages: dict[str, _Average] = {}
        self._other_labels: dict[str, None] = {}
        self._matched: set[str] = set()

    def start(self, header: Record) -> Record:
        info = eeg_of(header, "epochs")
        self._channels = len(info["channels"])
        band = self._band_for(header)
        self._filter = Filter(band, zero_phase=True) if band else None
        if self._filter:
            info = self._filter.start({"streams": header["streams"]})["streams"]["eeg"]
        self._delay, self._ringing = _undelaying(header) if self.band else (None, 0.0)
        self._faults: deque[tuple[float, str, str]] = deque(maxlen=_FAULTS_KEPT)
        self._bad: Record = {}
        self._rate, self._limits = info["rate"], info.get("range")
        self._rows = rows_of(self.pick, info["channels"])
        self._names = [info["channels"][row] for row in self._rows]
        self._first, self._last = (round(edge * self._rate) for edge in self._span)
        self._lookback = Lookback(info, LATE_SECONDS + abs(self._span[0]) + abs(self._span[1]))
        if self._baseline:
            self._baseline_columns = self._columns(self._baseline)
        described = {"from": self._span[0], "to": self._span[1], "labels": list(self.labels)}
        described |= {"stim": self.stim, "baseline": self._baseline, "reject": self.reject}
        described |= {"band": band, "zero_phase": bool(self.band), "measure": self.measure}
        return {**header, "epochs": described | ({"sham": True} if self.sham else {})}

    def _band_for(self, header: Record) -> Span | None:
        if self.band != "auto":
            return self.band
        if any(step.get(key) for step in filters_of(header) for key in ("highpass", "lowpass")):
            return None
        high = min(_USUAL_BAND[1], 0.4 * header["streams"]["eeg"]["rate"])
        # Pulses are often aimed at slow waves, which the high-pass would take away.
        is_pulsed = self.stim or self.sham or any(s.startswith(("stim:", "sham:")) for s in self._contrasted)
        return 0.0 if is_pulsed else min(_USUAL_BAND[0], high / 4), high

    def _columns(self, span: Span) -> slice:
        first, last = (round(edge * self._rate) - self._first for edge in span)
        return slice(first, last + 1)

    def feed(self, record: Record) -> Iterator[Record]:
        if event := self._event(record):
            heapq.heappush(self._waiting, event)
            self._matched.add(event[1])
        if self._lookback is None:
            return
        if record["type"] in ("eeg", "gap") and self._delay:
            x = to_array(record["data"], self._channels) if record["type"] == "eeg" else None
            if x is not None and self._ringing:
                earlier, self._bad = self._bad, record.get("bad") or {}
                self._faults += [
                    (record["t"], name, why) for name, why in self._bad.items() if name not in earlier
                ]
            if x is None or x.shape[1]:
                yield from self._keep(_with_samples(self._delay.feed(record, x)))
        else:
            yield from self._keep([record] if record["type"] in ("eeg", "gap") else [])

    def _keep(self, records: Iterable[Record], is_last: bool = False) -> Iterator[Record]:
        """Adds to the lookback, and uses each epoch that is then whole."""
        assert self._lookback
        if self._filter:
            records = [made for record in records for made in self._filter.feed(record)]
            records += self._filter.flush() if is_last else ()
        for record in records:
            if record["type"] == "eeg":
                self._lookback.add(record)
            elif is_a(record, Gap) and record.get("stream", "eeg") == "eeg":
                self._lookback.interrupt()
            yield from self._cut(self._lookback)
        yield from self._cut(self._lookback)

    def _cut(self, lookback: Lookback) -> Iterator[Record]:
        while self._waiting:
            cut = lookback.cut(self._waiting[0][0], self._first, self._last)
            if cut is None:
                return
            yield from self._use(*heapq.heappop(self._waiting), cut)

    def _event(self, record: Record) -> tuple[float, str] | None:
        if is_a(record, Stim) and (record.get("ok") or record.get("sham")):
            condition, is_wanted = ("stim", self.stim) if record.get("ok") else ("sham", self.sham)
            name = f"{condition}:{record.get('target')}"
            t = record["onset"] if is_number(record.get("onset")) else record.get("t")
            return (t, name) if is_number(t) and (is_wanted or name in self._contrasted) else None
        if is_a(record, Label) and is_number(record.get("t")):
            text = str(record.get("text"))
            is_any = not (self.labels or self.stim or self.sham or self.contrast)
            if is_any or text in self.labels or text in self._contrasted:
                return record["t"], text
            if len(self._other_labels) < _LABELS_NAMED:
                self._other_labels[text] = None
        return None

    def _use(self, onset: float, label: str, cut: Window | str) -> Iterator[Record]:
        if isinstance(cut, str):
            yield from self._rejected(onset, label, cut)
            return
        samples = cut.samples[self._rows]
        found = {
            self._names[row]: why for row, why in channel_faults(samples, self._limits).items()
        } | cut.bad
        end = onset + self._span[1]
        found = {name: why for t, name, why in self._faults if 0 <= t - end <= self._ringing} | found
        bad = {name: found[name] for name in self._names if name in found}
        good = np.array([name not in bad for name in self._names])
        if not good.any():
            yield from self._rejected(onset, label, "no good channel")
            return
        if self.reject and np.ptp(samples[good], axis=1).max() > self.reject:
            yield from self._rejected(onset, label, "peak to peak")
            return
        if self._baseline:
            samples -= samples[:, self._baseline_columns].mean(1, keepdims=True)
        if self.average:
            self._average(label).add(samples, good, cut.stamp)
            if self.measure:
                amplitudes = samples[:, self._columns(self.measure)].mean(1)
                self._average(label).amplitudes.append(np.where(good, amplitudes, np.nan))
        else:
            epoch = {"type": "epoch", **cut.stamp, "label": label, "onset": onset, **self._axes()}
            yield {**epoch, "channels": self._by_name(samples, good), **({"bad": bad} if bad else {})}

    def _rejected(self, onset: float, label: str, reason: str) -> Iterator[EpochRejected]:
        if self.average:
            self._average(label).rejected[reason] += 1
        else:
            yield {"type": "epoch_rejected", "t": onset, "label": label, "onset": onset, "reason": reason}

    def _average(self, label: str) -> _Average:
        if label not in self._averages:
            self._averages[label] = _Average(len(self._names), self._last - self._first + 1)
        return self._averages[label]

    def _axes(self) -> dict[str, Any]:
        return {"from": self._first / self._rate, "to": self._last / self._rate, "rate": self._rate}

    def _by_name(self, rows: Array, usable: Array) -> Record:
        return {n: row if ok else None for n, row, ok in zip(self._names, rows.tolist(), usable, strict=True)}

    def flush(self) -> Iterator[Record]:
        if self._lookback:
            yield from self._keep(_with_samples(self._delay.flush()) if self._delay else [], is_last=True)
        while self._waiting and self._lookback:
            yield from self._rejected(*heapq.heappop(self._waiting), OUTSIDE)
        averages, self._averages = self._averages, {}
        wanted = {label: [label] for label in sorted(averages)}
        for text in self.contrast:
            pairs = [pair for pair in _readings(text) if averages.keys() >= set(pair)]
            if len(pairs) > 1:
                ways = " or ".join(f"{a!r} less {b!r}" for a, b in pairs)
                raise UsageError("usage", f"--contrast {text} may mean {ways}", "Rename one of the labels.")
            if pairs:
                wanted[text] = list(pairs[0])
                self._unmade = [other for other in self._unmade if other != text]
        for label, sides in wanted.items():
            yield {**self._erp(label, [averages[side] for side in sides]), **_naming(sides)}
        for label, sides in wanted.items() if self.measure else ():
            for record in self._amplitudes(label, [averages[side] for side in sides]):
                yield {**record, **_naming(sides)}

    def _erp(self, label: str, sides: list[_Average]) -> Record:
        """Of one label, or of the first less the second."""
        counts, fewest = sum(side.counts for side in sides), np.min([side.counts for side in sides], axis=0)
        error = np.sqrt(np.sum([side.standard_error() ** 2 for side in sides], axis=0))
        record: Erp = {
            "type": "erp",
            **sides[0].stamp,
            "label": label,
            "count": sum(side.count for side in sides) if all(side.count for side in sides) else 0,
            "rejected": dict(sum((side.rejected for side in sides), Counter[str]())),
            **unchecked(self._axes()),
            "counts": dict(zip(self._names, np.ravel(counts).tolist(), strict=True)),
            "channels": self._by_name(sides[0].mean - sum(side.mean for side in sides[1:]), fewest[:, 0] > 0),
            "sem": self._by_name(error, fewest[:, 0] > 1),
        }
        return record

    def _amplitudes(self, label: str, sides: list[_Average]) -> Iterator[Record]:
        """Each channel's, then that of their mean. The epoch is the unit: Student's t, or for a contrast Welch's."""
        from scipy import stats

        tables = [np.reshape(side.amplitudes, (-1, len(self._names))) for side in sides]
        tables = [np.column_stack([table, table.mean(1)]) for table in tables]
        for column, name in enumerate(self._names + [ALL_CHANNELS] * (len(self._names) > 1)):
            a, *b = groups = [table[~np.isnan(table[:, column]), column] for table in tables]
            record: Amplitude = {
                "type": "amplitude",
                **sides[0].stamp,
                "label": label,
                "channel": name,
                "span": list(self.measure or ()),
                "mean": float(a.mean() - sum(map(np.mean, b))) if all(map(len, groups)) else None,
                "ci": None,
                "p": None,
                "count": sum(map(len, groups)),
            }
            if min(map(len, groups)) > 1 and any(map(np.ptp, groups)):
                test = stats.ttest_ind(a, b[0], equal_var=False) if b else stats.ttest_1samp(a, 0)
                record["ci"], record["p"] = list(map(float, test.confidence_interval())), float(test.pvalue)
            yield record

    interrupted = flush

    def finish(self) -> Iterator[Record]:
        yield from self.flush()
        if self._unmade:
            known = ", ".join(map(repr, [*sorted(self._matched), *self._other_labels])) or "none"
            message = f"the input lacks a label of the contrast {self._unmade[0]}"
            raise NeuroError("no-label", message, f"Its labels: {known}.")
        if absent := [repr(label) for label in self.labels if label not in self._matched]:
            others = ", ".join(map(repr, self._other_labels)) or "none"
            warn(f"the input has no label {' or '.join(absent)}; its other labels: {others}")
        elif not self._matched:
            wanted = "sent pulses" if self.stim else "sham pulses" if self.sham else "labels"
            warn(f"the input has no {wanted}, so there are no epochs")


def _naming(sides: list[str]) -> Record:
    return {"contrast": sides} if len(sides) > 1 else {}


def _with_samples(pairs: Iterable[tuple[Record, Array | None]]) -> Iterator[Record]:
    return (record if y is None else {**record, "data": y} for record, y in pairs)


def _undelaying(header: Record) -> tuple[Delay | None, float]:
    """Makes of the causal filters that the EEG has been through what `--zero-phase` would have given.

    A causal high-pass turns a slow wave into a swing to either side, whose mean is near zero. It starts
    afresh after a fault, which cannot be undone: the number is how many seconds before one are spoiled by that.
    """
    applied, restores, is_centred = list[tuple[Array, Array, float]](), True, False
    for used in filters_of(header):
        # What is changed after a filter was never weakened by it, and so must not be amplified.
        restores &= not (applied and used.keys() & {"clean", "plugin"})
        rate, low, high = (used.get("input") or {}).get("rate"), used.get("highpass"), used.get("lowpass")
        if is_number(rate) and not used.get("zero_phase"):
            low, high = (hz if hz and hz >= _SLOWEST_UNDONE_HZ else None for hz in (low, high))
            notches, factor = list(used.get("notch") or ()), used.get("decimate") or 1
            if len(sections := filters.design(rate, low, high, notches, used.get("order") or 4, factor)):
                applied.append((sections, filters.zero_phase(rate, low, high, notches, factor), rate))
                is_centred |= bool(low)
    if not applied:
        return None, 0.0
    rate = header["streams"]["eeg"]["rate"]
    kernel = filters.equaliser(applied, rate, restores)
    ringing = len(kernel) / 4 / rate if is_centred else 0.0
    return Delay(rate, lambda: filters.Convolution(kernel, mirrors=not is_centred)), ringing


def _check(span: Span, baseline: Span | None, measure: Span | None, reject: float | None) -> None:
    if not -MAX_REACH <= span[0] < span[1] <= MAX_REACH:
        raise UsageError(
            "bad-window",
            f"an epoch cannot run from {span[0]:g} s to {span[1]:g} s",
            f"Put --from before --to, both within {MAX_REACH:g} s of the event.",
        )
    if baseline and not span[0] <= baseline[0] <= baseline[1] <= span[1]:
        raise UsageError(
            "bad-window",
            f"a baseline from {baseline[0]:g} s to {baseline[1]:g} s is not a part of the epoch",
            f"Keep it within {span[0]:g}..{span[1]:g}, or use --baseline none.",
        )
    if measure and not span[0] <= measure[0] <= measure[1] <= span[1]:
        raise UsageError(
            "bad-window",
            f"--measure from {measure[0]:g} s to {measure[1]:g} s is not a part of the epoch",
            f"Keep it within {span[0]:g}..{span[1]:g} s, or move --from and --to. Milliseconds need their ms.",
        )
    if reject is not None and not reject > 0:
        raise UsageError("usage", f"--reject cannot be {reject:g}", "Give µV above 0, like 100.")
