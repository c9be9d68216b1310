from typing import Annotated

import typer

from neurocli.api.pipeline import parse
from neurocli.cli import options as opt
from neurocli.cli.stages import run_steps

app = opt.new_app()


@app.command()
@opt.reads_files
def run(
    reading: dict[str, str],
    pipeline: opt.Stages,
    data: Annotated[
        str | None,
        typer.Argument(
            metavar="[REF]", help="A recording, or a stretch like last. Without one: as for the first stage."
        ),
    ] = None,
    subject: opt.Subject = None,
    session: opt.Session = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Run a pipeline in one process. It gives the records that the shell's pipes would, sooner.

    `stream` and `replay` can only come first, and `publish`, `record` and `export` only last. --session and
    --subject go to every stage that takes them. The stages share one core, so a slow one holds up the others.

    Examples:
      neuro run 'filter --band 1-40 | metrics --summary' sample.jsonl
      neuro run "stream --for 10s | metrics --only alpha | when 'alpha > 0.4' --for 2s | stim send"
    """
    run_steps(parse(pipeline), json, text, data=data, reading=reading, session=session, subject=subject)
