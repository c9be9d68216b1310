from typing import Annotated

import typer

from neurocli.cli import options as opt
from neurocli.cli.output import Output, write_text
from neurocli.errors import UsageError
from neurocli.records.notices import tell

app = opt.new_app()


@app.command()
@opt.reads_files
def search(
    reading: dict[str, str],
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="[TEXT]", help="Any text. Put -- before text that begins with a dash."),
    ] = None,
    like: Annotated[
        str | None,
        typer.Option(
            metavar="REF", help="Find moments with a signal like this file, label:TEXT, period or id."
        ),
    ] = None,
    graph: Annotated[
        bool, typer.Option("--graph", help="Follow the labels found to similar moments, and to their labels.")
    ] = False,
    dot: Annotated[bool, typer.Option("--dot", help="Write that graph as DOT, for Graphviz.")] = False,
    limit: Annotated[
        int | None,
        typer.Option(
            "--limit", "-k", metavar="N", help="At most this many hits: 10, or 5 a step in a graph."
        ),
    ] = None,
    mode: Annotated[
        str, typer.Option(metavar="M", help="words, meaning, or auto for both where the model is at hand.")
    ] = "auto",
    field: Annotated[str, typer.Option(metavar="F", help="Search labels' text, context, or both.")] = "both",
    reach: Annotated[str, opt.duration_option(help="How far from a moment its labels may be.")] = "1m",
    subject: opt.Subject = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Find labels by their words and meaning, or moments by their signal.

    Nothing in the text is syntax, and its first 2,000 characters count. Words match whatever their case,
    accents or English ending. Your own notes rank above other labels, and each repeat ranks lower. Finding
    nothing is not an error. If no subject is set and every session has one, all are searched.

    --like leaves out the stretch itself and 30 s on each side, and compares simulated signal only with
    simulated signal.

    Examples:
      neuro search anxious
      neuro search --mode words 'eyes closed' -k 3
      neuro search coffee --graph --dot
    """
    output, query, graph = Output(json, text), " ".join(words or ()), graph or dot
    _check(bool(words), like, graph, dot and (json or text))
    k, seconds = (5 if graph else 10) if limit is None else limit, opt.seconds(reach) or 0.0

    from neurocli.api import search as api
    from neurocli.views.progress import progress_bar

    with progress_bar("Searching") as update:
        if like is not None:
            found = api.like(like, k, subject, reach=seconds, reading=reading, progress=update)
        elif graph:
            found = api.graph(
                query, k, mode, subject, k_moments=k, reach=seconds, field=field, progress=update
            )
        else:
            found = api.search_labels(query, k, mode, subject, field=field, progress=update)
    if all(record.get("id") == "query" for record in found):
        nothing = "no other moment in the history is like that" if like else "no label matches that"
        tell(f"neuro: {nothing}")
    if dot or (output.drawn and found):
        from neurocli.views import search as views

        if dot:
            write_text(views.dot(found))
        else:
            output.emit_table(
                found, views.graph_tree if graph else views.moment_table if like else views.label_table
            )
    else:
        output.emit_all(found)


def _check(has_text: bool, like: str | None, graph: bool, formats_clash: bool) -> None:
    if has_text == (like is not None):
        raise UsageError(
            "usage",
            "give either TEXT or --like REF",
            "For example: neuro search anxious, or: neuro search --like 'label:eyes closed'",
        )
    if graph and not has_text:
        raise UsageError(
            "usage", "a graph begins with TEXT, not --like", "For example: neuro search coffee --graph"
        )
    if formats_clash:
        raise UsageError("usage", "--dot contradicts --json and --text", "Give one of them.")
