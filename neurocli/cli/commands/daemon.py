import typer

from neurocli.api import sessions
from neurocli.cli import options as opt
from neurocli.cli.output import Output
from neurocli.errors import Exit

app = opt.new_app("Show or stop the daemon. It starts when a command needs it, and leaves when idle.")


@app.command()
def status(json: opt.Json = False, text: opt.Text = False) -> None:
    """Show the daemon's process, sessions and log. Exits 3 if it is not running.

    Examples:
      neuro daemon status
    """
    daemon = sessions.daemon_status()
    Output(json, text).emit(daemon)
    if not daemon["running"]:
        raise typer.Exit(Exit.NO_SESSION)


@app.command()
def stop(json: opt.Json = False, text: opt.Text = False) -> None:
    """End every session, finish every recording, and stop the daemon.

    Examples:
      neuro daemon stop
    """
    Output(json, text).emit(sessions.stop_daemon())
