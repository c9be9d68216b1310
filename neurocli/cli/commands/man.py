import os
import shutil
import signal
from typing import Annotated

import typer

from neurocli.api import manual as api
from neurocli.cli import options as opt
from neurocli.cli.commands.help import show
from neurocli.cli.output import Output, print_path
from neurocli.records.notices import tell
from neurocli.records.types import Record

app = opt.new_app()
_WRITTEN_FROM = {"records": "records.md", "config": "settings.md", "safety": "safety.md"}


@app.command()
def man(
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="[PAGE]", help="A command; records, config or safety; or a topic of neuro help."
        ),
    ] = None,
    list_: Annotated[bool, typer.Option("--list", help="List the pages.")] = False,
    path: Annotated[
        bool, typer.Option("--path", help="Print only its file, or the folder for MANPATH.")
    ] = False,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Read a command's man page, or any part of the manual.

    Without the program man, a command's help is shown in place of its man page.

    Examples:
      neuro man
      neuro man when
      neuro man stimulation
      neuro man --list
    """
    output = Output(json, text)
    page = api.page(name or "neuro")
    if list_:
        output.emit_table(api.list_pages(), _table)
    elif path:
        print_path("manual_path", page["path"] if name else str(api.folder()), json)
    elif json or page["format"] == "markdown":
        show(page, output, json)
    elif program := shutil.which("man"):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and man would inherit that
        os.execv(program, ["man", page["path"]])
    elif page["name"] in _WRITTEN_FROM:
        show(api.page(_WRITTEN_FROM[page["name"]]), output, json)
    else:
        _help_instead(page["name"])


def _help_instead(name: str) -> None:
    from neurocli.cli.root import Root

    tell("The program man is not installed, so this is the help.")
    root = Root()
    root.invoke(root.make_context("neuro", ["--help"] if name == "neuro" else [name, "--help"]))


def _table(pages: list[Record]) -> object:
    from neurocli.views.text import column_table

    return column_table(("page", "what it covers"), ((page["name"], page["title"]) for page in pages))
