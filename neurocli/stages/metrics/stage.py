"""Cuts a stream into windows, and keeps the body's streams in step with them."""

from collections.abc import Iterator, Sequence

from neurocli.dsp.artifacts import NO_LOSS
from neurocli.errors import NeuroError
from neurocli.records.codec import sample_count
from neurocli.records.notices import warn
from neurocli.records.types import MIN_EEG_RATE, Record, stamp_of
from neurocli.stages.base import Stage
from neurocli.stages.baseline import load_baseline
from neurocli.stages.blanking import Blanker
from neurocli.stages.choices import check_window
from neurocli.stages.lowpassed import muscle_losses
from neurocli.stages.metrics import registry, research
from neurocli.stages.metrics.body import Body
from neurocli.stages.metrics.gesture_rates import GestureRates
from neurocli.stages.metrics.meter import Meter
from neurocli.stages.metrics.vendor import VendorMetrics
from neurocli.stages.windows import Windower

MIN_WINDOW = 0.25
SLOW_SECONDS = 1.0


class Metrics(Stage):
    """A source that brings metrics of its own and no EEG has those passed on."""

    def __init__(
        self,
        window: float = 2.0,
        hop: float = 0.5,
        only: Sequence[str] | None = None,
        with_research: bool = False,
        subject: str | None = None,
        use_baseline: bool = True,
        without: Sequence[str] = (),
    ) -> None:
        check_window(window, hop, MIN_WINDOW)
        self._window, self._hop, self._subject, self._use_baseline = window, hop, subject, use_baseline
        self._asked, self._named = only is not None, only or ()
        self._metrics = [m for m in registry.choose(only, with_research, window) if m.key not in without]
        self._clock: str | None = None
        self._waiting: Record | None = None
        self._streams: Record = {}
        self._passes_metrics = True
        self._vendor = VendorMetrics(None)
        self._produced = False

    def start(self, header: Record) -> Record:
        streams = header["streams"]
        eeg = streams["eeg"] if streams.get("eeg", {}).get("rate", 0) >= MIN_EEG_RATE else None
        self._streams, self._waiting = streams, None
        self._clock = "eeg" if eeg else Body.clock_stream(streams)
        self._passes_metrics = eeg is None
        self._vendor = VendorMetrics([m.key for m in self._metrics] if self._asked else None)
        present = {*streams} - {"eeg"} | ({"eeg"} if eeg else set())
        metrics = [m for m in self._metrics if self._asked or present.intersection(m.streams)]
        if self._clock is None:
            return header
        info = streams[self._clock]
        hop = max(1, round(self._hop * info["rate"]))
        self._hop_samples = hop
        self._windower = Windower(info, max(1, round(self._window * info["rate"])), hop)
        self._blanker = Blanker(info)
        self._body = Body(streams, self._clock, [metric.key for metric in metrics])
        self._rates = GestureRates(self._body, eeg, [metric.key for metric in metrics])
        baseline = load_baseline(header, self._subject) if self._use_baseline and eeg else None
        period = 1 if self._asked else max(1, round(SLOW_SECONDS * info["rate"] / hop))
        losses = muscle_losses(header) if eeg else NO_LOSS
        self._meter = Meter(metrics, eeg, self._window, period, self._rates, baseline, losses)
        for metric in metrics:
            if metric.key in self._named:
                self._meter.require(metric)
        described = {"window": self._window, "hop": self._hop, "keys": [metric.key for metric in metrics]}
        described |= {"baseline": baseline.created if baseline else None}
        if any(metric.research for metric in metrics):
            described["notice"] = research.NOTICE
            warn(research.NOTICE)
        return {**header, **({"subject": self._subject} if self._subject else {}), "metrics": described}

    def consumes(self, record: Record) -> bool:
        return super().consumes(record) or record["type"] == "metrics"

    def feed(self, record: Record) -> Iterator[Record]:
        kind = record["type"]
        if kind == "metrics" and self._passes_metrics and (brought := self._vendor.narrowed(record)):
            self._produced = True
            yield brought
        if self._clock is None:
            return
        self._rates.feed(record)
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
        elif kind == "state" and record.get("state") == "stalled":
            yield self._meter.nothing(stamp_of(record), "stalled")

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
            warn(f"the input ended before one {self._window:g} s window was full, so there are no metrics")

    def _end_of(self, chunk: Record) -> float:
        info = self._streams[chunk["type"]]
        return float(chunk["t"] + sample_count(chunk["data"], len(info["channels"])) / info["rate"])

    def _release(self) -> Iterator[Record]:
        if (chunk := self._waiting) is None:
            return
        self._waiting, idle = None, True
        for window in map(self._blanker.clean, self._windower.feed(chunk)):
            self._produced, idle = True, False
            if record := self._vendor.beside(self._meter.measure(window)):
                yield record
        # Slow work waits for a chunk that completes no window, if there are such.
        if idle or self._hop_samples <= sample_count(
            chunk["data"], len(self._streams[chunk["type"]]["channels"])
        ):
            self._meter.catch_up()
