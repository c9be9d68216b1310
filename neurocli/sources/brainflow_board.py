"""A BrainFlow board as a source of records."""

import contextlib
import sys
import time
from collections.abc import Iterator
from typing import Any

from neurocli.errors import NeuroError, NoSessionError, UsageError
from neurocli.records.samples import Array
from neurocli.records.types import Record, make_header
from neurocli.sources import boards, ports
from neurocli.sources.board_buffer import BoardBuffer
from neurocli.sources.board_layout import ANCILLARY, AUXILIARY, MAIN, Layout
from neurocli.sources.board_preset import Preset, arrival
from neurocli.sources.bursts import BurstWatch
from neurocli.sources.live import LiveSource, Wait, device_note
from neurocli.sources.polling import PollSchedule
from neurocli.sources.spec import SourceSpec

_NOT_DEVICES = ("synthetic", "playback-file")
_RELAYS = {"playback-file": "file", "streaming": "ip_address"}
_SIDE_POLL_SECONDS = 0.015
_PORT_PATIENCE = 2.5  # the driver of a daemon that was just killed is still letting go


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
                    yield from main.records(data)
                    schedule.delivered(arrival(data.item(main.stamp_row, -1)))
                    if bursts:
                        yield from _burst_notes(bursts, main, data)
                if sides and time.monotonic() - sides_read > _SIDE_POLL_SECONDS:
                    sides_read = time.monotonic()
                    for preset, side_buffer in sides:
                        if (data := side_buffer.drain()) is not None:
                            yield from preset.records(data)
                while wait(schedule.pause(time.time())) and not schedule.is_due(time.time()):
                    pass  # a marker woke it early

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
                "Give them as -o NAME=VALUE; docs/headsets.md lists them.",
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
