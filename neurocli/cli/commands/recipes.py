import os
import signal
from typing import Annotated

import typer

from neurocli.api import recipes as api
from neurocli.cli import options as opt
from neurocli.cli.output import Output, print_page, print_path
from neurocli.records.types import Record

app = opt.new_app(
    "Shell scripts to run or adapt. Bare, it lists them; with a name, it prints one.", default="show"
)


@app.command()
def show(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="The recipe to print.")] = None,
    path: Annotated[bool, typer.Option("--path", help="Print only its file, or the folder of all.")] = False,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """List the recipes, or print one. The word show may be left out.

    A copy works anywhere, since it first loads shared/setup.sh from the recipes' folder. That sets -eu, and
    provides `tell TEXT` (prints to stderr), `fail TEXT` (exits 1), `usage` (exits 2), `need PROGRAM` and
    `need_session` (exit if it is missing), `keep_awake` (until the script ends) and a temporary folder,
    $work.

    Define `on_exit` to clean up, however the script ends. Run a long command as `COMMAND & wait $!`, so that
    a signal can end it.

    Examples:
      neuro recipes
      neuro recipes show smart-alarm
      neuro recipes focus-timer > my-timer.sh
      neuro recipes --path
    """
    output = Output(json, text)
    recipe = None if name is None else api.recipe(name)
    if path:
        print_path("recipe_path", recipe["path"] if recipe else str(api.folder()), json)
    elif recipe is None:
        output.emit_table(api.list_recipes(), _table)
    else:
        print_page(recipe, output, json, _script)


@app.command(context_settings={"allow_interspersed_args": False})
def run(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The recipe to run.")],
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[ARGS]...", help="Its own; --help shows them.")
    ] = None,
) -> None:
    """Run a recipe. Its output and exit status are the script's.

    Examples:
      neuro recipes run smart-alarm --help
      neuro recipes run two-headsets sim sim:epoc 3s
    """
    script = api.recipe(name)["path"]
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the script would inherit that
    os.execve("/bin/sh", ["sh", script, *(arguments or ())], api.environment())


def _table(recipes: list[Record]) -> object:
    from neurocli.views.text import column_table

    table = column_table(("recipe", "what it does"), ((each["name"], each["summary"]) for each in recipes))
    table.caption = "Read one: neuro recipes NAME. Run it: neuro recipes run NAME"
    return table


def _script(text: str) -> object:
    from rich.syntax import Syntax

    return Syntax(text.rstrip(), "sh", theme="ansi_dark", background_color="default", word_wrap=True)
