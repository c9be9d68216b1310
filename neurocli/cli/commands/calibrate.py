from typing import Annotated

import typer

from neurocli.api import calibration
from neurocli.cli import options as opt
from neurocli.cli.output import Output
from neurocli.errors import NeuroError, UsageError
from neurocli.records.durations import parse_duration
from neurocli.records.notices import tell, warn
from neurocli.records.types import Record
from neurocli.views.feedback import file_block, spoken_block

app = opt.new_app()


@app.command()
@opt.reads_files
def calibrate(
    reading: dict[str, str],
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="[OPEN CLOSED]", help="Two recordings. Without them: the session, guided."),
    ] = None,
    eyes_open: Annotated[
        str | None, typer.Option("--open", metavar="FILE", help="The recording with eyes open.")
    ] = None,
    eyes_closed: Annotated[
        str | None, typer.Option("--closed", metavar="FILE", help="The recording with eyes closed.")
    ] = None,
    duration: Annotated[
        str | None, opt.duration_option("--for", help="The length of each guided block; 60s by default.")
    ] = None,
    show: Annotated[bool, typer.Option("--show", help="Show the subject's baselines.")] = False,
    reset: Annotated[bool, typer.Option("--reset", help="Remove the subject's baselines.")] = False,
    subject: opt.Subject = None,
    session: opt.Session = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Store a personal baseline and alpha peak, from rest with eyes open and closed. Scores then follow it.

    The guided form labels both blocks, which may be 5 s to 10 minutes long, and rings the bell when you may
    open your eyes. Of a file, the first 10 minutes count. Nothing is stored after an interrupt, a pause or a
    headset's stall, or if no posterior electrode is clean for a fifth of each block.

    An electrode that was bad during calibration does not count in the scores afterwards. `stress` is centred
    only if the eyes-open block had 30 s of a clear pulse.

    Examples:
      neuro calibrate --for 5s
      neuro calibrate sample.jsonl sample.jsonl --subject trial
      neuro calibrate --show --subject trial
      neuro calibrate --reset --subject trial
    """
    output = Output(json, text)
    pair = _pair(files or [], eyes_open, eyes_closed)
    if show + reset + bool(pair) + (duration is not None) > 1:
        raise UsageError("usage", "files, --for, --show and --reset exclude each other", "Give one of them.")
    if reading and not pair:
        raise UsageError("usage", f"--{next(iter(reading))} describes a file", "Name OPEN and CLOSED.")
    if reset:
        output.emit(calibration.forget(subject, session))
    elif show:
        if not (stored := calibration.baselines(subject, session)):
            raise NeuroError("no-baseline", "this subject has no baseline", "Make one with: neuro calibrate")
        output.emit_all(stored)
    else:
        if pair:
            result = calibration.calibrate_files(pair[0], pair[1], subject, file_block, session, **reading)
        else:
            result = _guided(session, duration, subject)
        output.emit(result)
        for doubt in result["warnings"]:
            warn(doubt)


def _pair(files: list[str], eyes_open: str | None, eyes_closed: str | None) -> list[str]:
    pair = [name for name in (eyes_open, *files, eyes_closed) if name is not None]
    if len(pair) not in (0, 2) or "-" in pair:
        raise UsageError(
            "usage",
            "calibrate takes two files, or none",
            "Name the one with eyes open, then the one with eyes closed.",
        )
    return pair


def _guided(session: str | None, duration: str | None, subject: str | None) -> Record:
    seconds = calibration.BLOCK_SECONDS if duration is None else parse_duration(duration)
    try:
        return calibration.calibrate_session(session, seconds, subject, lambda e: spoken_block(e, seconds))
    except KeyboardInterrupt:
        tell("neuro: the calibration was interrupted, so nothing was stored")
        raise
