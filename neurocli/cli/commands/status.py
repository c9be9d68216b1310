from typing import Annotated

import typer

from neurocli.api import sessions
from neurocli.cli import options as opt
from neurocli.cli.output import Output
from neurocli.errors import no_session
from neurocli.records.notices import tell

app = opt.new_app()


@app.command()
def status(
    every: Annotated[bool, typer.Option("--all", help="One status for each session.")] = False,
    session: opt.Session = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Show how a session is doing. Exits 3 if there is none.

    Examples:
      neuro status
      neuro status | jq .metrics.alpha
      neuro status --all
    """
    output = Output(json, text)
    statuses = (sessions.all_statuses() if every else []) or [sessions.status(session)]
    output.emit_all(statuses)
    if statuses[0]["state"] == "none":
        # The record is the answer, so no `error` record follows it.
        error = no_session(statuses[0]["session"], statuses[0].get("others", ()))
        tell(f"neuro: {error.message}")
        tell(f"  {error.hint}")
        raise typer.Exit(error.status)
