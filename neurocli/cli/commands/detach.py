from typing import Annotated

import typer

from neurocli.api import processors
from neurocli.cli import options as opt
from neurocli.cli.output import Output

app = opt.new_app()


@app.command()
def detach(
    name: Annotated[str, typer.Argument(metavar="NAME", help="As given to neuro attach.")],
    session: opt.Session = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """End an attached pipeline, and whatever it started.

    Its input is closed, and its process group gets SIGTERM, then SIGKILL 2 s later. Readers of its name end
    too.

    Examples:
      neuro detach slow
    """
    Output(json, text).emit(processors.detach(name, session))
