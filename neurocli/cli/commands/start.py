from typing import Annotated

import typer

from neurocli.api import sessions
from neurocli.api.files import with_reading
from neurocli.cli import options as opt
from neurocli.cli.output import Output
from neurocli.config import default_source
from neurocli.errors import NeuroError, UsageError
from neurocli.records.durations import format_duration
from neurocli.records.notices import tell, warn
from neurocli.sources.spec import parse_speed
from neurocli.stages.base import parse_pairs
from neurocli.stages.baseline import load_baseline
from neurocli.views.progress import progress_bar

app = opt.new_app()


@app.command(context_settings={"ignore_unknown_options": True})  # so that a board id may be -1
@opt.reads_files
def start(
    reading: dict[str, str],
    source: Annotated[
        str | None,
        typer.Argument(metavar="SOURCE", help="sim, a file, muse, lsl:NAME, or a board from neuro devices."),
    ] = None,
    option: opt.SourceOptions = None,
    wait: Annotated[
        str | None, opt.duration_option(help="Keep trying for this long if the device is not there.")
    ] = None,
    markers: Annotated[
        list[str] | None,
        typer.Option(metavar="lsl:NAME", help="Join this LSL marker stream as labels. It may come later."),
    ] = None,
    band: Annotated[
        str | None, typer.Option(metavar="LO-HI", help="Band-pass before measuring, in Hz.")
    ] = None,
    highpass: Annotated[float | None, typer.Option(metavar="HZ", help="High-pass before measuring.")] = None,
    lowpass: Annotated[float | None, typer.Option(metavar="HZ", help="Low-pass before measuring.")] = None,
    notch: Annotated[
        list[str] | None,
        typer.Option(metavar="HZ", help="A further notch. Mains hum is always removed."),
    ] = None,
    reference: Annotated[
        str | None,
        typer.Option(metavar="average|A,B", help="Re-reference to the mean of these before measuring."),
    ] = None,
    speed: opt.Speed = None,
    loop: opt.Loop = False,
    paused: Annotated[bool, typer.Option("--paused", help="Hold a file until neuro player resume.")] = False,
    subject: opt.Subject = None,
    session: opt.Session = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Start a session on a headset, a file or the simulator. It lasts until neuro stop.

    Starting the same source again succeeds. A board takes its serial port, IP address, or Bluetooth address
    or name after a colon.

    With -o, a board takes streams and BrainFlow's parameters: serial_port, mac_address, serial_number,
    timeout, other_info, master_board, ip_protocol, ip_address, ip_port and file (the last three also with
    _aux and _anc). LSL takes timeout (5 s, at most 30). For the simulator's options, see neuro replay --help.

    Examples:
      neuro start sim
      neuro start cyton:/dev/ttyUSB0 --wait 2m --highpass 1 --reference average
      neuro start lsl:Muse --markers lsl:PsychoPy
      neuro start night.edf --speed 10 --loop -s night
    """
    output = Output(json, text)
    source = source or default_source()
    if not source or (source.startswith("-") and not source[1:].isdigit()):
        problem = f"no such option: {source}" if source else "start needs a source"
        raise UsageError(
            "usage", problem, "Try the simulator: neuro start sim. For headsets, see: neuro devices"
        )
    filters = {
        "band": band,
        "highpass": highpass,
        "lowpass": lowpass,
        "notch": notch or None,
        "reference": reference,
    }
    told: set[str] = set()

    def on_retry(reason: str) -> None:
        if reason not in told:
            told.add(reason)
            tell(f"neuro: {reason}; trying again for up to {format_duration(opt.seconds(wait) or 0)}")

    with progress_bar(f"Connecting to {source}"):
        status = sessions.start(
            source,
            session,
            options=with_reading(parse_pairs(option), reading),
            speed=parse_speed(speed or 1),
            loop=loop,
            paused=paused,
            subject=subject,
            wait=opt.seconds(wait) or 0,
            on_retry=on_retry,
            markers=markers or (),
            filters={key: value for key, value in filters.items() if value is not None},
        )
    if status["already_running"] and (speed or loop or paused):
        tell("neuro: that session was already running, and is left as it was; see neuro player")
    output.emit(status)
    try:
        load_baseline({"streams": {}, **status})
    except NeuroError as error:
        warn(f"{error.message}. {error.hint}")
