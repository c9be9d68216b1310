"""Stdout: JSON Lines for a program, or a drawing for a person."""

import os
import sys
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import typer

from neurocli.errors import Exit, UsageError, file_error
from neurocli.records.codec import decode, encode
from neurocli.records.files import write_all
from neurocli.records.notices import warn
from neurocli.records.types import FILE_FAILED, Record
from neurocli.views.progress import tell_failure

if TYPE_CHECKING:
    from neurocli.views.terminal import Terminal


class Output:
    def __init__(self, as_json: bool = False, as_text: bool = False) -> None:
        if as_json and as_text:
            raise UsageError("usage", "--json and --text contradict each other", "Give one of them.")
        self.drawn = as_text or (not as_json and os.isatty(1))

    @cached_property
    def terminal(self) -> "Terminal":
        from neurocli.views.terminal import Terminal

        return Terminal()

    def emit(self, record: Record) -> None:
        if self.drawn:
            self.terminal.show(record)
        else:
            _write(encode(record))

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

    def emit_table(
        self, records: Iterable[Record], draw: Callable[[list[Record]], Any], crop: bool = True
    ) -> None:
        """Records that a person would rather see together. Without `crop`, a line may overrun the screen."""
        if self.drawn:
            self.terminal.console.print(draw(list(records)), crop=crop)
        else:
            self.emit_all(records)


def report_files(records: Iterable[Record], output: Output) -> None:
    """For a command that works through files. Exits with 1 at the end if any file failed."""
    failed = False
    for record in records:
        if sys.stderr.isatty() and sys.stdout.isatty() and sys.__stderr__:
            print("\r\x1b[2K", end="", file=sys.__stderr__, flush=True)  # the progress bar's line
        if is_failure := record["type"] == FILE_FAILED:
            failed = True
            tell_failure(record)
        for message in () if output.drawn else record.get("warnings", ()):
            warn(f"{record['file']}: {message}" if "file" in record else message)
        if not (is_failure and output.drawn):
            output.emit(record)
    if failed:
        raise typer.Exit(Exit.FAILED)


def print_path(kind: str, path: str, as_json: bool) -> None:
    """Bare even in a pipe, so that `$(...)` can use it."""
    if as_json:
        Output(as_json).emit({"type": kind, "path": path})
    else:
        write_text(f"{path}\n")


def print_page(page: Record, output: Output, as_json: bool, draw: Callable[[str], object]) -> None:
    """A pipe gets the text itself, so that it can be saved."""
    if as_json or output.drawn:
        output.emit_table([page], lambda _: draw(page["text"]))
    else:
        write_text(page["text"].rstrip("\n") + "\n")


def write_text(text: str) -> None:
    _write(text.encode())


def _write(data: bytes) -> None:
    try:
        write_all(1, data)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise file_error("to stdout", error, "write") from error
