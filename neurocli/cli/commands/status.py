from typing import Annotated

import typer

from neurocli.api import sessions
from neurocli.api.sessions import status_line
from neurocli.cli import options as opt
from neurocli.cli.output import Output, write_text
from neurocli.errors import Exit, no_session
from neurocli.records.notices import tell

app = opt.new_app()


@app.command()
def status(
    every: Annotated[bool, typer.Option("--all", help="One status for each session.")] = False,
    line: Annotated[
        bool, typer.Option("--line", help="One line of text, for a prompt or a tmux bar.")
    ] = False,
    format: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The line's own form, like '{relaxation} {hr}'.")
    ] = None,
    session: opt.Session = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Show how a session is doing. Exits 3 if there is none.

    For the names that --format takes in braces, see: neuro help status-line

    The line starts quickest with no option but --format, so in a prompt name the session by NEURO_SESSION.

    Examples:
      neuro status
      neuro status | jq .metrics.alpha
      neuro status --line
      neuro status --line --format 'calm {relaxation:.0%} pulse {hr}'
      neuro status --all
    """
    output = Output(json, text)
    statuses = (sessions.all_statuses() if every else []) or [sessions.status(session)]
    if (line or format) and not json:
        write_text(
            "".join(
                f"{status['session'] + ' ' if every else ''}{status_line(status, format)}\n"
                for status in statuses
            )
        )
        raise typer.Exit(Exit.NO_SESSION if statuses[0]["state"] == "none" else Exit.DONE)
    output.emit_all({**status, "line": status_line(status, format)} for status in statuses)
    if statuses[0]["state"] == "none":
        # The record is the answer, so no `error` record follows it.
        error = no_session(statuses[0]["session"], statuses[0].get("others", ()))
        tell(f"neuro: {error.message}")
        tell(f"  {error.hint}")
        raise typer.Exit(error.status)
