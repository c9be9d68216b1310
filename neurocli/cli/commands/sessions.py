from typing import Annotated

import typer

from neurocli.api import forgetting, past_sessions
from neurocli.cli import options as opt
from neurocli.cli.confirmation import Yes, confirm
from neurocli.cli.default_command import app_with_default
from neurocli.cli.output import Output
from neurocli.records.durations import format_duration, parse_duration
from neurocli.records.notices import tell
from neurocli.views import past_sessions as views
from neurocli.views.text import date, size

app = app_with_default("list", "List, delete and prune past sessions. Bare, it lists them.")
_SHOWN = 20


@app.command("list")
def list_sessions(
    period: Annotated[
        str | None, typer.Argument(metavar="[PERIOD]", help="Like today, 7d, 2026-03-14 or last-night.")
    ] = None,
    subject: opt.Subject = None,
    task: Annotated[str | None, typer.Option(metavar="NAME", help="Only those of this task.")] = None,
    kind: Annotated[
        str | None, typer.Option("--kind", metavar="KIND", help="live, imported, replayed or simulated.")
    ] = None,
    label: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Only those with this in a label.")
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option(
            "--limit", "-n", min=0, metavar="N", help="The newest N; 0 for all. A terminal gets 20."
        ),
    ] = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """List the sessions in the history, newest first.

    Examples:
      neuro sessions
      neuro sessions list 7d --label walk
    """
    output = Output(json, text)
    found = past_sessions.list_sessions(
        period, subject, task=task, kind=kind, label=label, limit=limit or None
    )
    if not found:
        is_filtered = period or subject or task or kind or label
        tell(
            "neuro: no session fits"
            if is_filtered
            else "neuro: no sessions yet; begin one with: neuro start sim"
        )
        return
    shown = found[:_SHOWN] if output.drawn and limit is None else found
    output.emit_table(shown, views.session_table)
    if len(shown) < len(found):
        tell(f"and {len(found) - len(shown)} older; to see all, add -n 0")


@app.command()
def delete(
    references: Annotated[list[str], typer.Argument(metavar="REF...", help="An id, last, or a period.")],
    subject: opt.Subject = None,
    yes: Yes = False,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Delete all that the home holds of a session: metrics, labels, events and raw signal.

    Examples:
      neuro sessions delete last --yes
    """
    output, doomed = Output(json, text), forgetting.sessions_named(references, subject)
    for one in () if yes else doomed:
        tell(f"{one['sid']}  {date(one['start'])}  {format_duration(one['duration'])}  {one['source']}")
    confirm(
        f"Delete {'this session' if len(doomed) == 1 else f'these {len(doomed)} sessions'} for good?", yes
    )
    output.emit_table((forgetting.delete_session(one["sid"]) for one in doomed), views.deleted_lines)


@app.command()
def prune(
    older_than: Annotated[str, opt.duration_option("--older-than", help="The age, like 30d.")],
    subject: opt.Subject = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what would go, and change nothing.")
    ] = False,
    yes: Yes = False,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Remove old raw signal from the home. Metrics, labels, sleep and your own files stay.

    Examples:
      neuro sessions prune --older-than 30d --dry-run
      neuro sessions prune --older-than 90d --yes
    """
    output, old = Output(json, text), forgetting.old_recordings(parse_duration(older_than), subject)
    if not old:
        tell(f"neuro: the home has no recording older than {older_than}")
        return
    if not dry_run:
        confirm(f"Remove {size(sum(one['bytes'] for one in old))} of raw signal, in {len(old)} file(s)?", yes)
    output.emit_table(old if dry_run else map(forgetting.prune, old), views.pruned_table)
