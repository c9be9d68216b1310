from typing import Annotated

import typer

from neurocli.api.inputs import Source
from neurocli.api.pipeline import declaration
from neurocli.cli import options as opt
from neurocli.cli.output import Output
from neurocli.cli.stages import add_stage

app = opt.new_app("Speak other programs' protocols: LSL and OSC.")
add_stage(app, declaration("bridge lsl"))
add_stage(app, declaration("bridge osc"))


@app.command()
def markers(
    stream: Annotated[str, typer.Argument(metavar="lsl:NAME", help="The marker stream's name or type.")],
    session: opt.Session = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Write an LSL stream's markers as labels on a session's clock. neuro start --markers attaches this.

    It is attached under the name markers-NAME. A marker's channels are joined by spaces. A numeric stream
    with a regular rate gives a label at each new code other than 0.

    Examples:
      neuro bridge markers lsl:PsychoPy
      neuro attach task 'neuro bridge markers lsl:PsychoPy'
    """
    from neurocli.api.sessions import marker_stream
    from neurocli.bridges.lsl_markers import join_markers

    wanted = marker_stream(stream)
    with Source(session=session).open() as records:
        join_markers(wanted, records, Output(json, text).emit)
