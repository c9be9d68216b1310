"""A BrainFlow board as a source of records."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

from neurocli.errors import NeuroError, NoSessionError, UsageError
from neurocli.formats.channels import normalise
from neurocli.records.samples import Array
from neurocli.records.types import Chunk, Record, make_header, make_stream
from neurocli.sources import boards, ports
from neurocli.sources.board_buffer import BoardBuffer
from neurocli.sources.live import LiveSource
from neurocli.sources.polling import PollSchedule
from neurocli.sources.spec import SourceSpec

_RANGE_UV = {"cyton": 187_500.0, "muse-s-athena": None, "muse": 1000.0}
_NOT_DEVICES = ("synthetic", "playback-file")
_ROW_KINDS = {"eeg": "eeg_channels", "ecg": "ecg_channels", "aux": "emg_channels", "ppg": "ppg_channels"}
_OLDEST_STAMP = 5.0  # a stamp further than this from now is on some other clock


class BrainFlowBoard(LiveSource):
    """Chunks carry `n` and `rx`; the daemon's clock fit gives them their `t`."""

    def __init__(self, spec: SourceSpec) -> None:
        text, _, after_colon = spec.name.partition(":")
        self._name, board_id = boards.find_board(text)
        self._params = boards.input_params(self._name, after_colon, spec.options)
        self._shim = boards.board_shim()
        with self._explained():
            self._board = self._shim.BoardShim(board_id, self._params)
        self._rows = boards.describe(self._board.get_board_id())
        self._stream = next((kind for kind, key in _ROW_KINDS.items() if self._rows.get(key)), "")
        if not self._stream:
            raise NeuroError(
                "no-signal", f"{self._name} gives no EEG, ECG, EMG or PPG", "Pick another from: neuro devices"
            )
        self._picks = self._rows[_ROW_KINDS[self._stream]]
        self.header = self._header(spec.name)

    def _header(self, source: str) -> Record:
        limit = next((limit for part, limit in _RANGE_UV.items() if self._name.startswith(part)), None)
        names = boards.eeg_names(self._rows) or [f"ch{i + 1}" for i in range(len(self._picks))]
        unit = "counts" if self._stream == "ppg" else "uV"
        info = make_stream(
            self._rows["sampling_rate"], normalise(names), unit, [-limit, limit] if limit else None
        )
        header = make_header(
            source, boards.driver_name(), {self._stream: info}, self._name not in _NOT_DEVICES
        )
        return {**header, "simulated": True} if self._name == "synthetic" else header

    def open(self) -> None:
        if self._params.serial_port:
            ports.claim_port(self._params.serial_port)  # held until this process ends
        with self._explained():
            self._board.prepare_session()
            self._board.start_stream()

    def control(self, control: Record) -> None:
        with contextlib.suppress(self._shim.BrainFlowError):  # losing a marker must not end the session
            self._board.insert_marker(float(control["value"]))

    def close(self) -> None:
        with contextlib.suppress(self._shim.BrainFlowError):
            self._board.release_session()

    def records(self, wait: Callable[[float], bool]) -> Iterator[Record]:
        schedule = PollSchedule(self._rows["sampling_rate"])
        n = 0
        buffer = BoardBuffer(self._board, self._rows["num_rows"])
        while True:
            try:
                data = buffer.drain()
            except self._shim.BrainFlowError as error:
                raise self._explain(error) from error
            if data is not None:
                rx = self._arrival(data)
                schedule.delivered(rx)
                chunk = Chunk(type=self._stream, n=n, rx=rx, data=data.take(self._picks, 0).tolist())
                markers = data[self._rows["marker_channel"]].tolist()
                marks = [(index, f"{value:g}") for index, value in enumerate(markers) if value]
                yield {**chunk, "marks": marks} if marks else chunk
                n += data.shape[1]
            wait(schedule.pause(time.time()))

    def _arrival(self, data: Array) -> float:
        now, stamp = time.time(), float(data[self._rows["timestamp_channel"], -1])
        return stamp if 0 <= now - stamp < _OLDEST_STAMP else now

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
                "Give them as -o NAME=VALUE; docs/sources.md lists them.",
            )
        hint = "Check that it is on, charged, in range and not connected to another program."
        if self._params.serial_port and (others := ports.holders(self._params.serial_port)):
            hint = f"{self._params.serial_port} is also open in {others}; close that, and check that the board is on."
        elif not self._params.serial_port and code in ("UNABLE_TO_OPEN_PORT_ERROR", "GENERAL_ERROR"):
            hint = "Check that Bluetooth (or the network) is on, and that this terminal may use it."
        return NoSessionError("no-device", f"cannot reach {self._name} (BrainFlow: {code})", hint)
