from json import dumps
from typing import Annotated

import typer

from neurocli.api import schema as api
from neurocli.cli import options as opt
from neurocli.cli.output import Output, write_text

app = opt.new_app()


@app.command()
def schema(
    kind: Annotated[str | None, typer.Argument(metavar="[TYPE]", help="Only this type of record.")] = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Print the JSON Schema (draft 2020-12) that each record written by neuro satisfies.

    Examples:
      neuro schema > records.schema.json
      neuro schema trigger
    """
    indent = 2 if Output(json, text).drawn else None
    write_text(dumps(api.schema(kind), indent=indent, ensure_ascii=False) + "\n")
