from typing import Annotated

import typer

from neurocli.api import events
from neurocli.cli import options as opt
from neurocli.cli.input import StdinRecords, stdin_is_piped
from neurocli.cli.output import Output
from neurocli.errors import UsageError

app = opt.new_app()


@app.command()
def publish(
    via: Annotated[
        str,
        typer.Option("--via", "--as", metavar="NAME", help="The name that neuro stream --via reads them by."),
    ] = "publish",
    session: opt.Session = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Put the records on stdin onto a session, for its other readers. What came from there is dropped.

    Examples:
      neuro stream --for 5s | neuro metrics --window 4 | neuro publish --via slow
      echo '{"type": "label", "text": "door", "by": "device"}' | neuro publish
    """
    output = Output(json, text)
    if not stdin_is_piped():
        raise UsageError("usage", "publish reads records from a pipe", "Like: neuro metrics | neuro publish")
    output.emit(events.publish(StdinRecords(needs_header=True), session, via))
