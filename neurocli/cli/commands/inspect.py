from typing import Annotated

import typer

from neurocli.api import files
from neurocli.cli import options as opt
from neurocli.cli.output import Output
from neurocli.views.progress import progress_bar

app = opt.new_app()


@app.command()
@opt.reads_files
def inspect(
    reading: dict[str, str],
    file: Annotated[str, typer.Argument(metavar="FILE", help="A recording.")],
    labels: Annotated[bool, typer.Option("--labels", help="Follow the summary with every label.")] = False,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Show what a file holds: its format, streams, rates, length, labels and gaps.

    A table may be split by commas, semicolons, tabs or spaces, and may have decimal commas, title rows and a
    row of units. A cell that is not a number is a missing sample.

    For the names of the formats, see: neuro help file-formats

    Examples:
      neuro inspect sample.jsonl --labels
      neuro inspect numbers.txt --rate 200 --channels Cz
    """
    output = Output(json, text)
    with progress_bar(f"Reading {file}") as update:
        summary = files.inspect(file, update, labels, **reading)
    listed = summary.pop("label_records", ())
    output.emit_all(
        [summary, *({**label, "offset": round(label["t"] - summary["start"], 6)} for label in listed)]
    )
