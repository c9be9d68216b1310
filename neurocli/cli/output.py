"""Stdout: JSON Lines for a program, or a drawing for a person."""

import os
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from neurocli.errors import UsageError, file_error
from neurocli.records.codec import decode, encode
from neurocli.records.files import write_all
from neurocli.records.types import Record

if TYPE_CHECKING:
    from neurocli.views.terminal import Terminal


class Output:
    def __init__(self, as_json: bool = False, as_text: bool = False, packed: bool = False) -> None:
        if as_json and as_text:
            raise UsageError("usage", "--json and --text contradict each other", "Give one of them.")
        self.drawn = as_text or (not as_json and os.isatty(1))
        self._packed = packed

    @cached_property
    def terminal(self) -> "Terminal":
        from neurocli.views.terminal import Terminal

        return Terminal()

    def emit(self, record: Record) -> None:
        if self.drawn:
            self.terminal.show(record)
        else:
            _write(encode(record, self._packed))

    def emit_all(self, records: Iterable[Record]) -> None:
        for record in records:
            self.emit(record)
        if self.drawn:
            self.terminal.finish()

    def emit_lines(self, blocks: Iterable[bytes]) -> None:
        """Passes encoded records straight through, unless they must be drawn."""
        if self.drawn:
            self.emit_all(decode(line) for block in blocks for line in block.splitlines())
            return
        for block in blocks:
            _write(block)

    def emit_table(self, records: Iterable[Record], draw: Callable[[list[Record]], Any]) -> None:
        """Records that a person would rather see together."""
        if self.drawn:
            self.terminal.console.print(draw(list(records)))
        else:
            self.emit_all(records)


def write_text(text: str) -> None:
    _write(text.encode())


def _write(data: bytes) -> None:
    try:
        write_all(1, data)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise file_error("to stdout", error, "write") from error
