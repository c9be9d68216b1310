"""Cuts a stream into windows, and keeps the body's streams in step with them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import chain, islice
from statistics import fmean
from typing import Any

import numpy as np

from neurocli.dsp.artifacts import NO_LOSS
from neurocli.dsp.ratios import RATIOS, logit
from neurocli.errors import NeuroError, UsageError, refuse_other_subject
from neurocli.records.codec import sample_count
from neurocli.records.formulas import filters_of, formula_name
from neurocli.records.notices import warn
from neurocli.records.samples import Array
from neurocli.records.types import MIN_EEG_RATE, Record, Stamp, is_number, stamp_of
from neurocli.stages.base import SUBJECT, Input, Option, duration, names, run_stage
from neurocli.stages.baseline import Baseline, UnfitBaselineError, load_baseline, measured_filters
from neurocli.stages.blanking import Blanker
from neurocli.stages.choices import above_nyquist, check_window
from neurocli.stages.filter import Filter
from neurocli.stages.gestures.stage import Gestures
from neurocli.stages.lowpassed import muscle_losses
from neurocli.stages.metrics import registry
from neurocli.stages.metrics.averaging import Averaging, clean_values
from neurocli.stages.metrics.bands import Band, alpha_peak, metrics_of, parse_bands, set_bands
from neurocli.stages.metrics.body import Body
from neurocli.stages.metrics.eeg import RESEARCH_NOTICE
from neurocli.stages.metrics.frame import Metric
from neurocli.stages.metrics.meter import Meter
from neurocli.stages.metrics.scores import STRESS, Midpoints
from neurocli.stages.windows import Window, Windower

MIN_WINDOW = 0.25
SLOW_SECONDS = 1.0
_VENDORS_STRESS_SECONDS = 15.0  # Emotiv sends it every 10 s
_LEAST_CALIBRATED_SHARE = 0.2


@dataclass
class Metrics(Averaging):
    """Measure bands, complexity, scores, heart and head, overall and per channel. Bad signal gives null.

    A record has every metric that its streams allow. The window may be 0.25 to 600 s, and fills anew after a
    gap. At a hop under 2/3 s, the slower metrics are refreshed only about once a second, unless --only names
    them.

    Averages take only clean values. --smooth starts anew at a gap, and Ctrl-C ends a live --summary. --by
    label takes the windows that lie wholly within each label's block, and scores from 4 s into it.

    Examples:
      neuro stream --for 5s | neuro metrics --hop 0.1 --only alpha,focus --smooth 1s
      neuro metrics sample.jsonl --window 4 --hop 1 | jq '.channels.TP9.alpha // empty'
      neuro metrics sample.jsonl --summary --by label --only bands
      neuro metrics sample.jsonl --summary --band smr=12-15 --only smr,smr_abs
      neuro metrics --list
    """

    window: float = duration("2s", "How much EEG each record looks at.")
    hop: float = duration("0.5s", "The time from one record to the next.")
    only: Sequence[str] | None = names("Just these metrics or groups, which is quicker.")
    with_research: bool = Option(
        False, "Add the research indices. They are no diagnosis.", flags="--research"
    )
    subject: str | None = SUBJECT
    use_baseline: bool = Option(True, "Ignore the calibration in the scores.", flags="--no-baseline")
    without: Sequence[str] = ()
    extra: Sequence[Metric] = ()
    gestures: Gestures | None = None
    """A stage that is given each record just before this one. Its blinks and clenches are not sought again."""
    bands: Sequence[Band] = Option(
        (),
        "A band of your own, like smr=12-15 or upper=iaf..iaf+2.",
        "NAME=LOW-HIGH",
        parse_bands,
        flags="--band",
        repeated="listed",
    )
    usual_bands: Sequence[Band] | None = None
    """In place of those of the settings."""
    listing: bool = Option(
        False, "List the metrics, with formulas and sources.", flags="--list", ignores_input=True
    )

    writes = ("metrics",)
    agent_may_set = "window hop only band smooth summary by research no-baseline subject pass"

    def run(self, source: Input) -> Iterator[Record]:
        if self.listing:
            yield from registry.describe(self.with_research, metrics_of(self._bands))
            return
        with source.open() as records:
            first = list(islice(rest := iter(records), 1))
            if first and "people" in first[0]:
                from neurocli.stages.metrics.people import People, averaged

                joint = run_stage(People(self), chain(first, rest), self.pass_all)
                yield from averaged(joint, self.averaged) if self.smooth or self.summary or self.by else joint
            else:
                yield from self.averaged(run_stage(self, chain(first, rest), self.pass_all))

    def __post_init__(self) -> None:
        check_window(self.window, self.hop, MIN_WINDOW)
        self.check_averaging()
        self._asked, self._named = self.only is not None, self.only or ()
        if (usual := self.usual_bands) is None:
            may_want = any(
                name in registry.WITH_OWN_BANDS or not registry.is_built_in(name) for name in self._named
            )
            usual = set_bands() if may_want or not self._asked else ()
        self._bands = list({band.name: band for band in (*usual, *self.bands)}.values())
        self._choose(metrics_of(self._bands))
        chosen = {metric.key.removesuffix("_abs") for metric in self._metrics}
        self._bands = [band for band in self._bands if band.name in chosen]
        self.make_windower: Callable[[Record, int, int], Windower] = Windower
        self._clock: str | None = None
        self._waiting: Record | None = None
        self._streams: Record = {}
        self._passes_metrics = True
        self._vendor = VendorMetrics(None)
        self._produced = False

    def _choose(self, own: Sequence[Metric]) -> None:
        chosen = registry.choose(self.only, self.with_research, self.window, own)
        self._metrics = [metric for metric in (*chosen, *self.extra) if metric.key not in self.without]

    def _place_bands(self, header: Record, rate: float) -> Record:
        """Gives each band its edges on this stream. One that only the settings ask for may be null instead."""
        placed, own = {}, []
        for band in self._bands:
            try:
                peak = alpha_peak(header, self.subject) if band.follows_peak else 0.0
                low, high = band.edges(peak)
                if not 0 <= low < high:
                    message = f"with an alpha peak of {peak:g} Hz, {band.definition} holds no frequency"
                    raise UsageError("bad-band", message, "Count both edges from iaf.")
                if high > rate / 2:
                    raise above_nyquist(high, rate, f"{band.name} up to ")
            except NeuroError as error:
                if band in self.bands or not {band.name, f"{band.name}_abs"}.isdisjoint(self._named):
                    raise
                warn(f"the band {band.name} is null: {error.message}. {error.hint}")
                own += band.nulls(error.message)
            else:
                placed[band.name] = band.described(peak)
                own += band.metrics(peak)
        self._choose(own)
        return placed

    def start(self, header: Record) -> Record:
        if "sid" in header:
            refuse_other_subject(header.get("session"), header.get("subject"), self.subject)
        streams = header["streams"]
        eeg = streams["eeg"] if streams.get("eeg", {}).get("rate", 0) >= MIN_EEG_RATE else None
        self._streams, self._waiting = streams, None
        self._clock = "eeg" if eeg else Body.clock_stream(streams)
        self._passes_metrics = eeg is None
        self._vendor = VendorMetrics([m.key for m in self._metrics] if self._asked else None)
        bands = self._place_bands(header, eeg["rate"]) if eeg and self._bands else {}
        present = {*streams} - {"eeg"} | ({"eeg"} if eeg else set())
        metrics = [
            m
            for m in self._metrics
            if self._asked or present.intersection(m.streams) or (m is STRESS and eeg)
        ]
        keys = [metric.key for metric in metrics]
        self._borrows_stress = bool(eeg) and STRESS.key in keys and present.isdisjoint(STRESS.streams)
        self._vendors_stress: Record | None = None
        self._filter, filtered, filters = None, header, measured_filters(header)
        if eeg and len(filters) > len(filters_of(header)):
            self._filter = Filter.from_record(filters[-1])
            filtered = self._filter.start(header)
            eeg = filtered["streams"]["eeg"]
        if self._clock is None:
            return header
        info = streams[self._clock]
        hop = max(1, round(self.hop * info["rate"]))
        self._hop_samples = hop
        self._windower = self.make_windower(info, max(1, round(self.window * info["rate"])), hop)
        self._blanker = Blanker(info)
        face = self.gestures.face if self.gestures else None
        self._body = Body(streams, self._clock, [*keys, "hr"] if STRESS.key in keys else keys, face)
        has_scores = STRESS.key in keys or not RATIOS.keys().isdisjoint(keys)
        baseline = self._baseline(header) if self.use_baseline and eeg and has_scores else None
        period = 1 if self._asked else max(1, round(SLOW_SECONDS * info["rate"] / hop))
        losses, formula = muscle_losses(filtered) if eeg else NO_LOSS, formula_name(filters)
        midpoints = _midpoints_for(baseline, formula) if baseline else None
        self._meter = Meter(
            metrics,
            eeg,
            self.window,
            hop / info["rate"],
            period,
            self._body,
            midpoints,
            losses,
            formula,
            bands,
        )
        for metric in metrics:
            if metric.key in (*self._named, *(band.name for band in self.bands)):
                self._meter.require(metric)
        described = {"window": self.window, "hop": self.hop, "keys": keys, "formula": formula}
        described |= {"baseline": baseline.created if baseline else None} | (
            {"bands": bands} if bands else {}
        )
        if any(metric.research for metric in metrics):
            described["notice"] = RESEARCH_NOTICE
            warn(RESEARCH_NOTICE)
        return {**header, **({"subject": self.subject} if self.subject else {}), "metrics": described}

    def _baseline(self, header: Record) -> Baseline | None:
        try:
            return load_baseline(header, self.subject)
        except UnfitBaselineError as unfit:
            warn(f"{unfit.message}. {unfit.hint}")
            return None

    def consumes(self, record: Record) -> bool:
        return super().consumes(record) or (record["type"] == "metrics" and "plugin" not in record)

    def feed(self, record: Record) -> Iterator[Record]:
        kind = record["type"]
        if kind == "metrics" and "plugin" in record:
            return
        # A source that brings metrics of its own and no EEG has those passed on.
        if kind == "metrics" and self._passes_metrics and (brought := self._vendor.narrowed(record)):
            self._produced = True
            yield brought
        if self._clock is None:
            return
        if kind == "metrics" and self._borrows_stress and record.get("vendor") and STRESS.key in record:
            self._vendors_stress = record
        self._body.watch(record)
        if kind == "stim" and self._clock == "eeg":
            self._blanker.note(record)
        if kind != self._clock and kind in self._streams:
            self._body.feed(record)
            if self._waiting and self._body.has_reached(self._end_of(self._waiting)):
                yield from self._release()
            return
        yield from self._release()
        if kind == self._clock:
            self._body.feed(record)
            # A long chunk may be ahead of the other streams: they get until the next one to follow.
            self._waiting = record
            if self._body.has_reached(self._end_of(record)):
                yield from self._release()
        elif kind == "gap":
            self._meter.catch_up()
            self._body.reset(record.get("stream", self._clock))
            if record.get("stream", self._clock) == self._clock:
                self._windower.reset()
                self._meter.reset()
                if self._filter:
                    self._filter.restart()
        elif kind == "state" and record.get("state") == "stalled":
            yield self.nothing(stamp_of(record), "stalled")

    def nothing(self, stamp: Stamp, reason: str) -> Record:
        """A record in which every value is null."""
        return self._meter.nothing(stamp, reason)

    def blanked(self, window: Window) -> Window:
        """Without the artefacts of pulses."""
        return self._blanker.clean(window)

    def flush(self) -> Iterator[Record]:
        return self._release()

    def finish(self) -> Iterator[Record]:
        yield from self._release()
        if self._clock is None and not self._produced:
            has = ", ".join(f"{name} at {s['rate']:g} Hz" for name, s in self._streams.items())
            raise NeuroError(
                "no-eeg",
                f"metrics needs EEG at {MIN_EEG_RATE} Hz or more, PPG, ECG or motion;"
                f" the input has {has or 'no samples'}",
                "See what a file holds with: neuro inspect FILE",
            )
        if not self._produced:
            warn(f"the input ended before one {self.window:g} s window was full, so there are no metrics")

    def _end_of(self, chunk: Record) -> float:
        info = self._streams[chunk["type"]]
        return float(chunk["t"] + sample_count(chunk["data"], len(info["channels"])) / info["rate"])

    def _release(self) -> Iterator[Record]:
        if (chunk := self._waiting) is None:
            return
        self._waiting, idle = None, True
        for piece in self._filter.feed(chunk) if self._filter else (chunk,):
            for own in self._meter.measure(map(self._blanker.clean, self._windower.feed(piece))):
                self._produced, idle = True, False
                if record := self._vendor.beside(own):
                    yield self._with_stress(record, self._vendors_stress) if self._vendors_stress else record
        # Slow work waits for a chunk that completes no window, if there are such.
        if idle or self._hop_samples <= sample_count(
            chunk["data"], len(self._streams[chunk["type"]]["channels"])
        ):
            self._meter.catch_up()

    @staticmethod
    def _with_stress(record: Record, vendors: Record) -> Record:
        """Without a heart to go by, `stress` is the headset's own."""
        value, t = vendors[STRESS.key], vendors.get("t")
        if not (is_number(value) and is_number(t) and abs(record["t"] - t) < _VENDORS_STRESS_SECONDS):
            return record
        missing = {key: why for key, why in record["missing"].items() if key != STRESS.key}
        return {**record, STRESS.key: value, "stress_from": vendors["vendor"], "missing": missing}

    @property
    def log_powers(self) -> Array | None:
        """What the newest scores were made from: `POWERS` × channels."""
        return self._meter.scores.log_powers if self._meter.scores else None


class VendorMetrics:
    """The metrics that a source without EEG brings along."""

    def __init__(self, only: Collection[str] | None) -> None:
        self._only = only
        self._supplied: set[str] = set()

    def narrowed(self, record: Record) -> Record | None:
        """The source's record with just the keys asked for; None if it has none of them."""
        if self._only is None:
            return record
        keys = {key for (_, key), _ in clean_values(record)} - {"quality"}
        wanted = keys.intersection(self._only)
        self._supplied |= wanted
        return _without(record, keys - wanted) if wanted else None

    def beside(self, own: Record) -> Record | None:
        """Our record without its nulls for what the source supplies, which would restart `when --for`."""
        if self._only is None or not self._supplied:
            return own
        nulls = {key for key in self._supplied if own.get(key) is None}
        return None if nulls.issuperset(self._only) else _without(own, nulls)


def _without(record: Record, keys: set[str]) -> Record:
    """Also in its `channels` and `missing`."""
    return {
        key: _without(value, keys) if isinstance(value, dict) else value
        for key, value in record.items()
        if key not in keys
    }


def midpoints_of(signal: Iterable[Record]) -> dict[str, Any]:
    """The fields of `Midpoints` for a stretch of rest, and the `formula` that they hold for."""
    stage = Metrics(hop=1.0, only=["scores"], use_baseline=False)
    tables, stresses = [], []
    for record in run_stage(stage, signal):
        if record["type"] == "header":
            channels, formula = record["streams"]["eeg"]["channels"], record["metrics"]["formula"]
        elif record["type"] == "metrics":
            if (table := stage.log_powers) is not None:
                tables.append(np.where([name in record["left_out"] for name in channels], np.nan, table))
            if record["stress"] is not None and "stress_from" not in record:
                stresses.append(logit(record["stress"]))
    log_powers = {}
    for row, name in enumerate(channels):
        clean = [table[:, row] for table in tables if np.isfinite(table[0, row])]
        if clean and len(clean) >= _LEAST_CALIBRATED_SHARE * len(tables):
            log_powers[name] = np.mean(clean, 0).tolist()
    return {**asdict(Midpoints(log_powers, fmean(stresses) if stresses else None)), "formula": formula}


def _midpoints_for(baseline: Baseline, formula: str) -> Midpoints:
    found = baseline.stored.get("midpoints") or {}
    if found.get("formula") != formula:
        found = midpoints_of(baseline.signal())
    return Midpoints(found["log_powers"], found["stress"])
