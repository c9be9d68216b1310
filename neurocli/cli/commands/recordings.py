from typing import Annotated

import typer

from neurocli.api import history as api
from neurocli.cli import options as opt
from neurocli.cli.output import Output, report_files
from neurocli.errors import UsageError
from neurocli.views.progress import progress_bar
from neurocli.views.sessions import catalogue_table

app = opt.new_app()
Subject = Annotated[str | None, typer.Option(metavar="ID", help="Only this person's.")]
Task = Annotated[str | None, typer.Option(metavar="NAME", help="Only those of this task.")]
Run = Annotated[str | None, typer.Option(metavar="N", help="Only those of this run.")]


@app.callback(invoke_without_command=True)
def recordings(
    context: typer.Context,
    subject: Subject = None,
    task: Task = None,
    run: Run = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """List what was recorded or imported, by subject, task and run.

    Examples:
      neuro recordings
      neuro recordings --subject 01 --task rest
    """
    if not context.invoked_subcommand:
        Output(json, text).emit_table(api.recordings(subject, task, run), catalogue_table)
    elif any(context.params.values()):
        raise UsageError(
            "usage", "options go after export", "For example: neuro recordings export copy --subject 01"
        )


@app.command()
def export(
    folder: Annotated[
        str, typer.Argument(metavar="FOLDER", help="A new folder, or an earlier export to update.")
    ],
    subject: Subject = None,
    task: Task = None,
    run: Run = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Write a copy that neuro-mcp opens: its database, and an annotated FIF file of each recording.

    Start neuro-mcp with the DATABASE_URL that it prints. Run it again to add new recordings, or after moving
    the folder; annotations made in neuro-mcp stay. Recordings that are gone, hold no raw signal or are
    Parquet are left out.

    Examples:
      neuro import sample.jsonl && neuro recordings export for-neuro-mcp
    """
    output = Output(json, text)
    with progress_bar("Exporting") as update:
        report_files(api.export_catalogue(folder, subject, task, run, update), output)
