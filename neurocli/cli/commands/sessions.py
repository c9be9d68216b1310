from typing import Annotated

import typer

from neurocli.api import past_sessions
from neurocli.cli import options as opt
from neurocli.cli.output import Output, report_files
from neurocli.errors import NeuroError, UsageError
from neurocli.records.durations import format_duration, parse_duration
from neurocli.records.notices import tell
from neurocli.views import sessions as views
from neurocli.views.progress import progress_bar
from neurocli.views.text import date, size

app = opt.new_app("List, delete, prune and upgrade past sessions. Bare, it lists them.", default="list")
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
    past_sessions.mention_upgrade()


@app.command()
def upgrade(json: opt.Json = False, text: opt.Text = False) -> None:
    """Measure an earlier version's recordings again, so that they can be compared with new sessions.

    A session is measured again if its files cover at least half of it; if a file has moved, import it.
    The earlier values stay in the store, and runs of protocols keep theirs. It can run beside a session,
    and goes on where it was stopped.

    Examples:
      neuro sessions upgrade
    """
    from neurocli.api.importing import upgrade_history

    with progress_bar("Measuring again") as update:
        records = upgrade_history(lambda done, total: update(done, total, f"of {total} recording(s)"))
        report_files(records, Output(json, text))


@app.command()
def delete(
    references: Annotated[
        list[str] | None, typer.Argument(metavar="[REF]...", help="An id, last, or a period.")
    ] = None,
    subject: opt.Subject = None,
    everything: Annotated[
        bool, typer.Option("--all", help="With --subject: their sessions, and all else that is kept of them.")
    ] = False,
    yes: opt.Yes = False,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Delete all that the home holds of a session, or of a subject.

    That is its metrics, labels, events and raw signal, the replays, baselines and reports made from it, and
    each conversation from the first turn that used it.

    Examples:
      neuro sessions delete last --yes
      neuro sessions delete --subject p01 --all
    """
    from neurocli.api import forgetting

    output = Output(json, text)
    if bool(references) == everything or (everything and not subject):
        raise UsageError(
            "usage",
            "delete takes either sessions, or --subject ID with --all",
            "For example: neuro sessions delete last; neuro sessions delete --subject p01 --all",
        )
    person = subject if everything else None
    doomed = (
        forgetting.sessions_with(person) if person else forgetting.sessions_named(references or [], subject)
    )
    for one in () if yes else doomed:
        shared = f"  (no subject, but {person} took part)" * bool(person and not one["subject"])
        why = f"  (a copy of {one['copy_of']})" if "copy_of" in one else shared
        tell(f"{one['sid']}  {date(one['start'])}  {format_duration(one['duration'])}  {one['source']}{why}")
    these = "this session" if len(doomed) == 1 else f"these {len(doomed)} sessions"
    if person:
        opt.confirm(
            f"Delete all that the home holds of {person}{f', with {these},' * bool(doomed)} for good?", yes
        )
    else:
        opt.confirm(f"Delete {these}, also from baselines and conversations, for good?", yes)
    with progress_bar("Deleting") as update:

        def show(done: int) -> None:
            update(done, len(doomed) + everything, "")

        sids = [one["sid"] for one in doomed]
        deleted = (
            forgetting.delete_subject(person, show) if person else forgetting.delete_sessions(sids, show)
        )
    output.emit_table(deleted, views.deleted_lines, crop=False)


@app.command()
def prune(
    older_than: Annotated[str, opt.duration_option("--older-than", help="The age, like 30d.")],
    subject: opt.Subject = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what would go, and change nothing.")
    ] = False,
    yes: opt.Yes = False,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Remove old raw signal from the home. Metrics, labels, sleep and your own files stay.

    A recording whose metrics or labels are not in the history yet is imported first.

    Examples:
      neuro sessions prune --older-than 30d --dry-run
      neuro sessions prune --older-than 90d --yes
    """
    from neurocli.api import pruning

    output, old = Output(json, text), pruning.old_recordings(parse_duration(older_than), subject)
    if not old:
        tell(f"neuro: the home has no recording older than {older_than}")
        return
    if not dry_run:
        opt.confirm(
            f"Remove {size(sum(one['bytes'] for one in old))} of raw signal, in {len(old)} file(s)?", yes
        )
        with progress_bar("Pruning") as update:
            count = len(old)
            old = pruning.prune(old, lambda done: update(done, count, ""))
    output.emit_table(old, views.pruned_table)
    if kept := [one for one in old if "reason" in one]:
        raise NeuroError(
            "not-pruned",
            f"{len(kept)} recording(s) stay, since their metrics and labels could not be stored: {kept[0]['reason']}",
            "Mend that and prune again, or remove those files yourself.",
        )
