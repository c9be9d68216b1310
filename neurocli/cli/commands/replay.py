import os
import stat
from typing import Annotated

import typer

from neurocli.api import files
from neurocli.cli import options as opt
from neurocli.cli.output import Output
from neurocli.sources.spec import parse_source, parse_speed

app = opt.new_app()


@app.command()
@opt.reads_files
def replay(
    reading: dict[str, str],
    file: Annotated[str, typer.Argument(metavar="FILE", help="A recording, or sim.")],
    speed: opt.Speed = None,
    loop: opt.Loop = False,
    duration: opt.For = None,
    chunk: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="At most this many samples a record.")
    ] = None,
    option: opt.SourceOptions = None,
    packed: opt.Packed = False,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Play a file or the simulator into a pipe, at its own pace or any other. It needs no daemon.

    Examples:
      neuro replay sim --for 60s > sample.jsonl
      neuro replay sample.jsonl --speed max | neuro metrics | jq '.alpha // empty'
    """
    output = Output(json, text, packed)
    is_sim = file.partition(":")[0] == "sim"
    makes_a_sample = is_sim and duration is not None and stat.S_ISREG(os.fstat(1).st_mode)
    pace = parse_speed(speed or ("max" if makes_a_sample else 1))
    spec = parse_source(file, opt.pairs(option, "-o") | reading, pace, loop, boards=False)
    output.emit_all(files.replay(spec, opt.seconds(duration), chunk))
