from contextlib import closing
from typing import Annotated

import typer

from neurocli.api.importing import import_files
from neurocli.cli import options as opt
from neurocli.cli.output import Output, report_files
from neurocli.views.progress import progress_bar

app = opt.new_app()


@app.command()
@opt.reads_files
def import_(
    reading: dict[str, str],
    files: Annotated[list[str], typer.Argument(metavar="FILE…", help="Recordings, or folders to search.")],
    subject: opt.Subject = None,
    task: Annotated[
        str | None, typer.Option(metavar="NAME", help="The task, if the file does not say.")
    ] = None,
    run: Annotated[str | None, typer.Option(metavar="N", help="The run, if the file does not say.")] = None,
    jobs: Annotated[
        int | None,
        typer.Option("--jobs", "-j", metavar="N", help="Files at a time. The default is all cores."),
    ] = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Add recordings to the history, each once. The files stay where they are.

    Each file gives an `imported` record, whose outcome says whether it was new. If a file fails, the rest
    finish, and the exit status is 1.

    Afterwards, neuro session FILE and neuro compare use what is stored, unless the file or the options
    change.

    Examples:
      neuro import sample.jsonl
      neuro import sample.jsonl --subject 01 --task rest --run 1
    """
    output = Output(json, text)
    with progress_bar("Importing") as update:

        def progress(done: float, total: int) -> None:
            update(done, total, f"of {total} file(s)")

        with closing(import_files(files, subject, task, run, reading, jobs, progress)) as records:
            report_files(records, output)
