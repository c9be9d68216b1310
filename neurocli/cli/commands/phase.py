from typing import Annotated

import typer

from neurocli.cli import options as opt
from neurocli.cli.input import Input, run, stdin_is_piped
from neurocli.cli.output import Output
from neurocli.errors import UsageError
from neurocli.records.durations import parse_duration
from neurocli.stages.base import run_stage
from neurocli.stages.choices import parse_band
from neurocli.stages.phase import Phase, Settings, parse_amplitude, parse_angle
from neurocli.stages.phase_score import PhaseScore

app = opt.new_app()


@app.command()
@opt.reads_files
def phase(
    reading: dict[str, str],
    file: opt.File = None,
    band: Annotated[str, typer.Option(metavar="LO-HI", help="The oscillation's band, in Hz.")] = "8-12",
    channel: Annotated[
        str | None, typer.Option(metavar="C", help="A channel, or a Laplacian like C3-FC1,FC5,CP1,CP5.")
    ] = None,
    at: Annotated[str, typer.Option(metavar="DEG", help="The phase: 0 is the peak, 180 the trough.")] = "0",
    lead: Annotated[str, opt.duration_option(help="The least notice that a trigger gives.")] = "70ms",
    min_amplitude: Annotated[
        str, typer.Option(metavar="UV|P%", help="In µV, or as a running percentile; 0 turns it off.")
    ] = "50%",
    min_interval: Annotated[str | None, opt.duration_option(help="The least time between pulses.")] = None,
    evaluate: Annotated[
        bool, typer.Option("--evaluate", help="Score the triggers for FILE against zero-phase filtering.")
    ] = False,
    pass_all: opt.Pass = False,
    session: opt.Session = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Forecast an oscillation from its past, and write triggers timed to one phase of it.

    Examples:
      neuro stream --for 10s | neuro phase --band 8-12 --channel TP9 --at 0 | neuro stim send
      neuro phase sample.jsonl --channel TP9-AF7,AF8 --at 180 --min-interval 1s
      neuro phase --evaluate sample.jsonl --band 8-12 --channel TP9 --lead 20ms
    """
    settings = Settings(
        parse_band(band),
        channel,
        parse_angle(at),
        parse_duration(lead),
        *parse_amplitude(min_amplitude),
        opt.seconds(min_interval) or 0.0,
    )
    source, output = Input(file, reading, session), Output(json, text)
    if not evaluate:
        run(Phase(settings), source, output, pass_all)
        return
    if pass_all:
        raise UsageError("usage", "--evaluate passes nothing on", "Leave out --pass.")
    if file is None and not stdin_is_piped():
        raise UsageError("usage", "--evaluate needs a recording", "Name one: neuro phase --evaluate FILE")
    stage = PhaseScore(settings)
    with source.open() as records:
        output.emit_all(record for record in run_stage(stage, records) if record["type"] == "phase_score")
