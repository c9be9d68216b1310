"""Empties a BrainFlow buffer through its C API.

The Python wrapper allocates and type-checks arrays on each call, which was half of a sample's wait.
"""

import ctypes
from typing import Any

import numpy as np

from neurocli.records.samples import Array
from neurocli.sources.boards import board_shim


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
