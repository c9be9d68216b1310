from typing import Annotated

import typer

from neurocli.api.streams import selection, subscribe_lines
from neurocli.cli import options as opt
from neurocli.cli.output import Output
from neurocli.daemon.wire import RING_SECONDS
from neurocli.errors import nearest
from neurocli.records.notices import warn
from neurocli.records.types import DERIVED_TYPES, EVENT_TYPES, SAMPLE_TYPES

app = opt.new_app()
_KNOWN = (*SAMPLE_TYPES, *EVENT_TYPES, *DERIVED_TYPES)


@app.command()
def stream(
    types: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[TYPE]...",
            help="Like eeg, metrics or label. The default is the source's and the events.",
        ),
    ] = None,
    duration: opt.For = None,
    last: Annotated[
        str | None,
        opt.duration_option(help="Give this much of the past (up to 60 s of signal), and end there."),
    ] = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="With --last, go on into the present.")
    ] = False,
    via: Annotated[
        str | None, typer.Option(metavar="NAME", help="Read what was published under this name.")
    ] = None,
    source: opt.Source = None,
    option: opt.SourceOptions = None,
    subject: opt.Subject = None,
    packed: opt.Packed = False,
    session: opt.Session = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Write a session's records as they arrive. Saved to a file, they are a recording.

    Examples:
      neuro stream --for 2s
      neuro stream metrics --for 5s | jq -c --unbuffered '.alpha // empty'
      neuro stream --last 10s | neuro metrics
    """
    output = Output(json, text)
    kinds = [kind for given in types or () for kind in given.split(",") if kind]
    for kind in set(kinds) - set(_KNOWN):
        guess = nearest(kind, _KNOWN)
        warn(f"neuro itself makes no {kind!r} records" + (f"; did you mean {guess!r}?" if guess else ""))
    past, length = opt.seconds(last) or 0.0, opt.seconds(duration)
    if past > RING_SECONDS and not (kinds and set(kinds) <= set(EVENT_TYPES)):
        warn(f"only the last {RING_SECONDS:g} s of signal are kept; events go back further")
    if last is not None and length is None and not follow:
        length = 0.0
    wanted = selection(kinds, via, length, packed)
    output.emit_lines(subscribe_lines(wanted, session, past, source, opt.pairs(option, "-o"), subject))
