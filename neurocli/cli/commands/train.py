from typing import Annotated

import typer

from neurocli.api import training
from neurocli.cli import options as opt
from neurocli.cli.output import Output
from neurocli.errors import UsageError
from neurocli.records.notices import warn
from neurocli.stages.base import parse_names
from neurocli.views.decoders import decoder_page, decoder_table
from neurocli.views.progress import progress_bar

app = opt.new_app()


@app.command()
@opt.reads_files
def train(
    reading: dict[str, str],
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="What to call the decoder.")] = None,
    refs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[REF…]", help="Files or stretches with labels; or CLASS=REF, all of one class."
        ),
    ] = None,
    labels: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="The labels to tell apart, which become its classes."),
    ] = None,
    kind: Annotated[
        str | None, typer.Option(metavar="K", help="state or evoked, if not as the labels' lengths suggest.")
    ] = None,
    window: Annotated[
        str | None,
        opt.duration_option("--window", help="How much EEG a decision looks at: 2s, or 0.8s if evoked."),
    ] = None,
    listing: Annotated[bool, typer.Option("--list", help="List the decoders.")] = False,
    show: Annotated[bool, typer.Option("--show", help="Show how the decoder NAME did.")] = False,
    delete: Annotated[bool, typer.Option("--delete", help="Remove the decoder NAME.")] = False,
    subject: opt.Subject = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Train a decoder on your own labels, and say whether it beats chance. `neuro decode` then runs it.

    Labels of 1 s or more, or 8 s or more apart, make a state decoder; others make an evoked one. The first
    recording sets the channels, at most 128. The first half second of each block is skipped, as are windows
    with a bad channel. If most blocks in the history have no raw EEG, it learns from the stored metrics, and
    says so.

    Training under the same name replaces a decoder. If the old one was usable and the new one is not, the old
    one is kept as NAME.previous.

    Examples:
      neuro train eyes sample.jsonl --labels 'eyes open,eyes closed'
      neuro train --list
      neuro train --show eyes
      neuro train --delete eyes
    """
    output = Output(json, text)
    if listing + show + delete + bool(refs or labels or kind or window or reading) > 1 or (listing and name):
        raise UsageError(
            "usage", "training, --list, --show and --delete exclude each other", "Give one of them."
        )
    if listing:
        return output.emit_table(training.decoders(subject), decoder_table)
    if name is None:
        raise UsageError(
            "usage", "train needs NAME", "For example: neuro train hands run1.edf --labels T1,T2"
        )
    if delete:
        return output.emit(training.delete(name, subject))
    if show:
        record = training.show(name, subject)
    else:
        classes = parse_names(",".join(labels)) if labels else None
        with progress_bar(f"Training {name}") as update:
            record = training.train(
                name, refs or [], classes, kind, subject, reading, update, opt.seconds(window)
            )
        for message in () if output.drawn else record["warnings"]:
            warn(message)
    return output.emit_table([record], decoder_page)
