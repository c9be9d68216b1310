from typing import Annotated, Literal

import typer

from neurocli.cli import options as opt
from neurocli.cli.input import Input
from neurocli.cli.output import Output
from neurocli.errors import UsageError
from neurocli.records.durations import parse_duration
from neurocli.stages.base import run_stage
from neurocli.stages.choices import parse_names
from neurocli.stages.epochs import Epochs, Span

app = opt.new_app()


@app.command()
@opt.reads_files
def epochs(
    reading: dict[str, str],
    file: opt.File = None,
    label: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT", help="Around this label; repeatable. The default is all."),
    ] = None,
    stim: Annotated[bool, typer.Option("--stim", help="Around the pulses that were sent.")] = False,
    sham: Annotated[
        bool, typer.Option("--sham", help="Around the pulses withheld as sham; with --stim, both kinds.")
    ] = False,
    begin: Annotated[str, opt.duration_option("--from", help="The start, counted from the event.")] = "-0.2s",
    end: Annotated[str, opt.duration_option("--to", help="The end, counted from the event.")] = "0.8s",
    baseline: Annotated[
        str, typer.Option(metavar="D..D", help="Subtract this part's mean: before, none, or like -100ms..0.")
    ] = "before",
    reject: Annotated[
        float | None,
        typer.Option(metavar="UV", help="Drop an epoch that spans more µV than this on a channel."),
    ] = None,
    pick: Annotated[
        str | None, typer.Option(metavar="A,B", help="Only these channels, in this order.")
    ] = None,
    average: Annotated[
        bool, typer.Option("--average", help="One mean for each label, at the end or on Ctrl-C.")
    ] = False,
    pass_all: opt.Pass = False,
    session: opt.Session = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Cut the EEG around labels or pulses, and average it into evoked responses.

    Examples:
      neuro filter sample.jsonl --band 1-30 | neuro epochs --average --reject 100 --text
      neuro stream --for 5s | neuro epochs --label tone --from -100ms --to 500ms
    """
    span = _offset(begin), _offset(end)
    stage = Epochs(span, label or (), stim, _baseline(baseline), reject, parse_names(pick), average, sham)
    output = Output(json, text)
    try:
        with Input(file, reading, session).open() as given:
            records = run_stage(stage, given, pass_all)
            if output.drawn and average:  # hundreds of labels would push the averages off the screen
                records = (record for record in records if record["type"] != "label")
            output.emit_all(records)
    except KeyboardInterrupt:
        output.emit_all(stage.flush())
        raise


def _offset(text: str) -> float:
    text = text.strip()
    return (
        -parse_duration(text[1:]) if text.startswith(("-", "−")) else parse_duration(text.removeprefix("+"))
    )


def _baseline(text: str) -> Span | Literal["before"] | None:
    if text in ("before", "none"):
        return "before" if text == "before" else None
    begin, dots, end = text.partition("..")
    if not dots:
        raise UsageError("usage", f"--baseline cannot be {text!r}", "Use before, none, or like -100ms..0.")
    return _offset(begin), _offset(end)
