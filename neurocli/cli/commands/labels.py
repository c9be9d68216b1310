"""The commands that list, edit and remove labels."""

from typing import Annotated

import typer

from neurocli.api import labels
from neurocli.cli import options as opt
from neurocli.cli.commands.label import moment
from neurocli.cli.output import Output
from neurocli.errors import UsageError
from neurocli.records.blocks import NOTE_AUTHORS
from neurocli.views.sessions import label_list

app = opt.new_app("Your diary, and the labels of your sessions. Bare, it lists them.", "list", "list")


@app.command("list")
def list_(
    reference: Annotated[
        str | None, typer.Argument(metavar="[REF]", help="A period, a session or label:TEXT; else all.")
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="Also those of protocols, devices and files.")] = False,
    subject: opt.Subject = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """List your notes and the companion's, oldest first, each with its id.

    Examples:
      neuro labels
      neuro labels list 7d --all
    """
    Output(json, text).emit_table(
        labels.list_labels(reference, subject, () if every else NOTE_AUTHORS), label_list
    )


@app.command()
def edit(
    id: Annotated[int, typer.Argument(metavar="ID", help="As neuro labels shows it.")],
    words: Annotated[list[str] | None, typer.Argument(metavar="[TEXT]", help="Its new text.")] = None,
    at: Annotated[str | None, typer.Option(metavar="TIME", help="Move it, like to 'yesterday 9:00'.")] = None,
    duration: Annotated[str | None, opt.duration_option(help="Its new length; 0 for none.")] = None,
    context: Annotated[str | None, typer.Option(metavar="TEXT", help="Its new note; '' for none.")] = None,
    subject: opt.Subject = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Change a label's text, time, length or note.

    The change reaches the history, the search and later exports, and importing again does not undo it.
    Recordings are never rewritten, so a replay shows the old label, as do saved reports and conversations.

    Examples:
      neuro label cofee
      neuro labels edit "$(neuro labels label:cofee | jq .id)" coffee
    """
    output, when = Output(json, text), {} if at is None else moment(at)
    if not words and (at, duration, context) == (None, None, None):
        raise UsageError("usage", "there is nothing to change", "Give a text, --at, --duration or --context.")
    if "offset" in when:
        raise UsageError("bad-time", f"{at!r} is no time of day", "Write it like 14:05 or 'yesterday 9:00'.")
    new = " ".join(words) if words else None
    edited = labels.edit_label(
        id, new, duration=opt.seconds(duration), context=context, subject=subject, **when
    )
    output.emit_table([edited], label_list)


@app.command()
def remove(
    ids: Annotated[list[int], typer.Argument(metavar="ID...", help="As neuro labels shows them.")],
    subject: opt.Subject = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Remove labels from the history, the search and later exports.

    Examples:
      neuro label oops
      neuro labels remove "$(neuro labels label:oops | jq .id)"
    """
    Output(json, text).emit_table(
        labels.remove_labels(ids, subject), lambda gone: label_list([one["label"] for one in gone], "removed")
    )
