"""A Muse on this machine's Bluetooth: finding it, telling its model, and mending what BrainFlow joins wrongly."""

import contextlib
import ctypes
import math
import os
import socket
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from concurrent import futures
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from neurocli.errors import NeuroError, NoSessionError, UsageError
from neurocli.records.samples import Array
from neurocli.records.types import Record
from neurocli.sources import boards
from neurocli.sources.board_layout import ANCILLARY, MAIN
from neurocli.sources.brainflow_board import BrainFlowBoard
from neurocli.sources.live import DRIVER_HUNG, LiveSource, Wait, device_note
from neurocli.sources.spec import SourceSpec

if TYPE_CHECKING:
    from neurocli.sources.bluez import BlueZ, Peripheral

ANY, ATHENA = "muse", "muse-s-athena"
MODELS = {"muse-2016": "Muse 2016", "muse-2": "Muse 2", "muse-s": "Muse S", ATHENA: "Muse S Athena"}
_UUID = "273e{:04x}-4c4d-454d-96be-f03bac821358".format
_FIRST_EEG, _FIRST_PPG, _ATHENA_DATA = 0x03, 0x0F, 0x13
_SCAN_SECONDS = 6  # BrainFlow's own default
_OTHERS_SECONDS = 1.0  # after the first headset, for a second one to show itself
_CONNECT_SECONDS = 4.0
_QUIET_SECONDS = 0.5
_EEG_BLOCK, _PPG_BLOCK = 12, 6
_COUNTER, _INFRARED, _RED = 0, 2, 3  # BrainFlow's rows
_ROUNDS_KEPT = 1024


def open_board(spec: SourceSpec) -> LiveSource:
    """The source for any board's name, and for `muse`, which stands for whichever model is there."""
    text = spec.name.partition(":")[0]
    name = ANY if text.lower() == ANY else boards.find_board(text)[0]
    if sys.platform == "linux" and name in (ANY, *MODELS):
        return Muse(spec, name)
    if name == ANY:
        hint = f"Name the model: {', '.join(MODELS)}."
        raise UsageError("no-model", "a Muse's model can be found only on Linux", hint)
    return MuseBoard(spec) if name in MODELS else BrainFlowBoard(spec)


def in_range(seconds: float) -> "list[Peripheral]":
    """The Muses that advertise within that time, or are connected. Empty without Bluetooth."""
    if sys.platform != "linux":
        return []
    from neurocli.sources.bluez import BlueZ

    with contextlib.suppress(NeuroError), BlueZ() as bluez:
        seen = {it.address: it for found in bluez.scan(seconds) for it in found}
        return [it for it in seen.values() if it.name.startswith("Muse")]
    return []


class PulseBlocks:
    """One block of PPG for each value of the counter.

    BrainFlow releases a block after any two of the three lights. With three, the counter runs 1 2 2 3 4 4:
    the last block of a value has its infrared, and a lone block's red comes with the block after it.

    This delays the PPG, but not its times, by one block of 94 ms. A BLED112 dongle and `playback-file` go
    without.
    """

    def __init__(self) -> None:
        self._held: Array | None = None

    def __call__(self, data: Array) -> Array:
        data = data if self._held is None else np.hstack([self._held, data])
        blocks = [
            data[:, at : at + _PPG_BLOCK] for at in range(0, data.shape[1] - _PPG_BLOCK + 1, _PPG_BLOCK)
        ]
        kept = [data[:, :0]]
        for block, following in pairwise(blocks):
            if block[_COUNTER, 0] != following[_COUNTER, 0]:
                if np.array_equal(block[_INFRARED], following[_INFRARED]):
                    block[_RED] = following[_RED]
                kept.append(block)
        self._held = data[:, max(len(blocks) - 1, 0) * _PPG_BLOCK :]
        return np.hstack(kept)


class EegRounds:
    """Joins the EEG's channels by their counters, from the first loss on.

    BrainFlow joins them as they arrive, so after one lost notification some stay a packet behind. The
    notifications can be overheard on the bus, which costs CPU, and so is begun only when it is needed.
    A round that lacks a channel is left out, and so counted as lost.
    """

    def __init__(self, headset: "Peripheral", rows: list[int]) -> None:
        self._headset, self._rows = headset, rows
        self._bluez: BlueZ | None = None
        self._paths: dict[str, int] = {}
        self._rounds: dict[int, dict[int, bytes]] = {}
        self._held: Array | None = None
        self._counter: float | None = None

    def __call__(self, data: Array) -> Array:
        if self._bluez:
            return self._rejoined(data, self._bluez)
        counters = data[_COUNTER].tolist()
        for index, counter in enumerate(counters):
            if self._counter is not None and (counter - self._counter) % 2**16 > 1:
                self._overhear()
                self._held = data[:, index:]
                return data[:, :index]
            self._counter = counter
        return data

    def _overhear(self) -> None:
        from neurocli.sources.bluez import BlueZ

        self._bluez = BlueZ()
        paths = self._bluez.characteristics(self._headset)
        # Rows 1 to 5 are TP9, AF7, AF8, TP10 and AUX, as are the characteristics from the first.
        uuids = {_UUID(_FIRST_EEG + row - 1): row for row in self._rows}
        self._paths = {paths[uuid]: row for uuid, row in uuids.items() if uuid in paths}
        for path in self._paths:
            self._bluez.overhear(path)

    def _rejoined(self, data: Array, bluez: "BlueZ") -> Array:
        for path, packet in bluez.notifications():
            if len(packet) == 20:
                self._rounds.setdefault(int.from_bytes(packet[:2]), {})[self._paths[path]] = packet[2:]
        while len(self._rounds) > _ROUNDS_KEPT:
            del self._rounds[next(iter(self._rounds))]
        data = data if self._held is None else np.hstack([self._held, data])
        kept, at = [data[:, :0]], 0
        while at + _EEG_BLOCK <= data.shape[1]:
            block = data[:, at : at + _EEG_BLOCK]
            counter = int(block[_COUNTER, 0])
            if len(packets := self._rounds.get(counter, {})) == len(self._paths):
                for row, packet in packets.items():
                    digits = packet.hex()
                    block[row] = [(int(digits[i : i + 3], 16) - 2048) * 125 / 256 for i in range(0, 36, 3)]
                kept.append(block)
            elif not self._rounds or (next(reversed(self._rounds)) - counter - 1) % 2**16 >= 2**15:
                break  # the rest of it may still come
            at += _EEG_BLOCK
        self._held = data[:, at:]
        return np.hstack(kept)


class MuseBoard(BrainFlowBoard):
    """A Muse of a known model, on any system."""

    def __init__(self, spec: SourceSpec) -> None:
        super().__init__(spec)
        if self.layout.model != ATHENA:
            self.menders[ANCILLARY] = PulseBlocks()

    def halt(self) -> None:
        """Stops the samples, without the 4 s that BrainFlow sleeps for macOS. The process must then end."""
        with contextlib.suppress(self._shim.BrainFlowError):
            self._board.stop_stream()
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._board))  # or its finaliser would sleep them


class Muse(LiveSource):
    """A Muse on Linux, where BlueZ says who is in range, what they are, and whether the link is up.

    A session that reconnects gives the options `headset`, its address, and `killed` if its last driver was.
    """

    def __init__(self, spec: SourceSpec, model: str) -> None:
        options = dict(spec.options)
        same, self._was_killed = options.pop("headset", None), bool(options.pop("killed", None))
        self._spec, self._model = replace(spec, options=options), model
        params = boards.input_params(model, spec.name.partition(":")[2], options)
        self._address, self._name = same or params.mac_address, params.serial_number
        self._seconds = params.timeout or _SCAN_SECONDS
        self._board = None if model == ANY else MuseBoard(self._spec)  # wrong options are refused at once
        self._warnings: list[str] = []
        self._release = contextlib.ExitStack()

    def open(self) -> None:
        from neurocli.sources.bluez import BlueZ

        self._bluez = bluez = self._release.enter_context(BlueZ())
        self._headset = headset = self._find()
        self._claim(headset)
        self._release.callback(bluez.disconnect, headset)
        source = self._spec.name
        if self._model == ANY:
            bluez.connect(headset)
            source = self._model = self._model_of(headset)
            bluez.disconnect(headset)  # BrainFlow finds only a headset that advertises
        options = self._spec.options | {"mac_address": headset.address}
        self._board = board = MuseBoard(replace(self._spec, name=self._model, options=options))
        opening = self._watched(board.open)
        self._release.callback(board.halt)
        try:
            opening.result()
        except NoSessionError:
            bluez.connect(headset)  # it names the cause, where BrainFlow has one code for all
            raise
        self._check_model(headset)
        if self._model != ATHENA:
            board.menders[MAIN] = EegRounds(headset, board.layout.taps[0].rows)
        self.header = {**board.header, "source": source, "headset": headset.address}

    def _watched(self, connect: Callable[[], None]) -> Future[None]:
        """BrainFlow deadlocks if it hears a new device while it ends its scan. Only a new process mends that."""
        opening = ThreadPoolExecutor(1).submit(connect)
        if not futures.wait([opening], self._seconds + _CONNECT_SECONDS).done:
            if not self._bluez.is_connected(self._headset):
                hint = "Try again, nearer to it and further from other Bluetooth devices."
                raise NoSessionError(DRIVER_HUNG, f"BrainFlow hung while connecting to {self._headset}", hint)
            futures.wait([opening])
        return opening

    def _is_wanted(self, it: "Peripheral") -> bool:
        if self._address:
            return it.address == self._address
        return it.name == self._name if self._name else it.name.startswith("Muse")

    def _find(self) -> "Peripheral":
        seen: dict[str, Peripheral] = {}
        free: list[Peripheral] = []
        enough = math.inf
        for found in self._bluez.scan(self._seconds):
            seen |= {it.address: it for it in found}
            wanted = filter(self._is_wanted, seen.values())
            if free := [it for it in wanted if not self._is_taken(it)]:
                enough = min(
                    enough, time.monotonic() + (0 if self._address or self._name else _OTHERS_SECONDS)
                )
                if time.monotonic() >= enough:
                    break
        if not free:
            raise self._absence(list(seen.values()))
        if self._model == ANY and len(free) > 1:
            raise UsageError(
                "several-headsets",
                f"{len(free)} Muses are in range: {', '.join(map(str, free))}",
                f"Name yours, as in: neuro start muse:{free[0].address}",
            )
        is_s = self._model.startswith("muse-s")
        return min(free, key=lambda it: (it.name.startswith("MuseS") != is_s, -(it.rssi or 0)))

    def _is_taken(self, it: "Peripheral") -> bool:
        return it.connected and not self._was_killed and self._bluez.is_read(it)

    def _absence(self, seen: "list[Peripheral]") -> NeuroError:
        if taken := next(filter(self._is_wanted, seen), None):
            return _busy(taken)
        wanted = self._address or self._name
        hint = "Check that it is on, charged, near, and not connected to a phone."
        if others := [str(it) for it in seen if it.name.startswith("Muse")]:
            hint = f"In range: {', '.join(others)}. {hint}"
        return NoSessionError(
            "no-device", f"{wanted} is not in range" if wanted else "no Muse is in range", hint
        )

    def _claim(self, headset: "Peripheral") -> None:
        """A name in the abstract namespace is a lock that ends with this process, and leaves no file."""
        bus = zlib.crc32(os.environb.get(b"DBUS_SYSTEM_BUS_ADDRESS", b""))
        lock = self._release.enter_context(socket.socket(socket.AF_UNIX))
        try:
            lock.bind(f"\0neuro/{bus}/{headset.address}")
        except OSError as error:
            raise _busy(headset) from error
        if headset.connected:  # BlueZ keeps the link of a program that died
            self._bluez.disconnect(headset)

    def _model_of(self, headset: "Peripheral") -> str:
        has = self._bluez.characteristics(headset)
        if _UUID(_FIRST_EEG) in has:
            return (
                "muse-s"
                if headset.name.startswith("MuseS")
                else "muse-2"
                if _UUID(_FIRST_PPG) in has
                else "muse-2016"
            )
        if _UUID(_ATHENA_DATA) in has:
            return ATHENA
        hint = "Switch it off and on. For those in range, see: neuro devices"
        raise NoSessionError("no-device", f"{headset} does not offer a Muse's EEG", hint)

    def _check_model(self, headset: "Peripheral") -> None:
        if (model := self._model_of(headset)) != self._model:
            problem = f"{headset} is a {MODELS[model]}, not a {MODELS[self._model]}"
            if ATHENA in (model, self._model):
                raise UsageError("wrong-model", problem, f"Run: neuro start muse (or {model})")
            self._warnings = [f"{problem}: start it as muse"]  # the others speak alike, but for their presets

    def records(self, wait: Wait) -> Iterator[Record]:
        assert self._board
        heard = time.monotonic()

        def watching(seconds: float) -> bool:
            """To BrainFlow, a lost link is only silence."""
            nonlocal heard
            woken = wait(seconds)
            if time.monotonic() - heard > _QUIET_SECONDS:
                if not self._bluez.is_connected(self._headset):
                    hint = "Check that it is on and near. The session goes on when it is back."
                    raise NoSessionError("link-lost", f"the link to {self._headset.name} was lost", hint)
                heard = time.monotonic()
            return woken

        if self._warnings:
            yield device_note(warnings=self._warnings)
        for record in self._board.records(watching):
            heard = time.monotonic()
            yield record

    def control(self, control: Record) -> None:
        if self._board:
            self._board.control(control)

    def close(self) -> None:
        self._release.close()


def _busy(headset: "Peripheral") -> NeuroError:
    hint = "Close that program, or stop that session: see neuro status --all."
    return NoSessionError("headset-busy", f"{headset} is in use by another program on this machine", hint)
