from typing import Annotated

import typer

from neurocli.cli import options as opt
from neurocli.cli.input import Input, run
from neurocli.cli.output import Output
from neurocli.records.durations import parse_duration
from neurocli.stages.choices import parse_band, parse_names
from neurocli.stages.psd import Psd

app = opt.new_app()


@app.command()
@opt.reads_files
def psd(
    reading: dict[str, str],
    file: opt.File = None,
    window: Annotated[str, opt.duration_option(help="How much EEG each spectrum looks at.")] = "2s",
    hop: Annotated[str, opt.duration_option(help="The time from one spectrum to the next.")] = "1s",
    segment: Annotated[str, opt.duration_option(help="Welch's segments: 2s resolves 0.5 Hz.")] = "2s",
    band: Annotated[str | None, typer.Option(metavar="LO-HI", help="Only these frequencies, in Hz.")] = None,
    pick: Annotated[
        str | None, typer.Option(metavar="A,B", help="Only these channels, in this order.")
    ] = None,
    summary: Annotated[
        bool, typer.Option("--summary", help="One mean spectrum, at the end or on Ctrl-C.")
    ] = False,
    pass_all: opt.Pass = False,
    session: opt.Session = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Measure the power spectrum of each channel, in µV²/Hz. A bad channel gives null.

    Examples:
      neuro psd sample.jsonl --summary --band 1-45 --text
      neuro stream --for 5s | neuro psd --pick TP9 | jq -c --unbuffered '.power // empty'
    """
    lengths = parse_duration(window), parse_duration(hop), parse_duration(segment)
    stage = Psd(*lengths, None if band is None else parse_band(band), parse_names(pick), summary)
    output = Output(json, text)
    try:
        run(stage, Input(file, reading, session), output, pass_all)
    except KeyboardInterrupt:
        output.emit_all(stage.flush())
        raise
