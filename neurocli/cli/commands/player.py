import re
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from neurocli.api.sessions import control_player
from neurocli.cli import options as opt
from neurocli.cli.output import Output
from neurocli.sources.spec import parse_speed

app = opt.new_app("Control a session that plays a file or the simulator.")
_MINUS = "−"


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


class _TakesNegative(TyperCommand):
    """Reads -10s as a position, which would otherwise be the options -1, -0 and -s."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, [re.sub(r"^-(?=[0-9.])", _MINUS, arg) for arg in args])


@app.command(cls=_TakesNegative)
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
    relative = position.startswith(("+", _MINUS))
    distance = opt.seconds(position[relative:]) or 0.0
    value = -distance if position.startswith(_MINUS) else distance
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
