"""Causal filtering, re-referencing, channel picks and decimation of the EEG."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import pairwise
from typing import Literal

import numpy as np

from neurocli.dsp import filters
from neurocli.errors import UsageError
from neurocli.records.notices import warn
from neurocli.records.samples import Array, as_array, to_array
from neurocli.records.types import SAMPLE_TYPES, Record, stamp_of
from neurocli.stages.base import Stage
from neurocli.stages.choices import above_nyquist, eeg_of, rows_of
from neurocli.stages.fault_watch import FaultWatch
from neurocli.stages.windows import Position

MAX_ORDER, MAX_DECIMATE, MIN_HZ = 12, 100, 0.001
NO_REFERENCE = "no good reference"
_USUAL_BAND = 1.0, 40.0
_MAINS_SECONDS = 2.0
_SETTLING_CONSTANTS, _MAX_SETTLING_SECONDS = 3, 10.0


@dataclass(frozen=True)
class Settings:
    """With nothing set, the usual band is kept and both mains frequencies are removed."""

    highpass: float | None = None
    lowpass: float | None = None
    notch: Sequence[float] | Literal["auto"] = ()
    order: int = 4
    reference: Sequence[str] | Literal["average"] | None = None
    pick: Sequence[str] | None = None
    decimate: int | None = None

    def check(self) -> None:
        for name, value, most in (
            ("order", self.order, MAX_ORDER),
            ("decimate", self.decimate, MAX_DECIMATE),
        ):
            if value is not None and not 1 <= value <= most:
                raise UsageError("usage", f"--{name} cannot be {value}", f"Use 1 to {most}.")
        for hz in (self.highpass, self.lowpass, *(() if self.notch == "auto" else self.notch)):
            if hz is not None and not hz >= MIN_HZ:
                raise UsageError("bad-band", f"cannot filter at {hz:g} Hz", f"Use {MIN_HZ:g} Hz or more.")
        if self.highpass and self.lowpass and self.highpass >= self.lowpass:
            raise UsageError(
                "bad-band",
                f"a high-pass at {self.highpass:g} Hz and a low-pass at {self.lowpass:g} Hz leave nothing",
                "Put --highpass below --lowpass.",
            )


class Filter(Stage):
    """For a notch of "auto", give it `with_mains(records)`; otherwise that removes both 50 and 60 Hz."""

    def __init__(self, settings: Settings) -> None:
        settings.check()
        self._settings, self._factor = settings, settings.decimate or 1
        self._names: list[str] = []

    def start(self, header: Record) -> Record:
        info = eeg_of(header, "filter")
        rate, self._names = info["rate"], info["channels"]
        used, notches = self._resolved(rate, header.get("mains"))
        self._rows = rows_of(used.pick, self._names)
        self._reference = self._reference_rows()
        sections = filters.design(rate, used.highpass, used.lowpass, notches, used.order, self._factor)
        settling = min(_SETTLING_CONSTANTS * filters.time_constant(sections), _MAX_SETTLING_SECONDS * rate)
        self._filter = filters.RunningFilter(sections, len(self._names))
        self._watch = FaultWatch(info, math.ceil(settling))
        self._position = Position(rate)

        stream = {**info, "rate": rate / self._factor}
        for key in ("channels", "units", "original"):
            if len(info.get(key) or ()) == len(self._names):
                stream[key] = [info[key][row] for row in self._rows]
        if len(sections) or self._reference:
            stream["range"] = None
        hz = _typical_frequency(used, stream["rate"])
        described = asdict(used) | {
            "notch": notches,
            "decimate": self._factor,
            "group_delay_ms": round(1000 * filters.group_delay(sections, hz, rate), 3) + 0.0,
            "group_delay_at_hz": hz,
            "settling": round(settling / rate, 3),
        }
        if "filter" in header:
            described["previous"] = header["filter"]
        return {**header, "streams": {**header["streams"], "eeg": stream}, "filter": described}

    def _resolved(self, rate: float, mains: float | None) -> tuple[Settings, list[float]]:
        """The settings for this stream, and its notches."""
        used = self._settings
        either_mains = [hz for hz in filters.MAINS if hz < rate / 2]
        if used == Settings(order=used.order):
            high = min(_USUAL_BAND[1], 0.4 * rate)
            used = replace(used, highpass=min(_USUAL_BAND[0], high / 4), lowpass=high, notch=either_mains)
        if used.notch != "auto":
            notches = list(used.notch)
        elif mains in either_mains:
            notches = [mains]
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
        wanted = self._settings.reference
        if wanted is not None and len(self._names) < 2:
            raise UsageError("usage", "a lone channel cannot be re-referenced", "Leave out --reference.")
        return [] if wanted is None else rows_of(None if wanted == "average" else wanted, self._names)

    def consumes(self, record: Record) -> bool:
        return record["type"] == "eeg" or self._needs_renumbering(record)

    def _needs_renumbering(self, record: Record) -> bool:
        """Events carry the EEG's index, which decimation changes."""
        return self._factor > 1 and record["type"] not in SAMPLE_TYPES and type(record.get("n")) is int

    def feed(self, record: Record) -> Iterator[Record]:
        if record["type"] == "eeg":
            yield from self._filtered(record)
        elif record["type"] == "gap" and record.get("stream", "eeg") == "eeg" and self._names:
            self._watch.reset()
        if self._needs_renumbering(record):
            yield {**record, "n": -(-record["n"] // self._factor)}

    def _filtered(self, chunk: Record) -> Iterator[Record]:
        raw = to_array(chunk["data"], len(self._names))
        if not raw.shape[1]:
            return
        if not self._position.advance(chunk, raw.shape[1]):
            self._watch.reset()
        codes, restarts = self._watch.feed(raw, chunk.get("bad") or {})
        samples = self._filter.apply(raw, restarts)
        if self._reference:
            samples, codes = self._referenced(samples, codes, raw)
        n = self._position.next_n - raw.shape[1]
        skipped = -n % self._factor
        kept = self._rows, slice(skipped, None, self._factor)
        yield from self._pieces(chunk, samples[kept], codes[kept], n + skipped)

    def _referenced(self, samples: Array, codes: Array, raw: Array) -> tuple[Array, Array]:
        """Comes after the filter, so that a channel's leaving the mean does not make the others ring."""
        good = ((codes == 0) & ~self._watch.at_rail(raw))[self._reference]
        count = good.sum(0)
        mean = np.where(good, samples[self._reference], 0).sum(0) / np.where(count, count, np.nan)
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


def _typical_frequency(settings: Settings, rate: float) -> float:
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
    mains = filters.find_mains(np.hstack(parts)[:, : int(_MAINS_SECONDS * rate)], rate) if parts else None
    held.clear()
    parts.clear()
    return [{**header, "mains": mains or header.get("mains")}, *rest]
