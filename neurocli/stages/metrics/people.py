"""The metrics of a merged stream: each person's own, at the same moments, and the coherence between them.

Coherence is estimated from segments of a quarter of the window, at most 1 s, without the first three
harmonics of the mains, also where they alias. It is averaged over clean electrodes, and then over each two
people. A record's `quality` is the lowest of theirs.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations, product
from statistics import fmean
from typing import Any

import numpy as np

from neurocli.dsp import coupling
from neurocli.dsp.spectrum import BANDS
from neurocli.errors import UsageError
from neurocli.records import checks
from neurocli.records.reader import BadRecordError
from neurocli.records.samples import to_array
from neurocli.records.types import SAMPLE_TYPES, STAMP_FIELDS, Metrics, Record, is_number, unchecked
from neurocli.stages.base import Stage
from neurocli.stages.metrics.averaging import clean_values
from neurocli.stages.windows import Window, Windower

MetricsStage = Any  # the `metrics` stage, whose module imports this one
BETWEEN = {"coherence": BANDS["alpha"], "coherence_theta": BANDS["theta"], "coherence_beta": BANDS["beta"]}
SHIFTED, _SHIFT_WINDOWS = "coherence_shifted", 2
_PATIENCE_SECONDS = 1.0  # of the others' signal, before someone counts as stalled


class ClockedWindower(Windower):
    """Windows end at multiples of `step` on the clock, and not after so many samples, which would drift apart."""

    def __init__(self, info: Record, length: int, hop: int, step: float) -> None:
        self._step, self.reached = step, -math.inf
        self.cut: dict[int, tuple[int, Window]] = {}
        """By its `n`, each new window with the number of its step."""
        super().__init__(info, length, hop)

    def reset(self) -> None:
        super().reset()
        self._held, self._tick = np.empty((self._channels, 0)), -math.inf

    def feed(self, chunk: Record) -> Iterator[Window]:
        samples, position = to_array(chunk["data"], self._channels), self._position
        if not position.advance(chunk, samples.shape[1]):
            self.reset()
        next_n = position.next_n
        self._bad |= {name: (next_n, why) for name, why in chunk.get("bad", {}).items()}
        self._held = held = np.concatenate([self._held[:, -2 * self._length :], samples], axis=1)
        self.reached, first_n = position.time_of(next_n - 1), next_n - held.shape[1]
        first = math.ceil(position.time_of(first_n + self._length - 1) / self._step)
        for tick in range(int(max(first, self._tick + 1)), math.floor(self.reached / self._step) + 1):
            self._tick = tick
            n = next_n - 1 - round((self.reached - tick * self._step) * position.rate)
            bad = {name: why for name, (end, why) in self._bad.items() if end > n + 1 - self._length}
            stop = max(n + 1 - first_n, self._length)
            place = {key: chunk[key] for key in ("session", "sid", "rx") if key in chunk}
            samples = np.ascontiguousarray(held[:, stop - self._length : stop])
            window = Window(samples, {**unchecked(place), "t": position.time_of(n), "n": n}, bad)
            self.cut[n] = tick, window
            yield window


class _Person:
    """One session's records through a `metrics` stage of its own."""

    def __init__(self, name: str, stage: MetricsStage, header: Record) -> None:
        # A baseline that is nobody's may be the other person's.
        self.stage = replace(stage, use_baseline=stage.use_baseline and bool(header.get("subject")))
        self.stage.make_windower = self._windower
        self.name, self.absence = name, ""
        self.measured: dict[int, tuple[Record, Window]] = {}
        self.start(header)

    def _windower(self, info: Record, length: int, hop: int) -> Windower:
        self.info = info
        self.windower = ClockedWindower(info, length, hop, max(self.stage.hop, 1 / info["rate"]))
        return self.windower

    def start(self, header: Record) -> None:
        try:
            checks.check_header(header)
        except ValueError as error:
            raise BadRecordError(str(error)) from None
        self.header = self.stage.start(header)
        if "metrics" not in self.header or self.stage.hop * self.info["rate"] < 1:
            message = f"session {self.name!r} has too few samples to measure every {self.stage.hop:g} s"
            raise UsageError("no-eeg", message, "Merge sessions that have EEG, PPG, ECG or motion.")

    def feed(self, record: Record) -> None:
        if (kind := record["type"]) == "header":
            self.start(record)
        elif kind == "state":
            self.absence = "" if record.get("state") == "streaming" else str(record.get("state"))
        elif kind in self.header["streams"]:
            try:
                checks.check_stamp(record)
                checks.check_chunk(record, len(self.header["streams"][kind]["channels"]))
            except ValueError as error:
                raise BadRecordError(str(error)) from None
        if kind != "header":
            self.keep(self.stage.feed(record))

    def keep(self, records: Iterable[Record]) -> None:
        for record in records:
            if cut := self.windower.cut.pop(record.get("n", -1), None):
                self.measured[cut[0]] = record, self.stage.blanked(cut[1])

    def nothing(self, t: float) -> Record:
        reason = self.absence or ("gap" if self.windower.reached >= t else "stalled")
        record: Record = self.stage.nothing({"t": t}, reason)
        return record

    def clean_channels(self, record: Record, window: Window) -> dict[str, Any]:
        names = self.info["channels"]
        usable = {name for name, one in record["channels"].items() if not one["artifact"]} - {*record["bad"]}
        return {name: row for name, row in zip(names, window.samples, strict=True) if name in usable}


class People(Stage):
    """`metrics` for a stream with several people."""

    needs_header = False

    def __init__(self, stage: MetricsStage) -> None:
        if stage.subject:
            raise UsageError("usage", "a merged stream has no one --subject", "Each session knows its own.")
        self._stage, self._people = stage, dict[str, _Person]()

    def start(self, header: Record) -> Record:
        if not (isinstance(people := header.get("people"), dict) and people):
            raise BadRecordError("a header without 'people' follows a merged stream")
        self._people = {name: _Person(name, self._stage, one) for name, one in people.items()}
        self._past: dict[int, dict[str, tuple[Record, Window]]] = {}
        self._tick, self._is_session = -math.inf, False
        described = {"window": self._stage.window, "hop": self._stage.hop, "keys": [*BETWEEN, SHIFTED]}
        return {**header, "metrics": described, "people": {n: p.header for n, p in self._people.items()}}

    def consumes(self, record: Record) -> bool:
        return record["type"] == "merged" and record.get("of") in (*SAMPLE_TYPES, "metrics")

    def feed(self, record: Record) -> Iterator[Record]:
        if record["type"] == "merged" and (person := self._people.get(str(record.get("person")))):
            self._is_session = "sid" in record
            person.feed({**record, "type": record.get("of")})
            yield from self._due(_PATIENCE_SECONDS)
            if record.get("state") == "stalled" and all(one.absence for one in self._people.values()):
                yield from self._break()

    def _break(self) -> Iterator[Record]:
        """Nulls for a moment at which nobody has a window, so that no condition is held across it."""
        if math.isfinite(self._tick):
            self._tick += 1
            yield self._record(round(self._tick * self._stage.hop, 6), {})

    def flush(self) -> Iterator[Record]:
        for person in self._people.values():
            person.keep(person.stage.flush())
        return self._due(-math.inf)

    finish = flush

    def _due(self, patience: float) -> Iterator[Record]:
        """The moments that everyone's signal has reached, or that have waited long enough for it."""
        people = self._people.values()
        for tick in sorted({tick for person in people for tick in person.measured}):
            t = tick * self._stage.hop
            is_awaited = any(person.windower.reached < t and not person.absence for person in people)
            if tick > self._tick and is_awaited and max(p.windower.reached for p in people) < t + patience:
                return
            found = {person.name: person.measured.pop(tick) for person in people if tick in person.measured}
            if tick > self._tick + 1:
                yield from self._break()
            if tick > self._tick:
                self._tick = tick
                yield self._record(round(t, 6), found)

    def _record(self, t: float, found: dict[str, tuple[Record, Window]]) -> Record:
        own = {n: found[n][0] if n in found else person.nothing(t) for n, person in self._people.items()}
        values, why = self._between(found)
        chance = self._between(self._out_of_step(found))[0]["coherence"]
        record: Metrics = {"type": "metrics", "t": t, **unchecked({**values, SHIFTED: chance})}
        record["window"] = self._stage.window
        record["quality"] = min(one["quality"] for one in own.values())
        record["spoiled"] = list(BETWEEN) if why == "artifact" else []
        record["missing"] = {key: why for key, value in values.items() if value is None}
        if chance is None:
            record["missing"] = {**record["missing"], SHIFTED: "it needs clean windows from before"}
        record["formula"] = " + ".join(one["formula"] for one in own.values())
        record["people"] = {
            name: {key: value for key, value in one.items() if key not in STAMP_FIELDS}
            for name, one in own.items()
        }
        if self._is_session:
            record["sessions"] = [
                {"session": name, "sid": self._people[name].header.get("sid"), "n": one.get("n")}
                for name, one in own.items()
            ]
        if arrivals := [one["rx"] for one in own.values() if is_number(one.get("rx"))]:
            record["rx"] = min(arrivals)
        return record

    def _out_of_step(self, found: dict[str, tuple[Record, Window]]) -> dict[str, tuple[Record, Window]]:
        """Each person's window from a different time. Two steady rhythms look coherent even so."""
        now, lag = int(self._tick), math.ceil(_SHIFT_WINDOWS * self._stage.window / self._stage.hop)
        self._past[now] = found
        while (oldest := next(iter(self._past))) < now - lag * (len(self._people) - 1):
            del self._past[oldest]
        then = {name: self._past.get(now - place * lag, {}) for place, name in enumerate(self._people)}
        return {name: windows[name] for name, windows in then.items() if name in windows}

    def _between(self, found: dict[str, tuple[Record, Window]]) -> tuple[dict[str, float | None], str]:
        """The mean over each two people, and why any is null."""
        nothing = dict.fromkeys(BETWEEN)
        if absent := [name for name in self._people if name not in found]:
            return nothing, f"{absent[0]} has no signal"
        pairs = []
        for two in combinations(self._people.values(), 2):
            first, second = (person.clean_channels(*found[person.name]) for person in two)
            # Like is set against like. Headsets with no electrode in common have each set against each.
            shared = [name for name in two[0].info["channels"] if name in two[1].info["channels"]]
            names = [(n, n) for n in shared if n in first and n in second]
            if not (names := names if shared else list(product(first, second))):
                has_artifact = any(found[person.name][0]["artifacts"] for person in two)
                return nothing, "artifact" if has_artifact else "they have no good EEG channel in common"
            rates = two[0].info["rate"], two[1].info["rate"]
            rows = np.array([first[a] for a, _ in names]), np.array([second[b] for _, b in names])
            pairs.append(coupling.coherence_between(rows, rates, list(BETWEEN.values())))
        means = (fmean(values) for values in zip(*pairs, strict=True))
        values = {key: None if math.isnan(mean) else mean for key, mean in zip(BETWEEN, means, strict=True)}
        return values, "the band does not fit this window or rate"


def averaged(
    records: Iterable[Record], average: Callable[[Iterator[Record]], Iterator[Record]]
) -> Iterator[Record]:
    """Has `average`, which knows of channels and not of people, take each person's values as a channel's."""
    places: dict[str, Sequence[str | None]] = {}

    def flat(record: Record) -> Record:
        if record["type"] != "metrics" or "people" not in record:
            return record
        channels: dict[str, dict[str, float | None]] = {}
        for name, own in record["people"].items():
            for (channel, key), value in clean_values(own):
                places[place := f"{name}/{channel or ''}"] = name, channel
                channels.setdefault(place, {})[key] = value
        return {**record, "channels": channels}

    for record in average(map(flat, records)):
        if record["type"] != "metrics":
            yield record
            continue
        people = {
            name: {**own, "channels": {channel: dict(one) for channel, one in own["channels"].items()}}
            for name, own in record.get("people", {}).items()
        }
        for place, values in record["channels"].items():
            name, channel = places[place]
            own = people.setdefault(name, {"channels": {}})
            target = own["channels"].setdefault(channel, {}) if channel else own
            target |= {key: value for key, value in values.items() if value is not None or key not in target}
        yield {**{key: value for key, value in record.items() if key != "channels"}, "people": people}
