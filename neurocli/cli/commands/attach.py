from typing import Annotated

import typer

from neurocli.api import processors
from neurocli.cli import options as opt
from neurocli.cli.output import Output

app = opt.new_app()


@app.command()
def attach(
    name: Annotated[str, typer.Argument(metavar="NAME", help="What neuro stream --via reads it by.")],
    pipeline: Annotated[
        str,
        typer.Argument(
            metavar="PIPELINE", help="Stages, or any shell line, in quotes. Its stdin is the session."
        ),
    ],
    session: opt.Session = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Keep a pipeline running on a session, and publish the records that it writes.

    A line of only stages goes to `neuro run`, and any other to `sh -c`, in your directory and environment.
    Write neuro before a stage that shares its name with a program, such as sleep. To read other records,
    begin the line with a `neuro stream` of your own. If it ends within its first few seconds, it is not
    attached. Attaching the same line again changes nothing.

    Its samples are seen only with `neuro stream --via NAME`. Its other records also reach every reader of
    their type, marked with `via`. Records that came from the session are not published again.

    Examples:
      neuro attach slow 'filter --band 1-40 | metrics --window 4 --only bands'
      neuro stream --via slow --for 5s
    """
    Output(json, text).emit(processors.attach(name, pipeline, session))
