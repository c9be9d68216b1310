from typing import Annotated

import typer

from neurocli.api import compare as api
from neurocli.cli import options as opt
from neurocli.cli.output import Output
from neurocli.cli.references import First, Second
from neurocli.records.notices import warn
from neurocli.views.compare import comparison_page, prewarm_line
from neurocli.views.progress import progress_bar

app = opt.new_app()


@app.command()
@opt.reads_files
def compare(
    reading: dict[str, str],
    a: First = "last~1",
    b: Second = "last",
    only: Annotated[
        str, typer.Option(metavar="A,B", help="Test just these metrics or groups. Choose before you look.")
    ] = "",
    prewarm: Annotated[
        bool, typer.Option("--prewarm", help="Return at once, and fill the cache in the background.")
    ] = False,
    subject: opt.Subject = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Show how B differs from A in each metric, and whether that is more than chance and drift.

    Examples:
      neuro compare
      neuro compare 'label:eyes open' 'label:eyes closed' --only alpha
      neuro compare before.edf after.edf --json
    """
    output = Output(json, text)
    names = [name.strip() for name in only.split(",") if name.strip()]
    if prewarm:
        output.emit_table([api.prewarm(a, b, subject, names, reading)], prewarm_line)
        return
    with progress_bar("Comparing") as update:
        records = api.compare(
            a, b, subject, names, reading, lambda done, total: update(done, total, f"{done:.0f} s measured")
        )
    for warning in () if output.drawn else records[-1]["warnings"]:
        warn(warning)
    output.emit_table(records, comparison_page)
