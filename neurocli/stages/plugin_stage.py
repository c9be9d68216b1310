"""Runs a plugin as a stage: cuts its windows, keeps bad channels from it, and makes records of its answers."""

import contextlib
import sys
import time
import traceback
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from neurocli.dsp.faults import MISSING, channel_faults
from neurocli.errors import NeuroError, UsageError
from neurocli.records.codec import sample_count
from neurocli.records.notices import warn
from neurocli.records.types import STAMP_FIELDS, Record, is_number, stamp_of
from neurocli.stages import plugins
from neurocli.stages.base import Stage
from neurocli.stages.windows import Position, Window, Windower

MAX_WINDOW = 600.0
_OWN_FIELDS = (*STAMP_FIELDS, "plugin", "channels", "bad", "missing")


class PluginStage(Stage):
    def __init__(
        self, name: str, plugin: type[plugins.Plugin], options: Mapping[str, Any], window: float, hop: float
    ) -> None:
        if not 0 < window <= MAX_WINDOW or hop <= 0:
            raise UsageError(
                "bad-window",
                f"cannot measure with a window of {window:g} s and a hop of {hop:g} s",
                f"Use a window of up to {MAX_WINDOW:g} s, and both above 0.",
            )
        self.name, self.stream, self.window, self._hop = name, plugin.stream, window, hop
        self.produced = False
        self._per_channel: dict[str, bool] = {}  # of each key that it has given so far
        with self._blamed():
            self._plugin = plugin()
        defaults = {key: option.default for key, option in plugins.options_of(plugin).items()}
        vars(self._plugin).update(defaults | dict(options))

    def start(self, header: Record) -> Record:
        if self.stream not in header["streams"]:
            raise NeuroError(
                f"no-{self.stream}",
                f"{self.name} needs {self.stream}; the input has {', '.join(header['streams']) or 'no samples'}",
                "See what a file holds with: neuro inspect FILE",
            )
        self._info = info = header["streams"][self.stream]
        self._length = max(1, round(self.window * info["rate"]))
        self._windower = Windower(info, self._length, max(1, round(self._hop * info["rate"])))
        self._reset()
        described = {"name": self.name, "window": self.window, "hop": self._hop}
        return {**header, "plugins": [*header.get("plugins", ()), described]}

    def feed(self, record: Record) -> Iterator[Record]:
        kind = record["type"]
        if kind == self.stream:
            count = sample_count(record["data"], len(self._info["channels"]))
            if not self._position.advance(record, count):
                self._reset()
                self._position.advance(record, count)
            yield from self._take(record, count)
        elif kind == "gap" and record.get("stream", self.stream) == self.stream:
            self._reset()
        elif kind == "state" and record.get("state") == "stalled":
            yield from self._stalled(record)

    def finish(self) -> Iterator[Record]:
        if not self.produced:
            warn(f"the input ended before one {self.window:g} s window was full")
        yield from ()

    def _take(self, chunk: Record, count: int) -> Iterator[Record]:
        return map(self._measure, self._windower.feed(chunk))

    def _stalled(self, state: Record) -> Iterator[Record]:
        yield self._record(stamp_of(state), {}, [], dict.fromkeys(self._info["channels"], "stalled"))

    def _reset(self) -> None:
        self._position = Position(self._info["rate"])
        self._windower.reset()
        with self._blamed():
            self._plugin.reset()

    def _measure(self, window: Window) -> Record:
        self.produced = True
        names, x = self._info["channels"], window.samples
        if self.stream == "eeg":
            faults = channel_faults(x, self._info.get("range"))
        else:
            faults = dict.fromkeys(np.flatnonzero(np.isnan(x).any(axis=1)).tolist(), MISSING)
        bad = {names[row]: why for row, why in faults.items()}
        bad |= {name: why for name, why in window.bad.items() if name in names}
        usable = [name for name in names if name not in bad]
        given = plugins.Window(
            x[[name not in bad for name in names]], list(usable), self._info["rate"], window.stamp["t"]
        )
        with self._blamed():
            values = _checked(self._plugin.measure(given), len(usable)) if usable else {}
        return self._record(window.stamp, values, usable, bad)

    def _record(self, stamp: Record, values: Record, usable: list[str], bad: dict[str, str]) -> Record:
        self._per_channel |= {key: isinstance(value, list) for key, value in values.items()}
        overall = {key: _overall(values.get(key)) for key in self._per_channel}
        keys = [key for key, per_channel in self._per_channel.items() if per_channel]
        channels = {name: dict.fromkeys(keys) for name in self._info["channels"]}
        for key in values.keys() & keys:
            for name, value in zip(usable, values[key], strict=True):
                channels[name][key] = value
        why = (
            "the plugin gave no value"
            if usable
            else f"no usable channel: {', '.join(sorted({*bad.values()}))}"
        )
        missing = {key: why for key, value in overall.items() if value is None}
        facts = {"channels": channels, "bad": bad, "missing": missing}
        return {"type": "metrics", **stamp, "plugin": self.name, **overall, **facts}

    @contextlib.contextmanager
    def _blamed(self) -> Iterator[None]:
        """Around the user's code: its prints stay out of the records, and its errors are named as its own."""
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


class LatestWindow(PluginStage):
    """Measures once: at the end of the input, or as soon as it has caught up with a running session."""

    def start(self, header: Record) -> Record:
        self._began = time.time()
        return super().start(header)

    def _reset(self) -> None:
        super()._reset()
        self._chunks: deque[tuple[Record, int]] = deque()
        self._held = 0

    def _take(self, chunk: Record, count: int) -> Iterator[Record]:
        self._chunks.append(({**chunk, "n": self._position.next_n - count}, count))
        self._held += count
        while self._held - self._chunks[0][1] >= self._length:
            self._held -= self._chunks.popleft()[1]
        self.done = self._held >= self._length and self._is_new(chunk)
        return iter(())

    def _stalled(self, state: Record) -> Iterator[Record]:
        self._reset()
        if self._is_new(state):
            self.done = self.produced = True
            yield from super()._stalled(state)

    def _is_new(self, record: Record) -> bool:
        return "sid" in record and (record.get("rx") or 0) > self._began

    def finish(self) -> Iterator[Record]:
        if self.produced:
            return
        if self._held < self._length:
            raise NeuroError(
                "too-short",
                f"the input does not end with {self.window:g} s of unbroken {self.stream}",
                "Give more, or a shorter --window.",
            )
        windower = Windower(self._info, self._held, self._held)
        (whole,) = (window for chunk, _ in self._chunks for window in windower.feed(chunk))
        yield self._measure(replace(whole, samples=whole.samples[:, -self._length :]))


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


def _overall(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    numbers = [one for one in value if one is not None]
    return sum(numbers) / len(numbers) if numbers else None
