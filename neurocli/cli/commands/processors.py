from typing import Annotated

import typer

from neurocli.api import processors as api
from neurocli.cli import options as opt
from neurocli.cli.output import Output
from neurocli.errors import UsageError

app = opt.new_app()


@app.command()
def processors(
    action: Annotated[
        str,
        typer.Argument(
            metavar="ACTION", help="list; output, for its latest; or reset, to restart it afresh."
        ),
    ] = "list",
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="An attached pipeline.")] = None,
    session: opt.Session = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """List the stages, plugins and attached pipelines; show what one wrote lately, or reset it.

    `output` gives a pipeline's last 50 records and 50 other lines. `reset` also revives one that was disabled
    for ending ten times; ten minutes of running clear that count.

    Above 8,000 EEG samples a second (16 channels at 500 Hz), the standard pipeline leaves out the metrics
    that `neuro metrics --list --json` marks as slow.

    Examples:
      neuro processors
      neuro processors output standard
      neuro processors reset standard
    """
    output = Output(json, text)
    if action == "list" and name is None:
        _list(output, session)
    elif action == "output" and name:
        output.emit_all(api.output(name, session))
    elif action == "reset" and name:
        output.emit(api.reset(name, session))
    else:
        asked = f"{action} {name}" if name else action
        raise UsageError("usage", f"processors cannot do {asked!r}", "Use list, output NAME or reset NAME.")


def _list(output: Output, session: str | None) -> None:
    from neurocli.views.processors import processor_page

    output.emit_table([*api.stages(), *api.attached(session)], processor_page)
