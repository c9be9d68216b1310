import math
from typing import Annotated

import typer

from neurocli.api.stim import Sender
from neurocli.cli import options as opt
from neurocli.cli.input import Input, run, stdin_is_piped
from neurocli.cli.output import Output
from neurocli.errors import UsageError

app = opt.new_app("Send pulses. Every one passes a gate, which logs it first.")


@app.callback()
def stim() -> None:
    pass


@app.command()
def send(
    target: Annotated[str, typer.Option(metavar="NAME", help="Where the pulse goes.")] = "log",
    now: Annotated[bool, typer.Option("--now", help="Send one pulse, and read no triggers.")] = False,
    param: Annotated[
        list[str] | None,
        typer.Option("--param", "-p", metavar="NAME=VALUE", help="A parameter of the pulse."),
    ] = None,
    pass_all: opt.Pass = False,
    session: opt.Session = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Send a pulse for each trigger on stdin.

    Examples:
      neuro stream --for 20s | neuro metrics | neuro when 'alpha > 0.4' --for 2s | neuro stim send
      neuro stim send --now -p label=test
    """
    output = Output(json, text)
    sender = Sender(target, {name: _value(v) for name, v in opt.pairs(param, "-p").items()}, session)
    if now:
        output.emit(sender.send_now())
        sender.finish()
    elif stdin_is_piped():
        run(sender, Input("-"), output, pass_all)
    else:
        raise UsageError(
            "usage",
            "stim send fires for triggers on stdin, and has none",
            "For one pulse: neuro stim send --now",
        )


def _value(text: str) -> str | float:
    try:
        return float(text) if math.isfinite(float(text)) else text
    except ValueError:
        return text
