"""Repairs blinks and bursts in the EEG as it comes, and says where it did."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from pathlib import Path
from typing import ClassVar

import numpy as np

from neurocli.dsp import repair
from neurocli.errors import NeuroError, UsageError
from neurocli.records.formulas import filters_of, formula_name
from neurocli.records.notices import tell, warn
from neurocli.records.results import Repair
from neurocli.records.samples import Array, as_array
from neurocli.records.types import MIN_EEG_RATE, Record, stamp_of
from neurocli.stages.base import PACKED, PASS, SUBJECT, Option, Stage, names, run_stage
from neurocli.stages.choices import eeg_of, rows_of
from neurocli.stages.filter import Filter
from neurocli.stages.windows import Delay

STORED = "stored"
_EOG_WAIT_SECONDS = 2.0


@dataclass
class Clean(Stage):
    """Repair blinks and bursts, 0.75 s behind the signal. Cleaned metrics are never pooled with others.

    Without --baseline, it holds back the first 10 s to learn from, and goes on learning until it has seen a
    clean minute, or four minutes in all. A baseline should be recorded with the electrodes as they sit now.

    Eye channels, if there are any, are first regressed out below 7 Hz. With only one EEG channel, a repair
    removes the whole band. A `repair` record follows each stretch that was changed.

    Examples:
      neuro clean sample.jsonl | neuro metrics --summary
      neuro clean sample.jsonl --baseline sample.jsonl | jq -c 'select(.type == "repair")'
    """

    baseline: str | None = Option(
        None,
        "Learn from this recording, or from the stored calibration, not the first clean minute.",
        "FILE|stored",
    )
    cutoff: float = Option(10.0, "Repair what exceeds this many standard deviations.", "N", within=(3, 100))
    eog: Sequence[str] | None = names("Regress on these channels, or none. The default is any eog stream.")
    subject: str | None = SUBJECT

    writes = ("eeg", "repair")
    agent_may_set = "cutoff eog"
    takes: ClassVar = {
        **Stage.takes,
        "pass_all": replace(PASS, help="Changes nothing: all but the unrepaired EEG is passed on anyway."),
        "packed": PACKED,
    }

    def __post_init__(self) -> None:
        self._delay: Delay | None = None

    def start(self, header: Record) -> Record:
        info = eeg_of(header, "clean")
        self._header, self._rate, self._names = header, info["rate"], info["channels"]
        if self._rate < MIN_EEG_RATE:
            message = f"clean needs {MIN_EEG_RATE} samples a second or more, and the EEG has {self._rate:g}"
            raise NeuroError("no-eeg", message, "Clean before decimating.")
        known = [*self._names, *header["streams"].get("eog", {}).get("channels", ())]
        eyes = list(range(len(self._names), len(known)))
        if self.eog is not None:
            eyes = [] if list(self.eog) == ["none"] else rows_of(self.eog, known)
        self._eog = _Eog(header) if eyes and max(eyes) >= len(self._names) else None
        self._subspaces = repair.Subspaces(self._rate, len(self._names), eyes, self.cutoff, info.get("range"))
        if self.baseline:
            self._learn(self.baseline)
        elif header.get("live") or header.get("session"):
            tell(f"neuro: clean holds back the first {repair.FIRST_SECONDS:g} s to learn from; keep still")
        self._delay = Delay(self._rate, lambda: repair.Artefacts(self._subspaces))
        self._open: Repair | None = None
        self._has_samples = False

        how = f"cutoff {self.cutoff:g}" + " from a baseline" * bool(self.baseline)
        how += f" with {'+'.join(known[row] for row in eyes)}" * bool(eyes)
        step = {"clean": how, "input": {"rate": self._rate, "channels": self._names}}
        return {**header, "filter": step | ({"previous": header["filter"]} if "filter" in header else {})}

    def _learn(self, baseline: str) -> None:
        records = self._stored() if baseline == STORED else self._recorded(baseline)
        header = next(records)
        info = eeg_of(header, "clean --baseline")
        if set(self._names) - set(info["channels"]) or abs(info["rate"] / self._rate - 1) > 0.02:
            raise NeuroError(
                "unfit-baseline",
                f"the baseline has {', '.join(info['channels'])} at {info['rate']:g} Hz,"
                f" and the signal {', '.join(self._names)} at {self._rate:g} Hz",
                "Record it with the same headset and settings, or leave out --baseline.",
            )
        rows, delay = rows_of(self._names, info["channels"]), Delay(info["rate"], self._learner)
        eog = (
            _Eog(header)
            if self._eog and header["streams"].get("eog") == self._header["streams"]["eog"]
            else None
        )
        for record, eyes in eog.all_joined(records) if eog else ((record, None) for record in records):
            if record["type"] == "header" or not self._subspaces.is_learning:
                break
            x = _usable(record, header)[rows] if record["type"] == "eeg" else None
            if x is not None and self._eog:
                x = np.vstack([x, np.full((self._eog.count, x.shape[1]), np.nan) if eyes is None else eyes])
            if x is None or x.shape[1]:
                deque(delay.feed(record, x), 0)
        if not self._subspaces.is_ready:
            raise NeuroError(
                "unfit-baseline", "the baseline has under 3 s of usable EEG", "Give a quiet minute."
            )
        self._subspaces.refit()
        self._subspaces.is_learning = False

    def _learner(self) -> repair.Artefacts:
        return repair.Artefacts(self._subspaces)

    def _stored(self) -> Iterator[Record]:
        from neurocli.stages.baseline import load_baseline

        if not (found := load_baseline({**self._header, "measuring": None}, self.subject)):
            raise NeuroError(
                "unfit-baseline", "no baseline is stored for this headset", "Run: neuro calibrate"
            )
        return found.signal()

    def _recorded(self, file: str) -> Iterator[Record]:
        """Through those of the signal's filters that it has yet to pass."""
        from neurocli.formats.options import ReadOptions
        from neurocli.formats.readers import open_recording

        recording = open_recording(Path(file).expanduser(), ReadOptions())
        own, steps = filters_of(recording.header), filters_of(self._header)
        records: Iterator[Record] = chain([recording.header], recording.records())
        rest = steps[len(own) :]
        if formula_name(own) != formula_name(steps[: len(own)]) or any(
            {"plugin", "clean"} & {*s} for s in rest
        ):
            message = "the baseline cannot be put through what the signal has been through"
            raise UsageError("unfit-baseline", message, "Put both through the same stages first.")
        for step in rest:
            records = run_stage(Filter.from_record(step), records)
        return records

    def consumes(self, record: Record) -> bool:
        return self._delay is not None

    def feed(self, record: Record) -> Iterator[Record]:
        if self._delay:
            yield from self._repaired(self._eog.feed(record) if self._eog else [(record, None)], self._delay)

    def _repaired(self, pairs: Iterable[tuple[Record, Array | None]], delay: Delay) -> Iterator[Record]:
        for record, eyes in pairs:
            if record["type"] != "eeg":
                yield from self._released(delay.feed(record))
            elif (x := _usable(record, self._header)).shape[1]:
                self._has_samples = True
                yield from self._released(delay.feed(record, x if eyes is None else np.vstack([x, eyes])))

    def _released(self, pairs: Iterable[tuple[Record, Array | None]]) -> Iterator[Record]:
        for record, artefact in pairs:
            if artefact is None:
                yield record
            else:
                yield {**record, "data": as_array(record, self._header) - artefact}
                yield from self._marks(record, np.abs(artefact))

    def _marks(self, chunk: Record, sizes: Array) -> Iterator[Record]:
        """One `repair` for each stretch of changed samples, when it has ended."""
        changed: Array = sizes.max(0) > 0
        for first, stop in pairwise([0, *(np.flatnonzero(np.diff(changed)) + 1).tolist(), len(changed)]):
            t, mark = chunk["t"] + first / self._rate, self._open
            if mark and not (changed[first] and abs(t - mark["t"] - mark["duration"]) < 0.25):
                yield from self._closed()
            if not changed[first]:
                continue
            if not (mark := self._open):
                mark = Repair({"type": "repair", **stamp_of(chunk), "t": t, "duration": 0, "removed": {}})
                if "n" in mark:
                    mark["n"] += first
            peaks = zip(self._names, sizes[:, first:stop].max(1).tolist(), strict=True)
            mark["removed"] = {
                name: most for name, peak in peaks if (most := max(peak, mark["removed"].get(name, 0)))
            }
            mark["duration"] = (round(mark["duration"] * self._rate) + stop - first) / self._rate
            self._open = mark

    def _closed(self) -> Iterator[Record]:
        mark, self._open = self._open, None
        if mark:
            yield {**mark, "removed": {name: round(size, 2) for name, size in mark["removed"].items()}}

    def flush(self) -> Iterator[Record]:
        if self._delay:
            yield from self._repaired(self._eog.released(np.inf) if self._eog else (), self._delay)
            yield from self._released(self._delay.flush())
            yield from self._closed()
            if self._has_samples and not self._subspaces.is_ready:
                warn("there were under 3 s of usable EEG to learn from, so nothing was repaired")

    finish = interrupted = flush


def _usable(chunk: Record, header: Record) -> Array:
    """Its samples, with NaN for a channel that an earlier stage marked."""
    is_bad = [[name in (chunk.get("bad") or ())] for name in header["streams"]["eeg"]["channels"]]
    return np.where(is_bad, np.nan, as_array(chunk, header))


class _Eog:
    """Holds each chunk of EEG until the eye channels have reached its end, and gives them at its times."""

    def __init__(self, header: Record) -> None:
        self._header, self.count = header, len(header["streams"]["eog"]["channels"])
        self._step = 1 / header["streams"]["eog"]["rate"]
        self._times, self._samples = np.empty(0), np.empty((self.count, 0))
        self._held: deque[Record] = deque()
        self._now = -np.inf

    def feed(self, record: Record) -> Iterator[tuple[Record, Array | None]]:
        self._held.append(record)
        if record["type"] == "eog":
            x = as_array(record, self._header)
            kept = (self._times < record["t"]) & (self._times > record["t"] - repair.LEARNING_SECONDS)
            self._times = np.r_[self._times[kept], record["t"] + self._step * np.arange(x.shape[1])]
            self._samples = np.hstack([self._samples[:, kept], x])
        elif record["type"] == "eeg":
            self._now = record["t"]
        return self.released(self._now - _EOG_WAIT_SECONDS)

    def all_joined(self, records: Iterable[Record]) -> Iterator[tuple[Record, Array | None]]:
        for record in records:
            yield from self.feed(record)
        yield from self.released(np.inf)

    def released(self, overdue: float) -> Iterator[tuple[Record, Array | None]]:
        """EEG that ends before `overdue` waits no longer, and gets NaN."""
        while self._held:
            record, eyes = self._held[0], None
            if record["type"] == "eeg" and (count := as_array(record, self._header).shape[1]):
                times = record["t"] + np.arange(count) / self._header["streams"]["eeg"]["rate"]
                if times[-1] > max(overdue, self._times.max(initial=-np.inf) + self._step / 2):
                    return
                at = np.searchsorted(self._times, times - 0.501 * self._step)
                is_near = np.r_[self._times, np.inf][at] - times < self._step
                eyes = np.where(is_near, np.c_[self._samples, np.zeros(self.count)][:, at], np.nan)
            yield self._held.popleft(), eyes
