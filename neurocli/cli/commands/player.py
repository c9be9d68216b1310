from typing import Annotated

import typer

from neurocli.api.sessions import control_player
from neurocli.cli import options as opt
from neurocli.cli.output import Output
from neurocli.sources.spec import parse_speed

app = opt.new_app("Control a session that plays a file or the simulator.")


@app.command()
def pause(session: opt.Session = None, json: opt.Json = False, text: opt.Text = False) -> None:
    """Hold the session where it is.

    Examples:
      neuro player pause
    """
    Output(json, text).emit(control_player("pause", session))


@app.command()
def resume(session: opt.Session = None, json: opt.Json = False, text: opt.Text = False) -> None:
    """Go on after a pause.

    Examples:
      neuro player resume
    """
    Output(json, text).emit(control_player("resume", session))


@app.command(context_settings={"ignore_unknown_options": True})  # so that -10s is a position
def seek(
    position: Annotated[
        str, typer.Argument(metavar="POSITION", help="From the start, or +D or -D from here.")
    ],
    session: opt.Session = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Jump within the file. Readers get a gap, and the data clock keeps rising.

    Examples:
      neuro player seek 30s
      neuro player seek -10s
    """
    relative = position.startswith(("+", "-"))
    distance = opt.seconds(position[relative:]) or 0.0
    value = -distance if position.startswith("-") else distance
    Output(json, text).emit(control_player("seek", session, value, relative))


@app.command()
def speed(
    factor: Annotated[str, typer.Argument(metavar="X", help="A factor such as 0.5 or 10, or max.")],
    session: opt.Session = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Change the pace. The samples and their times stay the same.

    Examples:
      neuro player speed 4
    """
    Output(json, text).emit(control_player("speed", session, parse_speed(factor)))
