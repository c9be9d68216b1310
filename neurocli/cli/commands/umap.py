from typing import Annotated

import typer

from neurocli.api import umap as api
from neurocli.cli import options as opt
from neurocli.cli.output import Output
from neurocli.cli.references import First, Second
from neurocli.records.notices import warn
from neurocli.views.compare import umap_page
from neurocli.views.progress import progress_bar

app = opt.new_app()


@app.command()
@opt.reads_files
def umap(
    reading: dict[str, str],
    a: First = "last~1",
    b: Second = "last",
    dims: Annotated[int, typer.Option(metavar="N", help="Dimensions: 2 or 3.")] = 2,
    points: Annotated[int, typer.Option(metavar="N", help="At most this many epochs.")] = api.POINTS,
    seed: Annotated[int, typer.Option(metavar="N", help="Another seed gives another layout.")] = 0,
    subject: opt.Subject = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Map the epochs of two stretches, and score how well they can be told apart.

    It needs the umap extra and 40 s of good signal on each side, and can take a minute to compile.
    Neighbouring epochs are alike, so two islands in the picture prove little. The score is instead the
    balanced accuracy of a linear classifier on held-out blocks of time, where chance is 0.5.

    Examples:
      neuro umap
      neuro umap 'label:eyes open' 'label:eyes closed' --dims 3 --json
    """
    output = Output(json, text)
    with progress_bar("Mapping") as update:
        records = api.umap(
            a,
            b,
            subject,
            dims,
            points,
            seed,
            reading,
            lambda done, total: update(done, total, f"{done:.0f} s measured"),
            lambda count: update(0, None, f"placing {count} epochs: up to a minute"),
        )
    for warning in () if output.drawn else records[-1]["warnings"]:
        warn(warning)
    output.emit_table(records, lambda drawn: umap_page(drawn, output.terminal.console.width))
