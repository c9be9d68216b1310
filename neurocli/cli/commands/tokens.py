from typing import Annotated

import typer

from neurocli.cli import options as opt
from neurocli.cli.input import Input, run
from neurocli.cli.output import Output
from neurocli.records.durations import parse_duration
from neurocli.stages.choices import parse_names
from neurocli.stages.tokens import Tokens

app = opt.new_app()


@app.command()
@opt.reads_files
def tokens(
    reading: dict[str, str],
    file: opt.File = None,
    window: Annotated[str, opt.duration_option(help="How much EEG each record looks at.")] = "1s",
    hop: Annotated[str, opt.duration_option(help="The time from one record to the next.")] = "0.5s",
    levels: Annotated[int, typer.Option(metavar="N", help="Steps of power for each channel and band.")] = 8,
    floor: Annotated[
        float, typer.Option(metavar="DB", help="Where the lowest step begins; 0 is 1 µV².")
    ] = -20,
    ceiling: Annotated[float, typer.Option(metavar="DB", help="Where the highest step ends.")] = 20,
    bands: Annotated[
        str | None, typer.Option(metavar="A,B", help="Only these bands, like theta,alpha.")
    ] = None,
    pick: Annotated[
        str | None, typer.Option(metavar="A,B", help="Only these channels, in this order.")
    ] = None,
    flat: Annotated[
        bool, typer.Option("--flat", help="One list a window, not one for each channel.")
    ] = False,
    pass_all: opt.Pass = False,
    session: opt.Session = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Turn band power into integers for a sequence model. The header has the vocabulary.

    Examples:
      neuro stream --for 5s | neuro tokens --bands theta,alpha --levels 16 --ceiling 40
      neuro filter sample.jsonl | neuro tokens --flat | jq 'select(.type == "tokens") | .tokens[]'
    """
    lengths = parse_duration(window), parse_duration(hop)
    stage = Tokens(*lengths, levels, (floor, ceiling), parse_names(bands), parse_names(pick), flat)
    run(stage, Input(file, reading, session), Output(json, text), pass_all)
