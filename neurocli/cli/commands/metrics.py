from typing import Annotated

import typer

from neurocli.cli import options as opt
from neurocli.cli.input import Input, run
from neurocli.cli.output import Output
from neurocli.records.durations import parse_duration
from neurocli.stages.metrics import Metrics

app = opt.new_app()


@app.command()
@opt.reads_files
def metrics(
    reading: dict[str, str],
    file: opt.File = None,
    window: Annotated[str, opt.duration_option(help="How much signal each record looks at.")] = "2s",
    hop: Annotated[str, opt.duration_option(help="The time from one record to the next.")] = "0.5s",
    only: Annotated[str | None, typer.Option(metavar="A,B", help="Just these metrics.")] = None,
    pass_all: opt.Pass = False,
    session: opt.Session = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Measure the power in five bands, overall and per channel. A flat or railed channel gives null.

    Examples:
      neuro stream --for 5s | neuro metrics --hop 0.1
      neuro metrics sample.jsonl --window 4 --hop 1 | jq .channels.TP9.alpha
    """
    keys = [key.strip() for key in only.split(",")] if only is not None else None
    stage = Metrics(parse_duration(window), parse_duration(hop), keys)
    run(stage, Input(file, reading, session), Output(json, text), pass_all)
