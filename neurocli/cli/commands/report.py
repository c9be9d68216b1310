from typing import Annotated

import typer

from neurocli.cli import options as opt
from neurocli.cli.output import Output
from neurocli.cli.references import Reference
from neurocli.views.progress import progress_bar

app = opt.new_app()


@app.command()
@opt.reads_files
def report(
    reading: dict[str, str],
    ref: Reference = "last",
    against: Annotated[
        str | None, typer.Argument(metavar="[REF]", help="A second one, to compare it with.")
    ] = None,
    path: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="FILE", help="By default, a new file in the home's reports/."),
    ] = None,
    sleep: Annotated[
        bool | None,
        typer.Option("--sleep/--no-sleep", help="Stage sleep, or do not. By default, if it is a night."),
    ] = None,
    force: opt.Force = False,
    subject: opt.Subject = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Write one self-contained HTML page on a session, a night, a comparison, weeks of practice or decoder:NAME.

    Sleep is staged for last-night, and for a session of three hours or more that is at least a quarter sleep.
    A list shows at most 500 rows. The page follows the system's light or dark setting, and prints light.

    Examples:
      neuro report
      neuro report before.edf after.edf -o comparison.html
    """
    from neurocli.views.plots import saved_line
    from neurocli.views.report import write_report

    output = Output(json, text)
    with progress_bar("Reporting") as update:
        record = write_report(
            ref, path, subject, against, sleep=sleep, force=force, reading=reading, progress=update
        )
    output.emit_table([record], saved_line)
