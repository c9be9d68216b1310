"""A BrainFlow board as a source of records."""

import contextlib
import ctypes
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from neurocli.errors import NeuroError, NoSessionError, UsageError
from neurocli.records.samples import Array
from neurocli.records.types import Record, make_header
from neurocli.sources import boards, ports
from neurocli.sources.board_layout import ANCILLARY, AUXILIARY, MAIN, Layout, LossCount, Tap
from neurocli.sources.boards import board_shim
from neurocli.sources.live import LiveSource, Wait, device_note
from neurocli.sources.spec import SourceSpec

LONG_PAUSE = 0.15
_PAUSES, _WITHIN_SECONDS = 5, 6.0
_SHORTEST, _LONGEST, _LONGEST_NAP = 0.0001, 0.004, 0.05
_BOLDEST_NAP = 0.02  # longer only if few deliveries came sooner: Bluetooth's are uneven
_POLLS_AN_INTERVAL = 40
_OLDEST_STAMP = 5.0  # a stamp further than this from now is on some other clock
_NOT_DEVICES = ("synthetic", "playback-file")
_RELAYS = {"playback-file": "file", "streaming": "ip_address"}
_SIDE_POLL_SECONDS = 0.015
_PORT_PATIENCE = 2.5  # the driver of a daemon that was just killed is still letting go


# Empties a BrainFlow buffer through its C API.
#
# The Python wrapper allocates and type-checks arrays on each call, which was half of a sample's wait.


class BoardBuffer:
    def __init__(self, board: Any, rows: int, preset: int = 0) -> None:
        self._shim = board_shim()
        library = self._shim.BoardControllerDLL.get_instance().lib
        # Indexing gives fresh function objects, free of the wrapper's argument checks.
        self._count_waiting, self._take = library["get_board_data_count"], library["get_board_data"]
        self._rows, self._preset = rows, int(preset)
        self._board = int(board.board_id), board.input_json
        self._count = ctypes.c_int()

    def drain(self) -> Array | None:
        """Rows × samples, or None if nothing has come."""
        self._check(self._count_waiting(self._preset, ctypes.byref(self._count), *self._board))
        if not (count := self._count.value):
            return None
        memory = bytearray(8 * self._rows * count)
        self._check(
            self._take(count, self._preset, ctypes.byref(ctypes.c_double.from_buffer(memory)), *self._board)
        )
        return np.ndarray((self._rows, count), np.float64, memory)

    def _check(self, status: int) -> None:
        if status:
            raise self._shim.BrainFlowError("cannot read the board's buffer", status)


# Notices a serial link that delivers in long bursts.


def latency_hint(port: str) -> str:
    """How to make an FTDI dongle pass on each packet at once."""
    timer = f"/sys/bus/usb-serial/devices/{Path(port).resolve().name}/latency_timer"
    return f"set the serial latency timer to 1 ms (on Linux: echo 1 | sudo tee {timer})"


class BurstWatch:
    def __init__(self, port: str) -> None:
        self._port = port
        self._pauses: deque[tuple[float, float]] = deque(maxlen=_PAUSES)
        self._newest: float | None = None
        self._lost = 0
        self._warned = False

    def delivered(self, first: float, last: float, lost: int) -> list[str] | None:
        """The warnings, if they change. Takes the arrivals of a chunk's ends, and the losses so far."""
        pause = 0.0 if self._newest is None or lost != self._lost else first - self._newest
        self._newest, self._lost = last, lost
        if pause > LONG_PAUSE:
            self._pauses.append((first, pause))
            if not self._warned and len(self._pauses) == _PAUSES and self._is_recent(0, first):
                self._warned = True
                usual = sorted(pause for _, pause in self._pauses)[_PAUSES // 2]
                return [f"samples come in bursts {usual:.1f} s apart: {latency_hint(self._port)}"]
        elif self._warned and not self._is_recent(-1, first):
            self._warned = False
            return []
        return None

    def _is_recent(self, index: int, now: float) -> bool:
        return now - self._pauses[index][0] < _WITHIN_SECONDS


# When to ask a driver for samples, given that it cannot say when it has some.


class PollSchedule:
    """Sleeps until the next delivery is due, then asks often, then ever less often if it is late."""

    def __init__(self, rate: float) -> None:
        self._intervals = deque([1 / rate], maxlen=31)
        self._newest: float | None = None
        self._due, self._shortest = 0.0, _SHORTEST

    def delivered(self, at: float) -> None:
        if self._newest is not None and at > self._newest:
            self._intervals.append(at - self._newest)
        self._newest = at
        ordered = sorted(self._intervals)
        quick, usual = ordered[len(ordered) // 10], ordered[len(ordered) // 2]
        self._due = at + min(max(quick, min(usual, _BOLDEST_NAP)), _LONGEST_NAP)
        self._shortest = max(_SHORTEST, usual / _POLLS_AN_INTERVAL)

    def is_due(self, now: float) -> bool:
        return not 0 < self._due - now <= _LONGEST_NAP

    def pause(self, now: float) -> float:
        if now < self._due:
            return min(self._due - now, _LONGEST_NAP)
        return min(max((now - self._due) / 2, self._shortest), _LONGEST)


def arrival(stamp: float) -> float:
    now = time.time()
    return stamp if 0 <= now - stamp < _OLDEST_STAMP else now


class Preset:
    def __init__(self, layout: Layout, number: int) -> None:
        rows = layout.rows(number)
        self.number, self.height, self.rate = number, rows["num_rows"], rows["sampling_rate"]
        self.stamp_row: int = rows["timestamp_channel"]
        self.lost = 0
        self._marker_row, self._counter_row = rows["marker_channel"], rows.get("package_num_channel")
        self._battery_row = None if layout.model == "synthetic" else rows.get("battery_channel")
        self._battery = 0
        self._first, *self._others = (tap for tap in layout.taps if tap.preset == number)
        counter = layout.counter(number)
        self._losses = LossCount(counter, self.rate) if counter else None
        self._n = 0

    def records(self, data: Array) -> Iterator[Record]:
        """`data` is the buffer's rows × samples. It is split wherever packets were lost."""
        stamps = data[self.stamp_row].tolist()
        breaks = self._losses and self._losses.breaks(data[self._counter_row].tolist(), stamps)
        if not breaks:
            yield from self._chunks(data, stamps)
        else:
            for (first, lost), (stop, _) in pairwise([(0, 0), *breaks, (len(stamps), 0)]):
                self._n += lost
                self.lost += lost
                if stop > first:
                    yield from self._chunks(data[:, first:stop], stamps[first:stop])
        if self._battery_row is not None:
            yield from self._battery_notes(float(data[self._battery_row, -1]))

    def _chunks(self, data: Array, stamps: list[float]) -> Iterator[Record]:
        tap = self._first
        chunk = {"type": tap.stream, "n": self._n, "rx": arrival(stamps[-1])}
        chunk["data"] = data.take(tap.rows, 0).tolist()
        if any(markers := data[self._marker_row].tolist()):
            chunk["marks"] = [(index, f"{value:.15g}") for index, value in enumerate(markers) if value]
        yield chunk
        for tap in self._others:
            if (first := -self._n % tap.every) < len(stamps):
                yield self._thinned(tap, first, data, stamps)
        self._n += len(stamps)

    def _thinned(self, tap: Tap, first: int, data: Array, stamps: list[float]) -> Record:
        taken = data[tap.rows, first :: tap.every]
        values = taken.astype(object)
        values[:, ~taken.any(axis=0)] = None  # the sensor has not reported yet
        n, rx = (self._n + first) // tap.every, arrival(stamps[first :: tap.every][-1])
        return {"type": tap.stream, "n": n, "rx": rx, "data": values.tolist()}

    def _battery_notes(self, level: float) -> Iterator[Record]:
        if 0 < level <= 100 and round(level) != self._battery:  # it is 0 until the first report
            self._battery = round(level)
            yield device_note(battery=self._battery)


class BrainFlowBoard(LiveSource):
    """Chunks carry `n` and `rx`; the daemon's clock fit gives them their `t`."""

    def __init__(self, spec: SourceSpec) -> None:
        text, _, after_colon = spec.name.partition(":")
        self._name, board_id = boards.find_board(text)
        self._params = boards.input_params(self._name, after_colon, spec.options)
        self._shim = boards.board_shim()
        with self._explained():
            self._board = self._shim.BoardShim(board_id, self._params)
        self.layout = Layout(self._board.get_board_id(), self._presets(), spec.options)
        self.menders: dict[int, Callable[[Array], Array]] = {}
        """For a preset: what its rows go through first. It may hold some back, or leave them out."""
        streams = {tap.stream: tap.info for tap in self.layout.taps}
        header = make_header(spec.name, boards.driver_name(), streams, self._name not in _NOT_DEVICES)
        self.header = {**header, "simulated": True} if self._name == "synthetic" else header

    def _presets(self) -> set[int]:
        if (option := _RELAYS.get(self._name)) is None:
            return {MAIN, AUXILIARY, ANCILLARY}
        suffixes = {MAIN: "", AUXILIARY: "_aux", ANCILLARY: "_anc"}
        return {preset for preset, suffix in suffixes.items() if getattr(self._params, option + suffix)}

    def open(self) -> None:
        if self._params.serial_port:
            ports.claim_port(self._params.serial_port, _PORT_PATIENCE)  # held until this process ends
        with self._explained():
            self._board.prepare_session()
            if self._name not in _RELAYS and (setting := self.layout.setting()):
                self._board.config_board(setting)
            self._board.start_stream()

    def control(self, control: Record) -> None:
        with contextlib.suppress(self._shim.BrainFlowError):  # losing a marker must not end the session
            self._board.insert_marker(float(control["value"]))

    def close(self) -> None:
        with contextlib.suppress(self._shim.BrainFlowError):
            self._board.release_session()

    def records(self, wait: Wait) -> Iterator[Record]:
        numbers = dict.fromkeys(tap.preset for tap in self.layout.taps)
        presets = [Preset(self.layout, number) for number in numbers]
        (main, buffer), *sides = [(p, BoardBuffer(self._board, p.height, p.number)) for p in presets]
        schedule = PollSchedule(main.rate)
        bursts = BurstWatch(self._params.serial_port) if self._params.serial_port else None
        sides_read = 0.0
        with self._explained():
            while True:
                if (data := buffer.drain()) is not None:
                    yield from self._mended(main, data)
                    schedule.delivered(arrival(data.item(main.stamp_row, -1)))
                    if bursts:
                        yield from _burst_notes(bursts, main, data)
                if sides and time.monotonic() - sides_read > _SIDE_POLL_SECONDS:
                    sides_read = time.monotonic()
                    for preset, side_buffer in sides:
                        if (data := side_buffer.drain()) is not None:
                            yield from self._mended(preset, data)
                while wait(schedule.pause(time.time())) and not schedule.is_due(time.time()):
                    pass  # a marker woke it early

    def _mended(self, preset: Preset, data: Array) -> Iterator[Record]:
        if mend := self.menders.get(preset.number):
            data = mend(data)
        if data.size:
            yield from preset.records(data)

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except self._shim.BrainFlowError as error:
            raise self._explain(error) from error

    def _explain(self, error: Any) -> NeuroError:
        code = self._shim.BrainFlowExitCodes(error.exit_code).name
        if code == "INVALID_ARGUMENTS_ERROR":
            return UsageError(
                "bad-option",
                f"{self._name} lacks a connection option, or has a wrong one",
                "Give them as -o NAME=VALUE. See: neuro help headsets",
            )
        hint = "Check that it is on, charged, in range and not connected to another program."
        if self._params.serial_port and (others := ports.holders(self._params.serial_port)):
            hint = f"{self._params.serial_port} is also open in {others}; close that, and check that the board is on."
        elif not self._params.serial_port and code in ("UNABLE_TO_OPEN_PORT_ERROR", "GENERAL_ERROR"):
            hint = "Check that Bluetooth (or the network) is on, and that this terminal may use it."
        if sys.platform == "darwin" and boards.uses_bluetooth(self._name):
            hint = f"{hint} {boards.BLUETOOTH_PERMISSION_HINT}"
        return NoSessionError("no-device", f"cannot reach {self._name} (BrainFlow: {code})", hint)


def _burst_notes(bursts: BurstWatch, preset: Preset, data: Array) -> Iterator[Record]:
    first, last = data.item(preset.stamp_row, 0), data.item(preset.stamp_row, -1)
    if (warnings := bursts.delivered(first, last, preset.lost)) is not None:
        yield device_note(warnings=warnings)
