from typing import Annotated

from neurocli.cli import options as opt
from neurocli.cli.input import Input
from neurocli.cli.output import Output
from neurocli.records.durations import parse_duration
from neurocli.stages.base import run_stage
from neurocli.stages.quality import Quality

app = opt.new_app()


@app.command()
@opt.reads_files
def quality(
    reading: dict[str, str],
    file: opt.File = None,
    window: Annotated[str, opt.duration_option(help="How much EEG each record looks at.")] = "2s",
    hop: Annotated[str, opt.duration_option(help="The time from one record to the next.")] = "0.5s",
    pass_all: opt.Pass = False,
    session: opt.Session = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Say whether each electrode is good, noisy, flat or railed, with its mains and artefact shares.

    Examples:
      neuro stream --for 5s | neuro quality
      neuro quality sample.jsonl --hop 2 | jq -c '.channels | map_values(.state)'
      neuro quality sample.jsonl | neuro when 'quality < 0.75' --for 2s
    """
    stage = Quality(parse_duration(window), parse_duration(hop))
    with Input(file, reading, session).open() as given:
        Output(json, text).emit_all(run_stage(stage, given, pass_all))
