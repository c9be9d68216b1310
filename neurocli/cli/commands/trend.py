from typing import Annotated

import typer

from neurocli.api import trend as api
from neurocli.api.past_sessions import mention_upgrade
from neurocli.cli import options as opt
from neurocli.cli.output import Output
from neurocli.records.notices import warn

app = opt.new_app()


@app.command()
def trend(
    metrics: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[METRIC…]",
            help="Metrics or groups; by default, the main scores. Choose before you look.",
        ),
    ] = None,
    over: Annotated[
        str, typer.Option(metavar="PERIOD", help="Like 3w, last-week or 2026-03-01..2026-03-31.")
    ] = "8w",
    by: Annotated[
        str | None,
        typer.Option(
            metavar="day|week|session", help="What each point covers: a day, or beyond three months a week."
        ),
    ] = None,
    task: Annotated[str | None, typer.Option(metavar="NAME", help="Only this task or protocol.")] = None,
    with_label: Annotated[
        str | None,
        typer.Option(
            "--with", metavar="label:TEXT", help="Compare the days that have this label with the rest."
        ),
    ] = None,
    series: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only waking, night, replay or simulation.")
    ] = None,
    subject: opt.Subject = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Show whether metrics are rising or falling over weeks, beyond their day-to-day variation.

    The main scores are relaxation, focus, drowsiness and stress, and for nights delta and hr. Replays and
    simulations appear only with --series. A session that reaches into the period counts whole.

    Examples:
      neuro trend
      neuro trend relaxation --over 3w --by session
      neuro trend alpha --over 52w --by week | jq 'select(.type == "trend")'
    """
    output = Output(json, text)
    records = api.trend(
        metrics or (), over, by=by, task=task, with_label=with_label, series=series, subject=subject
    )
    mention_upgrade()
    if output.drawn:
        from neurocli.views.trend import trend_page

        output.emit_table(records, lambda rows: trend_page(rows, output.terminal.console.width))
        return
    for warning in records[-1]["warnings"]:
        warn(warning)
    output.emit_all(records)
