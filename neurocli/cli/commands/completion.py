from typing import Annotated

import typer

from neurocli.cli import completing
from neurocli.cli import options as opt
from neurocli.cli.output import Output, write_text
from neurocli.errors import Exit, UsageError, printable, suggest

app = opt.new_app()


@app.command()
def completion(
    shell: Annotated[str, typer.Argument(metavar="SHELL", help="bash, zsh or fish.")],
    words: Annotated[list[str] | None, typer.Argument(hidden=True)] = None,
    offer: Annotated[bool, typer.Option("--offer", hidden=True)] = False,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Print the script that lets Tab complete commands and flags. Load it in your shell's start-up file.

    Examples:
      eval "$(neuro completion bash)"    # in ~/.bashrc
      eval "$(neuro completion zsh)"     # in ~/.zshrc, after compinit
      neuro completion fish              # pipe it to source, in config.fish
    """
    if shell not in completing.SCRIPTS:
        hint = suggest(shell, completing.SCRIPTS, "Shells")
        raise UsageError("usage", f"there is no completion for {shell!r}", hint)
    if offer:
        _print_offers(words or [])
    elif words:
        raise UsageError("usage", "completion takes one shell", "See: neuro completion --help")
    elif json:
        Output(json, text).emit({"type": "completion", "shell": shell, "text": completing.SCRIPTS[shell]})
    else:
        write_text(completing.SCRIPTS[shell])


def _print_offers(words: list[str]) -> None:
    if not (offers := completing.offers(words)):
        raise typer.Exit(Exit.FAILED)
    write_text("".join(f"{printable(name)}\t{meaning}\n" for name, meaning in offers.items()))
