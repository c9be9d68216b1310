"""Records as Lab Streaming Layer outlets: one for each stream of samples, markers, and metrics."""

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurocli.bridges.values import Bridge, overall_values
from neurocli.errors import NeuroError, UsageError, printable
from neurocli.records.formulas import probabilities
from neurocli.records.notices import warn
from neurocli.records.samples import as_array
from neurocli.records.types import SAMPLE_TYPES, Record, is_number, main_stream
from neurocli.sources.liblsl import OutletGuard, load_pylsl, unix_offset
from neurocli.sources.lsl_streams import BRIDGE_ID
from neurocli.stages.base import PASS, Input, Option

_FRESH_SECONDS = 30.0
_ASTRAY_SECONDS = 1.0
_LINGER_SECONDS = 0.3  # an outlet that closes drops what it has not yet sent


class Timeline:
    """Data time as Unix time: the same for a device, and for a recording the time at which it is played."""

    def __init__(self, header: Record) -> None:
        self.is_live = header.get("live") is True
        self._shift: float | None = None
        self._jumped = True

    def jump(self) -> None:
        self._jumped = True

    def follow(self, t: float, rx: object, sets_pace: bool) -> None:
        now = time.time()
        if self._shift is None and abs(now - t) > _FRESH_SECONDS:
            self.is_live = False  # a saved stream still has its header
        if self.is_live:
            self._shift = 0.0
            return
        lag = (rx if is_number(rx) and abs(now - rx) < _FRESH_SECONDS else now) - t
        if self._shift is None:
            self._shift = 0.0 if abs(lag) < _ASTRAY_SECONDS else lag
        elif sets_pace:
            astray = lag - self._shift
            if astray > _ASTRAY_SECONDS or (self._jumped and astray < -_ASTRAY_SECONDS):
                self._shift = lag
            self._jumped = False

    def unix_time(self, t: float) -> float:
        return t + (self._shift or 0.0)


@dataclass
class LslBridge(Bridge):
    """Offer samples, markers and metrics as Lab Streaming Layer streams, to your programs on this machine.

    NAME-eeg, NAME-ppg and so on (of the types EEG, PPG, …) have float32 samples. NAME-markers (Markers) has
    each label's text, gesture:NAME, and stim:TARGET for a pulse that was sent. NAME-metrics (Metrics) has a
    channel for each overall metric, and reopens if new ones come. NAME-decision-DECODER (Decision) has the
    probability of each class.

    A missing or spoiled value is NaN. A recording is stamped with the time at which it is played.

    Examples:
      neuro bridge lsl
      neuro stream | neuro filter --band 1-40 | neuro bridge lsl --name clean
    """

    name: str = Option("neuro", "The outlets are NAME-eeg, NAME-markers and so on.", "NAME")
    share: bool = Option(False, "Let anyone on the local network, and any user here, read them.")
    pass_all: bool = PASS

    reads = (*SAMPLE_TYPES, "label", "gesture", "stim", "metrics", "decision", "gap")

    def __post_init__(self) -> None:
        if not self.name.strip() or not self.name.isprintable():
            raise UsageError("bad-name", f"{self.name!r} cannot name an LSL stream", "Like: --name desk")
        whom = "the local network" if self.share else "your own programs"
        self.doing = f"offering LSL streams named {self.name}-… to {whom}"
        self._pylsl = load_pylsl("sending LSL streams")
        self._guard = None if self.share else OutletGuard("--share", warn)
        self._header: Record = {}
        self._timeline = Timeline({})
        self._outlets: dict[str, Any] = {}
        self._keys: dict[str, list[str]] = {}

    def run(self, source: Input) -> Iterator[Record]:
        try:
            yield from super().run(source)
        finally:
            self._outlets = {}  # a Python program outlives the stage, and nothing would guard them
            self.finish()

    def start(self, header: Record) -> Record:
        if any(header.get(key) != self._header.get(key) for key in ("streams", "live", "sid")):
            self._close()
        self._header, self._timeline = header, Timeline(header)
        return header

    def feed(self, record: Record) -> Iterable[Record]:
        kind = record["type"]
        if self._guard:
            self._guard.sweep()
        if kind == "gap":
            self._timeline.jump()
        elif kind in SAMPLE_TYPES:
            self._push_samples(record)
        elif kind == "metrics":
            self._push_values(record, "metrics", "Metrics", overall_values(record))
        elif kind == "decision":
            name = printable(f"decision-{record.get('decoder')}")
            self._push_values(record, name, "Decision", probabilities(record))
        elif text := _marker_text(record):
            stamp = self._stamp(record)
            self._outlets["markers"].push_sample([text], stamp)
        return ()

    def finish(self) -> Iterable[Record]:
        self._close()
        if self._guard:
            self._guard.close()
        return ()

    def _close(self) -> None:
        if any(outlet.have_consumers() for outlet in self._outlets.values()):
            time.sleep(_LINGER_SECONDS)
        self._outlets, self._keys = {}, {}

    def _stamp(self, record: Record, after: float = 0.0) -> float:
        """LSL's time, `after` seconds past the record's. The first call opens the outlets."""
        unix = time.time()
        if is_number(record.get("t")):
            sets_pace = record["type"] == (main_stream(self._header.get("streams", {})) or "metrics")
            self._timeline.follow(record["t"] + after, record.get("rx"), sets_pace)
            unix = self._timeline.unix_time(record["t"] + after)
        if not self._outlets:  # only now is it known whether the input is live
            self._open("markers", "Markers", 0, [{"label": "marker"}], "string")
            for kind, info in self._header.get("streams", {}).items():
                self._open(kind, kind.upper(), info["rate"], _described(kind, info))
        return unix - unix_offset()

    def _push_samples(self, chunk: Record) -> None:
        samples = as_array(chunk, self._header).T
        if len(samples):
            offsets = np.arange(len(samples)) / self._header["streams"][chunk["type"]]["rate"]
            stamps = self._stamp(chunk, float(offsets[-1])) - offsets[::-1]
            self._outlets[chunk["type"]].push_chunk(samples.astype(np.float32), stamps.tolist())

    def _push_values(
        self, record: Record, outlet: str, lsl_type: str, values: dict[str, float | None]
    ) -> None:
        stamp, keys = self._stamp(record), self._keys.setdefault(outlet, [])
        if new := [key for key in values if key not in keys]:
            keys += new
            self._open(outlet, lsl_type, 0, [{"label": printable(key)} for key in keys])
        if values:
            row = [math.nan if values.get(key) is None else values[key] for key in keys]
            self._outlets[outlet].push_sample(row, stamp)

    def _open(
        self, kind: str, lsl_type: str, rate: float, channels: list[dict[str, str]], form: str = "float32"
    ) -> None:
        name, source_id = f"{self.name}-{kind}", f"{BRIDGE_ID}{self.name}:{kind}"
        facts = {
            "live": str(self._timeline.is_live).lower(),
            "simulated": str(self._header.get("simulated") is True).lower(),
            "sid": str(self._header.get("sid", "")),
        }
        try:
            info = self._pylsl.StreamInfo(name, lsl_type, len(channels), rate, form, source_id)
            _describe(info.desc().append_child("neuro"), facts)
            listing = info.desc().append_child("channels")
            for channel in channels:
                _describe(listing.append_child("channel"), channel)
            self._outlets[kind] = self._pylsl.StreamOutlet(info, max_buffered=60)
        except RuntimeError as error:
            raise NeuroError(
                "no-outlet",
                f"the LSL stream {name!r} cannot be opened: {error}",
                "Check that LSL's ports are free, and lsl_api.cfg if you have one.",
            ) from error
        if self._guard:
            self._guard.watch(self._outlets[kind])


def _describe(node: Any, fields: dict[str, str]) -> None:
    for key, value in fields.items():
        node.append_child_value(key, value)


def _described(kind: str, info: Record) -> list[dict[str, str]]:
    names, limits = info["channels"], info.get("range")
    units = info.get("units")
    if not isinstance(units, list) or len(units) != len(names):
        units = [info.get("unit") or ("uV" if kind == "eeg" else "")] * len(names)
    shared = {"type": kind.upper()}
    if isinstance(limits, list):
        shared |= dict(zip(("range_min", "range_max"), map(str, limits), strict=False))
    return [
        {"label": name, "unit": "microvolts" if unit == "uV" else str(unit), **shared}
        for name, unit in zip(names, units, strict=True)
    ]


def _marker_text(record: Record) -> str:
    kind = record["type"]
    if kind == "gesture" and not record.get("replayed"):
        return f"gesture:{record.get('gesture')}"
    if kind == "stim" and record.get("ok") is True:
        return f"stim:{record.get('target')}"
    return str(record.get("text") or "") if kind == "label" else ""
