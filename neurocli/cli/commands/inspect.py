from typing import Annotated

import typer

from neurocli.api import files
from neurocli.cli import options as opt
from neurocli.cli.output import Output
from neurocli.views.progress import progress_bar

app = opt.new_app()


@app.command()
def inspect(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A recording.")],
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Show what a file holds: its streams, length, labels and gaps.

    Examples:
      neuro inspect sample.jsonl
    """
    output = Output(json, text)
    with progress_bar(f"Reading {file}") as update:
        summary = files.inspect(file, update)
    output.emit(summary)
