from typing import Annotated

import typer

from neurocli.api import sessions
from neurocli.cli import options as opt
from neurocli.cli.output import Output
from neurocli.errors import NeuroError

app = opt.new_app()


@app.command()
def stop(
    every: Annotated[
        bool, typer.Option("--all", help="End every session; having none is then no error.")
    ] = False,
    session: opt.Session = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """End a session: finish its recording and release its device.

    Examples:
      neuro stop
      neuro stop --all
    """
    output = Output(json, text)
    failure = None
    for name in [status["session"] for status in sessions.all_statuses()] if every else [session]:
        try:
            output.emit(sessions.stop(name))
        except NeuroError as error:  # the other sessions must still end
            failure = failure or error
    if failure:
        raise failure
