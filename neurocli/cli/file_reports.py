"""The output of a command that works through files, of which some may fail."""

import sys
from collections.abc import Iterable

import typer

from neurocli.cli.output import Output
from neurocli.errors import Exit
from neurocli.records.notices import warn
from neurocli.records.types import FILE_FAILED, Record
from neurocli.views.progress import tell_failure


def report_files(records: Iterable[Record], output: Output) -> None:
    """Exits with 1 at the end if any file failed."""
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
