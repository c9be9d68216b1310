"""The stages that run a user's `Plugin`: they give it windows or chunks, and check what it returns."""

import contextlib
import inspect
import sys
import time
import traceback
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, make_dataclass, replace
from statistics import fmean, stdev
from types import ModuleType
from typing import Any, ClassVar

import numpy as np

from neurocli.errors import NeuroError, UsageError, refuse_other_subject
from neurocli.records.codec import sample_count, slice_chunk
from neurocli.records.notices import warn
from neurocli.records.samples import Array, to_array
from neurocli.records.types import (
    MIN_EEG_RATE,
    SAMPLE_TYPES,
    STAMP_FIELDS,
    Record,
    Stamp,
    is_number,
    stamp_of,
    unchecked,
)
from neurocli.records.types import Metrics as MetricsRecord
from neurocli.stages import windows
from neurocli.stages.base import (
    PACKED,
    SUBJECT,
    Input,
    Option,
    Stage,
    declared_options,
    duration,
    run_stage,
)
from neurocli.stages.baseline import UnfitBaselineError, load_baseline
from neurocli.stages.blanking import Blanker
from neurocli.stages.choices import MAX_WINDOW
from neurocli.stages.filter import Filter
from neurocli.stages.metrics.averaging import Averaging, Key, clean_values
from neurocli.stages.metrics.stage import MIN_WINDOW, Metrics
from neurocli.stages.plugins import Plugin, Window
from neurocli.stages.windows import Position, Windower

_TAKEN = (
    *("file", "window", "hop", "once", "pass", "pass_all", "session", "json", "text", "help"),
    *("reading", "rate", "unit", "channels", "columns", "member", "board", "stream", "measure", "reset"),
)
_OWN_FIELDS = (*STAMP_FIELDS, "plugin", "channels", "bad", "missing")
_LEAST_REST_WINDOWS = 5


def stage_of(name: str, loaded: object) -> type[Stage]:
    """The stage of the plugin that a class is, or that a module defines. Raises TypeError if it is unusable."""
    members = [loaded]
    if isinstance(loaded, ModuleType):
        members = [one for one in vars(loaded).values() if getattr(one, "__module__", "") == loaded.__name__]
    classes = {one for one in members if isinstance(one, type)}
    found: set[type[Any]] = {
        one for one in classes if issubclass(one, Plugin) and (_has(one, "measure") or _has(one, "transform"))
    }
    found = found or {one for one in classes if issubclass(one, Stage)}
    if len(found) != 1:
        raise TypeError(
            f"it must define one Plugin with measure or transform, or one Stage, and has {len(found)}"
        )
    plugin = found.pop()
    return plugin if issubclass(plugin, Stage) else _declared(name, plugin)


def _has(plugin: type[Plugin], method: str) -> bool:
    return getattr(plugin, method) is not getattr(Plugin, method)


def _declared(name: str, plugin: type[Plugin]) -> type[Stage]:
    options: dict[str, Option] = {}
    for key, option in declared_options(plugin).items():
        if key in _TAKEN:
            raise TypeError(f"an option cannot be called {key!r}")
        if not (option.parse or type(option.default) in (bool, int, float, str)):
            raise TypeError(f"the default of {key!r} must be a number, text, True or False")
        flag = key.replace("_", "-")
        flags = option.flags or f"--{flag}" + f" --no-{flag}" * option.is_switch
        options[f"own_{key}"] = replace(option, flags=flags)
    if plugin.stream not in SAMPLE_TYPES:
        raise TypeError(f"its stream must be one of {', '.join(SAMPLE_TYPES)}")
    if not all(isinstance(seconds, int | float) for seconds in (plugin.window, plugin.hop)):
        raise TypeError("its window and hop must be numbers of seconds")
    offered = [one.flags.split()[0].removeprefix("--") for one in options.values() if one.flags != "--exec"]
    base: type[_Hosting] = _Measuring if _has(plugin, "measure") else _Transforming
    if base is _Measuring:
        options["window"] = duration(
            f"{plugin.window:f}".rstrip("0").rstrip(".") + "s", "How much each record looks at."
        )
        options["hop"] = duration(
            f"{plugin.hop:f}".rstrip("0").rstrip(".") + "s", "From one record to the next."
        )
    help = inspect.cleandoc(plugin.__doc__ or "A stage of your own.")
    example = f"neuro {name} --once" if base is _Measuring else f"neuro {name} sample.jsonl | neuro metrics"
    namespace = {
        "__doc__": f"{help}\n\nExamples:\n  neuro stream --for 5s | neuro {name}\n  {example}",
        "name": name,
        "plugin": plugin,
        "agent_may_set": " ".join([*offered, base.agent_may_set]),
    }
    fields = [(key, Any, option) for key, option in options.items()]
    return make_dataclass(plugin.__name__, fields, bases=(base,), namespace=namespace, kw_only=True)


class _Hosting(Stage):
    """Makes the plugin, and keeps what its code prints and raises apart from ours."""

    name: ClassVar[str]
    plugin: ClassVar[type[Plugin]]

    def _settings(self) -> dict[str, Any]:
        return {key: getattr(self, f"own_{key}") for key in declared_options(self.plugin)}

    def _made(self) -> Plugin:
        with self._blamed():
            made = self.plugin()
        vars(made).update(self._settings())
        return made

    def _stream_of(self, header: Record) -> Record:
        if (stream := self.plugin.stream) not in header["streams"]:
            raise NeuroError(
                f"no-{stream}",
                f"{self.name} needs {stream}; the input has {', '.join(header['streams']) or 'no samples'}",
                "See what a file holds with: neuro inspect FILE",
            )
        info: Record = header["streams"][stream]
        return info

    def _is_gap(self, record: Record) -> bool:
        return bool(
            record["type"] == "gap" and record.get("stream", self.plugin.stream) == self.plugin.stream
        )

    @contextlib.contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            with contextlib.redirect_stdout(sys.stderr):
                yield
        except NeuroError:
            raise
        except (Exception, SystemExit) as error:
            theirs = [f for f in traceback.extract_tb(error.__traceback__) if f.filename != __file__]
            where = f" at {theirs[0].filename}:{theirs[0].lineno}" if theirs else ""
            raise NeuroError(
                "plugin-failed",
                f"the plugin {self.name} failed{where}: {type(error).__name__}: {error}",
                "Run again with NEURO_DEBUG=1 to see the traceback.",
            ) from error


def _window(samples: Array, info: Record, t: float, bad: Record, artifacts: Record | None = None) -> Window:
    names = list(info["channels"])
    bad = {name: "missing" for name, row in zip(names, samples, strict=True) if np.isnan(row).any()} | dict(
        bad
    )
    blanked = np.where([[name in bad] for name in names], np.nan, samples)
    return Window(blanked, names, info["rate"], t, bad, dict(artifacts or {}))


class _Transforming(_Hosting):
    """As `filter` does, it marks the channels that were bad before, and says in the header what it has done."""

    takes: ClassVar = {**Stage.takes, "packed": PACKED}

    def __post_init__(self) -> None:
        self._plugin = self._made()

    def start(self, header: Record) -> Record:
        self._info = info = self._stream_of(header)
        self._names = list(self.plugin.outputs or info["channels"])
        self._marker = Filter(pick=info["channels"]) if self.plugin.stream == "eeg" else None
        if self._marker:
            header = self._marker.start(header)
            what = " ".join([self.name, *(f"{key}={value}" for key, value in self._settings().items())])
            header = {**header, "filter": {**header["filter"], "pick": None, "plugin": what}}
        self._reset()
        kept = {key: info[key] for key in ("rate", "unit") if key in info} if self.plugin.outputs else info
        stream = {**kept, "channels": self._names, "range": None}
        return {**header, "streams": {**header["streams"], self.plugin.stream: stream}}

    def _reset(self) -> None:
        self._position = Position(self._info["rate"])
        with self._blamed():
            self._plugin.reset()

    def consumes(self, record: Record) -> bool:
        return bool(record["type"] == self.plugin.stream)

    def feed(self, record: Record) -> Iterator[Record]:
        for chunk in self._marker.feed(record) if self._marker else [record] * self.consumes(record):
            samples = to_array(chunk["data"], len(self._info["channels"]))
            if count := samples.shape[1]:
                if not self._position.advance(chunk, count):
                    self._reset()
                    self._position.advance(chunk, count)
                yield self._transformed(chunk, samples)
        if self._is_gap(record):
            self._reset()

    def _transformed(self, chunk: Record, samples: Array) -> Record:
        newest = self._position.time_of(self._position.next_n - 1)
        given = _window(samples, self._info, newest, chunk.get("bad", {}))
        with self._blamed():
            made = np.array(self._plugin.transform(given), np.float64, ndmin=2)
            if made.shape != (due := (len(self._names), samples.shape[1])):
                raise ValueError(f"transform gave the shape {made.shape}, not {due}")
        bad = {name: why for name, why in given.bad.items() if name in self._names}
        data = np.where(np.isfinite(made), made, np.nan)
        return {"type": chunk["type"], **stamp_of(chunk), **({"bad": bad} if bad else {}), "data": data}


@dataclass(kw_only=True)
class _Measuring(_Hosting, Averaging):
    """Cuts the plugin's windows, and makes `metrics` records of its answers, marked as those of `metrics` are."""

    window: float = 2.0
    hop: float = 0.5
    once: bool = Option(False, "One record, of the latest window.")
    subject: str | None = SUBJECT
    use_baseline: bool = Option(True, "Ignore the calibration.", flags="--no-baseline")

    writes = ("metrics",)
    agent_may_set = "window hop once smooth summary by subject no-baseline pass"

    def __post_init__(self) -> None:
        if not 0 < self.window <= MAX_WINDOW or self.hop <= 0:
            raise UsageError(
                "bad-window",
                f"cannot measure with a window of {self.window:g} s and a hop of {self.hop:g} s",
                f"Use a window of up to {MAX_WINDOW:g} s, and both above 0.",
            )
        self.check_averaging()
        self._plugin = self._made()
        self._produced = self._has_warned = False
        self._per_channel: dict[str, bool] = {}  # of each key that it has given so far
        self._at_rest: dict[Key, tuple[float, float]] = {}

    def run(self, source: Input) -> Iterator[Record]:
        if self.once:
            yield self._latest(source)
            return
        with source.open() as records:
            yield from map(self._with_z, self.averaged(run_stage(self, records, self.pass_all), self.name))

    def start(self, header: Record) -> Record:
        if "sid" in header:
            refuse_other_subject(header.get("session"), header.get("subject"), self.subject)
        self._info = info = self._stream_of(header)
        self._length, hop = (max(1, round(seconds * info["rate"])) for seconds in (self.window, self.hop))
        self._windower, self._blanker = Windower(info, self._length, hop), Blanker(info)
        raw = {key: value for key, value in header.items() if key != "measuring"}
        self._marker: Stage | None = None
        if self.plugin.stream == "eeg":
            self._marker = Filter(
                pick=info["channels"]
            )  # too little signal to find artefacts in, but not faults
            if self.window >= MIN_WINDOW and info["rate"] >= MIN_EEG_RATE:
                self._marker = Metrics(self.window, self.hop, only=(), use_baseline=False)
            self._marker.start({**raw, "streams": {"eeg": info}})
            self._use_baseline(raw)
        self._reset()
        described = {"name": self.name, "window": self.window, "hop": self.hop}
        return {**header, "plugins": [*header.get("plugins", ()), described]}

    def _use_baseline(self, header: Record) -> None:
        """Gives the plugin the rest, and measures that with another instance, as the stream will be measured."""
        try:
            baseline = load_baseline(header, self.subject) if self.use_baseline else None
        except UnfitBaselineError as unfit:
            baseline = None
            warn(f"{unfit.message}. {unfit.hint}")
        self._at_rest = {}
        if baseline is None:
            return
        first, *rest = baseline.signal()
        info = first["streams"]["eeg"]
        rows = [info["channels"].index(name) for name in self._info["channels"]]
        chunks = [{**c, "data": to_array(c["data"], len(rows))[rows]} for c in rest if c["type"] == "eeg"]
        other = replace(self, hop=max(self.hop, self.window / 4), use_baseline=False)
        if "baseline" not in vars(self.plugin) and vars(self._plugin).get("baseline") is None:
            whole = Window(
                np.hstack([c["data"] for c in chunks]), list(self._info["channels"]), info["rate"], 0.0
            )
            self._plugin.baseline = other._plugin.baseline = whole
        values = defaultdict(list)
        for record in run_stage(other, [{**first, "streams": {"eeg": {**info, **self._info}}}, *chunks]):
            for key, value in clean_values(record) if record["type"] == "metrics" else ():
                if value is not None and key[1] in other._per_channel:
                    values[key].append(value)
        enough = {key: seen for key, seen in values.items() if len(seen) >= _LEAST_REST_WINDOWS}
        self._at_rest = {
            key: (fmean(seen), stdev(seen)) for key, seen in enough.items() if min(seen) < max(seen)
        }

    def _with_z(self, record: Record) -> Record:
        """Each electrode is set against itself, since those in use may not be the ones of then."""
        if not self._at_rest or record["type"] != "metrics" or record.get("plugin") != self.name:
            return record
        now = {None: record, **record["channels"]}
        offsets = {
            (place, key): value - mean
            for (place, key), (mean, _) in self._at_rest.items()
            if is_number(value := now.get(place, {}).get(key))
        }
        for key in [key for place, key in offsets if place is None and self._per_channel[key]]:
            used = [name for name in self._info["channels"] if name not in record.get("left_out", ())]
            own = [offsets[name, key] for name in used if (name, key) in offsets]
            offsets[None, key] = fmean(own) if own else offsets[None, key]
        z: dict[str | None, dict[str, float | None]] = defaultdict(dict)
        for (place, key), (_, spread) in self._at_rest.items():
            z[place][key] = offsets[place, key] / spread if (place, key) in offsets else None
        channels = {name: {**values, "z": z[name]} for name, values in record["channels"].items()}
        return {**record, "channels": channels, "z": z[None]}

    def _reset(self) -> None:
        self._position = Position(self._info["rate"])
        self._windower.reset()
        with self._blamed():
            self._plugin.reset()

    def feed(self, record: Record) -> Iterator[Record]:
        kind, stream = record["type"], self.plugin.stream
        told = list(self._marker.feed(record)) if self._marker and kind in ("eeg", "gap", "stim") else []
        if kind == stream:
            count = sample_count(record["data"], len(self._info["channels"]))
            if not self._position.advance(record, count):
                self._reset()
                self._position.advance(record, count)
            marks = {one["n"]: one for one in told if one["type"] == "metrics"}
            for chunk in told if isinstance(self._marker, Filter) else [record]:
                for window in map(self._blanker.clean, self._windower.feed(chunk)):
                    yield self._measure(window, marks.get(window.stamp["n"], {}))
        elif kind == "stim" and stream == "eeg":
            self._blanker.note(record)
        elif self._is_gap(record):
            self._reset()
        elif kind == "state" and record.get("state") == "stalled":
            yield self._record(stamp_of(record), {}, dict.fromkeys(self._info["channels"], "stalled"), {})

    def finish(self) -> Iterable[Record]:
        if not self._produced:
            warn(f"the input ended before one {self.window:g} s window was full")
        return ()

    def _measure(self, window: windows.Window, marks: Record) -> Record:
        self._produced = True
        names, values = self._info["channels"], {}
        known = {name: why for name, why in (window.bad | marks.get("bad", {})).items() if name in names}
        given = _window(window.samples, self._info, window.stamp["t"], known, marks.get("artifacts"))
        bad = dict(given.bad)
        try:
            with self._blamed():
                values = _checked(self._plugin.measure(given), len(names)) if len(bad) < len(names) else {}
        except NeuroError as error:
            if not (bad and isinstance(error.__cause__, ValueError)):  # which is what libraries raise at NaN
                raise
            if not self._has_warned:  # an electrode that fails must not end a session's stage
                warn(f"{error.message}; its values are null while a channel is bad")
            self._has_warned = True
        return self._record(window.stamp, values, bad, marks)

    def _record(self, stamp: Stamp, values: Record, bad: dict[str, str], marks: Record) -> Record:
        self._per_channel |= {key: isinstance(value, list) for key, value in values.items()}
        names, artifacts, left_out = (
            self._info["channels"],
            marks.get("artifacts", {}),
            marks.get("left_out", []),
        )
        keys = [key for key, per_channel in self._per_channel.items() if per_channel]
        channels: dict[str, dict[str, Any]] = {}
        for row, name in enumerate(names):
            channels[name] = {
                key: values[key][row] if key in values and name not in bad else None for key in keys
            }
            if name not in bad:  # a null restarts a condition's hold, where an artefact is passed over
                channels[name].setdefault("artifact", name in artifacts or name in left_out)
        used = [name for name in names if name not in bad and name not in left_out]
        overall = {key: values.get(key) for key in self._per_channel}
        for key in keys:
            numbers = [value for name in used if (value := channels[name][key]) is not None]
            overall[key] = fmean(numbers) if numbers else None
        why = f"no usable channel: {', '.join(sorted({*bad.values()})) or 'noisy'}"
        why = "the plugin gave no value" if used else why
        # A single number may have been made from any channel that the plugin saw.
        is_spoiled = {
            True: any(name in artifacts for name in used),
            False: bool(artifacts or {*left_out} - {*bad}),
        }
        facts = {
            "quality": len(used) / len(names),
            "artifact": bool(marks.get("artifact")),
            "window": self.window,
            "channels": channels,
            "missing": {key: why for key, value in overall.items() if value is None},
            "spoiled": [key for key, per_channel in self._per_channel.items() if is_spoiled[per_channel]],
            "artifacts": artifacts,
            "bad": bad,
            "left_out": left_out,
        }
        head: MetricsRecord = {"type": "metrics", **stamp, "plugin": self.name, **unchecked(overall)}
        return head | {key: value for key, value in facts.items() if key not in head}

    def _latest(self, source: Input) -> Record:
        """Of the end of the input, or as soon as it has caught up with a running session."""
        if source.kind != "session":
            with source.open() as records:
                return self._of_the_end(records)
        past, streams = self.window + 1, [self.plugin.stream]
        try:
            with source.open(streams, last=past, duration=0) as records:
                return self._of_the_end(records)
        except NeuroError as error:
            if error.code != "too-short":
                raise
        with source.open(streams, last=past, duration=past) as records:
            return self._of_the_end(records)

    def _of_the_end(self, records: Iterable[Record]) -> Record:
        chunks: deque[tuple[Record, int]] = deque()
        held, began, stream = 0, time.time(), self.plugin.stream
        for record in records:
            kind = record["type"]
            is_new = "sid" in record and (record.get("rx") or 0) > began
            is_stall = kind == "state" and record.get("state") == "stalled"
            if kind == "error":
                raise NeuroError.from_record(record)
            if kind == "header":
                self.start(record)
                began = time.time()
            if is_stall and is_new:
                return next(self.feed(record))
            count = sample_count(record["data"], len(self._info["channels"])) if kind == stream else 0
            if kind == "header" or is_stall or self._is_gap(record):
                chunks, held, position = deque(), 0, Position(self._info["rate"])
            elif count:
                if not position.advance(record, count):
                    chunks, held = deque(), 0
                chunks.append(({**record, "n": position.next_n - count}, count))
                held += count
                while held - chunks[0][1] >= self._length:
                    held -= chunks.popleft()[1]
                if held >= self._length and is_new:
                    break
        if not chunks or held < self._length:
            raise NeuroError(
                "too-short",
                f"the input does not end with {self.window:g} s of unbroken {stream}",
                "Give more, or a shorter --window.",
            )
        (first, count), *later = chunks
        cut = slice_chunk(first, self._info, held - self._length, count)
        (only,) = (made for chunk in (cut, *(chunk for chunk, _ in later)) for made in self.feed(chunk))
        return self._with_z(only)


def _checked(answer: object, channels: int) -> dict[str, Any]:
    if not isinstance(answer, Mapping):
        raise TypeError(f"measure must return a dict, not {type(answer).__name__}")
    values = {}
    for key, given in answer.items():
        if not isinstance(key, str) or key in _OWN_FIELDS:
            raise ValueError(f"{key!r} cannot be the name of a value")
        value = given.tolist() if isinstance(given, np.ndarray | np.generic) else given
        if isinstance(value, list | tuple):
            if len(value) != channels:
                raise ValueError(f"{key!r} has {len(value)} values for {channels} channels")
            value = [v if is_number(v) else None for v in np.asarray(value, float).reshape(channels).tolist()]
        elif not isinstance(value, int | float | str | None):
            raise TypeError(f"{key!r} must be a number, text, None or an array, not {type(value).__name__}")
        values[key] = None if isinstance(value, float) and not is_number(value) else value
    return values
