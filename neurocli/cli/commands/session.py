from typing import Annotated

import typer

from neurocli.api.past_sessions import describe_session
from neurocli.cli import options as opt
from neurocli.cli.output import Output
from neurocli.cli.references import Reference
from neurocli.views.progress import progress_bar
from neurocli.views.sessions import session_page

app = opt.new_app()


@app.command()
@opt.reads_files
def session(
    reading: dict[str, str],
    reference: Reference = "last",
    subject: opt.Subject = None,
    every_metric: Annotated[
        bool, typer.Option("--all", help="Draw every metric, not just the main ones.")
    ] = False,
    activity: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Which sessions to pool: waking, night, replay, simulation or all."
        ),
    ] = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Sum up a session or any other stretch: its means, trends, labels and signal quality.

    Only one activity is pooled: the first that is present of waking, night, replay and simulation. A range
    of clock times that is mostly a night takes the night. The trends shown only describe the stretch; to
    test a difference, use neuro compare.

    Examples:
      neuro session
      neuro session today --all
      neuro session today --activity all
      neuro session 'sample.jsonl#label:eyes closed' | jq .metrics.alpha
    """
    output = Output(json, text)
    with progress_bar(f"Reading {reference}") as update:
        summary = describe_session(reference, subject, reading, update, activity)
    output.emit_table([summary], lambda _: session_page(summary, every_metric))
