from typing import Annotated

import typer

from neurocli.cli import options as opt
from neurocli.cli.input import Input, run, stdin_has_data, stdin_is_piped
from neurocli.cli.output import Output
from neurocli.errors import UsageError
from neurocli.stages.sleep.model import forest
from neurocli.stages.sleep.night import Choice

app = opt.new_app()


@app.command()
@opt.reads_files
def sleep(
    reading: dict[str, str],
    ref: Annotated[
        str | None,
        typer.Argument(
            metavar="[REF]",
            help="A file, a session's id, last, last-night, 7d… Without one: stdin if piped, else last night.",
        ),
    ] = None,
    live: Annotated[
        bool, typer.Option("--live", help="Stage each epoch as it ends, from a file, stdin or the session.")
    ] = False,
    channel: Annotated[
        str | None, typer.Option(metavar="NAME", help="The EEG to stage from, like C3, or C3-M2 to subtract.")
    ] = None,
    eog: Annotated[str | None, typer.Option(metavar="NAME", help="The EOG, if not the first.")] = None,
    emg: Annotated[str | None, typer.Option(metavar="NAME", help="The chin's EMG.")] = None,
    eeg_only: Annotated[bool, typer.Option("--eeg-only", help="Leave out the EOG and EMG.")] = False,
    pass_all: opt.Pass = False,
    subject: opt.Subject = None,
    session: opt.Session = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Stage sleep in 30 s epochs with YASA's model: a hypnogram and the night's figures.

    Examples:
      neuro replay sim --speed max --for 5m | neuro sleep
      neuro replay sim --speed max --for 2m | neuro sleep --live | neuro when 'stage == "N3"'
    """
    output, choice = Output(json, text), Choice(channel, eog, emg, eeg_only)
    if (eog or emg) and (live or eeg_only):
        flag = "--live" if live else "--eeg-only"
        raise UsageError("usage", f"{flag} uses the EEG alone", "Leave out --eog and --emg.")
    if (pass_all or session) and not live:
        raise UsageError(
            "usage", "--pass and --session go with --live", "Add --live, or name a REF like last."
        )
    forest()
    if live:
        _live(Input(ref, reading, session), channel, pass_all, output)
    else:
        _with_hindsight(ref, reading, subject, choice, output)


def _live(source: Input, channel: str | None, pass_all: bool, output: Output) -> None:
    from neurocli.api.sleep import session_epochs
    from neurocli.stages.sleep.live import LiveSleep

    if source.file or source.reading or channel or pass_all or stdin_is_piped():
        run(LiveSleep(channel), source, output, pass_all)
    else:
        output.emit_all(session_epochs(source.session))


def _with_hindsight(
    ref: str | None, reading: dict[str, str], subject: str | None, choice: Choice, output: Output
) -> None:
    from neurocli.api import sleep as api
    from neurocli.views.progress import progress_bar

    if ref == "-" or (ref is None and stdin_is_piped() and stdin_has_data()):
        with Input("-", reading).open() as given:
            records = api.sleep_of(given, "stdin", choice)
    else:
        with progress_bar("Staging") as update:
            records = api.sleep(ref, subject=subject, reading=reading, choice=choice, progress=update)
    if output.drawn:
        from neurocli.views.sleep import sleep_pages

        output.terminal.console.print(sleep_pages(records, output.terminal.console.width))
    else:
        output.emit_all(records)
