from typing import Annotated

import typer

from neurocli.api.history import stretch_of
from neurocli.api.inputs import Source, stdin_has_data, stdin_is_piped
from neurocli.api.plot_data import View
from neurocli.cli import options as opt
from neurocli.cli.output import Output
from neurocli.errors import NeuroError, UsageError, nearest, suggest
from neurocli.records.notices import warn
from neurocli.stages.choices import parse_band
from neurocli.views.progress import progress_bar

app = opt.new_app()
_WHAT = (
    "KIND is traces, spectrum, spectrogram, metrics, erp, hypnogram, comparison, umap, trend or decoder. "
    "REF is a file, an id, last, label:TEXT, today… Without one: stdin if piped, else last."
)


@app.command()
@opt.reads_files
def plot(
    reading: dict[str, str],
    words: Annotated[list[str] | None, typer.Argument(metavar="[KIND] [REF…]", help=_WHAT)] = None,
    path: Annotated[
        str | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="A .png, .svg or .html. By default, a new PNG here."
        ),
    ] = None,
    pick: Annotated[str, typer.Option(metavar="A,B", help="The channels to draw.")] = "",
    only: Annotated[str, typer.Option(metavar="A,B", help="The metrics or groups to draw.")] = "",
    band: Annotated[str | None, typer.Option(metavar="LO-HI", help="The frequencies to draw, in Hz.")] = None,
    skip: Annotated[str | None, opt.duration_option("--skip", help="Begin this far into the data.")] = None,
    duration: opt.For = None,
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="In place of the usual heading.")] = None,
    force: opt.Force = False,
    subject: opt.Subject = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Draw a pipe, a file or a stretch of the history as PNG, SVG or HTML.

    A pipe may bring samples, or the output of psd, metrics, epochs --average, sleep, compare, umap, trend or
    train. Ctrl-C ends a live pipe and draws what has come.

    Without a KIND, one stretch gets metrics, two get a comparison, and a period with sessions on three days
    or more gets a trend. Without a REF, comparison and umap take last~1 and last, and trend takes 8w. An erp
    is the mean from -0.2 to 0.8 s around each label, at 1-30 Hz. For decoder, REF is its name.

    For how many channels and labels it draws, see: neuro help limits

    Examples:
      neuro replay sim --speed max --for 10 | neuro plot -o traces.png
      neuro replay sim --speed max --for 1m | neuro metrics | neuro plot --only alpha -o alpha.svg
      neuro plot spectrum before.edf after.edf
    """
    from neurocli.views.plots import KINDS, saved_line, write_plot

    output, references = Output(json, text), list(words or ())
    kind = references.pop(0).lower() if references and references[0].lower() in KINDS else None
    if (
        not kind
        and references
        and references[0].isalpha()
        and nearest(references[0], KINDS)
        and not _is_known(references[0], subject)
    ):
        raise UsageError(
            "usage", f"there is no kind of plot {references[0]!r}", suggest(references[0], KINDS, "Kinds")
        )
    view = View(
        _names(pick),
        _names(only),
        parse_band(band) if band else None,
        opt.seconds(skip) or 0.0,
        opt.seconds(duration),
    )
    if references == ["-"] or (not references and stdin_is_piped() and stdin_has_data()):
        with Source("-", reading).open(needs_header=False) as records:
            record = write_plot(kind, records, path, view=view, title=title, force=force)
    else:
        with progress_bar("Plotting") as update:
            record = write_plot(
                kind,
                references,
                path,
                view=view,
                title=title,
                force=force,
                subject=subject,
                reading=reading,
                progress=update,
            )
    for warning in record["warnings"]:
        warn(warning)
    output.emit_table([record], saved_line)


def _is_known(reference: str, subject: str | None) -> bool:
    try:
        with stretch_of(reference, subject):
            return True
    except NeuroError:
        return False


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]
