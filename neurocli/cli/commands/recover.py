from typing import Annotated

import typer

from neurocli.api import recording
from neurocli.cli import options as opt
from neurocli.cli.output import Output
from neurocli.errors import Exit, NeuroError, UsageError, unexpected
from neurocli.formats.captures import Capture
from neurocli.records.durations import format_duration
from neurocli.records.notices import tell
from neurocli.records.types import Record
from neurocli.views.progress import progress_bar

app = opt.new_app()


@app.command()
def recover(
    file: Annotated[
        str | None,
        typer.Argument(metavar="[FILE]", help="One capture, or any JSON Lines file that was cut short."),
    ] = None,
    only_list: Annotated[bool, typer.Option("--list", help="Show what waits, and change nothing.")] = False,
    to: Annotated[
        str | None, typer.Option(metavar="TARGET", help="Finish FILE here instead, in any format.")
    ] = None,
    force: opt.Force = False,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Finish recordings that a crash, a power cut or a full disk interrupted.

    Recordings that are still being written are left alone. If one fails, the rest finish, and the exit status
    is 1.

    A .jsonl that was cut short loses its incomplete last line, in place. What can be read of a cut .jsonl.gz
    goes to NAME.recovered.jsonl.gz. Give a capture as FILE if it was moved, or is from another home.

    Examples:
      neuro recover
      neuro recover --list
      neuro recover night.edf.capture.jsonl --to night.fif
    """
    output = Output(json, text)
    if to and not file:
        raise UsageError("usage", "--to needs the FILE to finish", "They are listed by: neuro recover --list")
    if only_list and file:
        raise UsageError("usage", "--list takes no FILE", "To look into one, use: neuro inspect FILE")
    waiting = recording.waiting(file)
    if not waiting:
        tell("neuro: nothing to recover: no recording was interrupted")
    failed = False
    for capture in waiting:
        try:
            output.emit(recording.describe(capture) if only_list else _recover(capture, to, force))
        except BrokenPipeError:
            raise
        except Exception as error:
            if file:
                raise
            failed = True
            _report(capture, error if isinstance(error, NeuroError) else unexpected(error), output)
    if failed:
        raise typer.Exit(Exit.FAILED)


def _recover(capture: Capture, to: str | None, force: bool) -> Record:
    with progress_bar(f"Recovering {capture.target.name}") as update:
        return recording.recover(capture, to, force, lambda done: update(done, None, format_duration(done)))


def _report(capture: Capture, error: NeuroError, output: Output) -> None:
    tell(f"neuro: {capture.path} is not recovered: {error.message}")
    tell(f"  {error.hint} To finish it elsewhere: neuro recover FILE --to TARGET")
    if not output.drawn:
        output.emit({**error.to_record(), "capture": str(capture.path)})
