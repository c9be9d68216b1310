from typing import Annotated

import typer

from neurocli.api import emotiv
from neurocli.cli import options as opt
from neurocli.cli.output import Output
from neurocli.stages.base import parse_pairs

app = opt.new_app("Train an Emotiv headset's mental command.")


@app.callback()
def _group() -> None:
    """Keeps `train` a subcommand, although it is the only one."""


@app.command()
def train(
    profile: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Created if need be. Default: the config's, else neuro."),
    ] = None,
    headset: Annotated[str | None, typer.Option(metavar="ID", help="Needed if there are several.")] = None,
    rounds: Annotated[int, typer.Option(min=1, max=20, help="How often each action is trained.")] = 3,
    rest: Annotated[str | None, opt.duration_option(help="The time to get ready for each round.")] = "3s",
    option: opt.SourceOptions = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Train neutral and push in turn, and save the profile. Stop any session on the headset first.

    A round takes about 8 s, and is tried up to three times. The profile is saved only at the end. Load it
    with neuro start emotiv -o profile=NAME.

    Examples:
      neuro emotiv train
      neuro emotiv train --profile desk --rounds 5
    """
    options = parse_pairs(option, "-o") | ({"profile": profile} if profile else {})
    Output(json, text).emit_all(emotiv.train(headset, options, rounds, opt.seconds(rest) or 0))
