"""`protocol suggest`, `protocol avoid` and `protocol evidence`."""

from typing import Annotated

import typer

from neurocli.cli import options as opt
from neurocli.cli.output import Output
from neurocli.records.notices import tell
from neurocli.views import protocols
from neurocli.views.text import plain


def suggest(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[WORDS]...", help="What you need, if you know.")
    ] = None,
    again: Annotated[bool, typer.Option("--again", help="Offer one even if one was offered lately.")] = False,
    session: opt.Session = None,
    subject: opt.Subject = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Offer one protocol, from the live state, the time of day and what has worked for you.

    Unless you ask in words, it offers nothing for half an hour after an offer or a run, and no protocol
    outside its `hours`. A protocol's `when` is judged once there are 10 s of good signal. Those offered or
    run in the last 4 hours rank lower.

    Examples:
      neuro protocol suggest
      neuro protocol suggest nervous before a talk
    """
    from neurocli.api import evidence

    output = Output(json, text)
    output.emit_table(
        [evidence.suggest(" ".join(words or ()), session, subject, again=again)], protocols.suggestion_page
    )


def avoid(
    things: Annotated[
        list[str] | None,
        typer.Argument(metavar="[THING]...", help="Like breath-hold or cold; a category; or a protocol."),
    ] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Take them off the list.")] = False,
    subject: opt.Subject = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Show or change the list of what is never suggested to you.

    A paced pause of over 2 s counts as a breath hold.

    Examples:
      neuro protocol avoid breath-hold cold
      neuro protocol avoid --remove cold
    """
    from neurocli.api import evidence

    Output(json, text).emit_table(
        [evidence.avoid(things or (), subject, remove=remove)],
        lambda found: plain(f"Never suggested: {', '.join(found[0]['things']) or 'nothing'}."),
    )


def evidence(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="One protocol; else all you have run.")
    ] = None,
    runs: Annotated[bool, typer.Option("--runs", help="List the runs themselves.")] = False,
    subject: opt.Subject = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Show whether a protocol moves its target metric for you, with an interval.

    Only completed runs count, with the same target and formula as the newest, whatever their parameters.
    Runs on simulated or replayed signal count only if there are no others.

    Examples:
      neuro protocol evidence
      neuro protocol evidence box-breathing --runs
    """
    from neurocli.api import evidence as api

    output = Output(json, text)
    if found := (api.past_runs if runs else api.evidence)(name, subject):
        output.emit_table(found, protocols.runs_table if runs else protocols.evidence_page)
    else:
        from neurocli.protocols.library import find

        example = find(name).name if name else "box-breathing"
        tell(f"neuro: no runs yet; begin with: neuro protocol run {example}")
