import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import Annotated

import typer

from neurocli.api import export as api
from neurocli.cli import options as opt
from neurocli.cli.input import StdinRecords
from neurocli.cli.output import Output
from neurocli.errors import UsageError
from neurocli.formats.options import ReadOptions
from neurocli.formats.writers import ExportOptions
from neurocli.records.notices import warn
from neurocli.records.reader import BadRecordError
from neurocli.records.types import Record
from neurocli.views.progress import progress_bar

app = opt.new_app()
_TO_HELP = "A .fif, .edf, .bdf, .vhdr, .csv, .tsv, .parquet, .jsonl or .jsonl.gz file, or a folder for BIDS."


@app.command()
@opt.reads_files
def export(
    reading: dict[str, str],
    source: Annotated[
        str, typer.Argument(metavar="FROM", help="A recording, or - for the records on stdin.")
    ],
    target: Annotated[str, typer.Argument(metavar="TO", help=_TO_HELP)],
    format: Annotated[
        str | None, typer.Option(metavar="NAME", help="The format, if TO's suffix is not to decide.")
    ] = None,
    bids: Annotated[bool, typer.Option("--bids", help="Write a BIDS tree, as --format bids does.")] = False,
    subject: opt.Subject = None,
    task: Annotated[str | None, typer.Option(metavar="NAME", help="The task, for BIDS.")] = None,
    run: Annotated[str | None, typer.Option(metavar="N", help="The number of the run, for BIDS.")] = None,
    packed: opt.Packed = False,
    force: opt.Force = False,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Convert a recording for another program. Labels, pulses and gaps become annotations.

    Examples:
      neuro export sample.jsonl sample.edf
      neuro export sample.jsonl study/ --subject 01 --task rest --run 1
      neuro metrics sample.jsonl | neuro export - metrics.csv
    """
    output = Output(json, text)
    if bids and format not in (None, "bids"):
        raise UsageError("usage", f"--bids and --format {format} contradict each other", "Give one of them.")
    options = ExportOptions(force, subject, task, run, packed, "bids" if bids else format)
    read_options = ReadOptions.parse(reading)
    if source == "-" and os.isatty(0):
        raise UsageError(
            "usage", "nothing is piped to stdin", "For example: neuro metrics FILE | neuro export - out.csv"
        )
    stdin = StdinRecords(needs_header=True) if source == "-" else None
    try:
        with ExitStack() as bar:
            update = bar.enter_context(progress_bar(f"Writing {target}"))
            records = stdin and _noticing_a_batch(stdin, bar.close)
            exported = api.export(source, target, options, read_options, update, records)
    except BadRecordError as error:
        raise stdin.reader.broken(error.reason) if stdin else error from None
    for message in () if output.drawn else exported["warnings"]:
        warn(message)
    output.emit(exported)


def _noticing_a_batch(records: Iterable[Record], end_bar: Callable[[], None]) -> Iterator[Record]:
    """A batch draws its own progress, on the same line."""
    for record in records:
        if "file" in record:
            end_bar()
        yield record
