import os
from typing import Annotated, Any

import typer

from neurocli.api import manual
from neurocli.cli import options as opt
from neurocli.cli import tree
from neurocli.cli.output import Output, write_text
from neurocli.cli.root import load_command, plugin_names
from neurocli.errors import UsageError, suggest
from neurocli.records.types import Record
from neurocli.table import NAMES

app = opt.new_app()


@app.command(cls=tree.PlainCommand)
def help(
    topic: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[TOPIC]",
            help="A command, a page or a heading of the manual, a metric, a setting, or a type of record.",
        ),
    ] = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Show a command's help or a part of the manual. With no topic, list the topics.

    Where a command and a section share a name, put the section's page before it. A pipe is given Markdown.

    Examples:
      neuro help
      neuro help muse
      neuro help stim send
      neuro help history sleep
      neuro help relaxation
    """
    output, words = Output(json, text), " ".join(topic or ()).split()
    if not words:
        _list_topics(output, json)
    elif not (command := _command(words)):
        show(manual.find(" ".join(words)).record(), output, json)
    elif json:
        output.emit(manual.page(words[0]))
    else:
        tree.print_help(command, " ".join(["neuro", *words]))


def _command(words: list[str]) -> Any:
    """The command that the words name, if they do."""
    name, *rest = words
    if name not in NAMES and (rest or name not in plugin_names()):
        return None
    command = load_command(name)
    for word in rest:
        if word not in (inner := tree.subcommands(command)):
            if inner:
                hint = suggest(word, inner, "Its commands")
                raise UsageError("usage", f"{command.name} has no command {word!r}", hint)
            return None
        command = inner[word]
    return command


def _list_topics(output: Output, as_json: bool) -> None:
    from neurocli.views.manual import topic_list

    if as_json:
        output.emit_all(page for page in manual.list_pages() if page["format"] == "markdown")
    else:
        output.terminal.console.print(topic_list(output.terminal.console.width))


def show(page: Record, output: Output, as_json: bool) -> None:
    """A pipe gets the Markdown itself. On a terminal, what is longer than the screen goes through the pager."""
    if as_json:
        output.emit(page)
        return
    if not output.drawn:
        write_text(page["text"])
        return
    from neurocli.views.manual import readable

    console = output.terminal.console
    with console.capture() as capture:
        console.print(readable(page), width=min(console.width, 100))
    if (drawn := capture.get()).count("\n") < console.height or not os.isatty(1):
        write_text(drawn)
        return
    import pydoc

    os.environ["LESS"] = f"{os.environ.get('LESS', '')} -R"  # else less spells the colours out
    pydoc.pager(drawn)
