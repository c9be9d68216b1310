"""What Tab offers. Each shell's script only hands over the words typed, and shows the answer."""

from collections.abc import Iterable
from importlib import import_module
from typing import Annotated, Any

import typer

from neurocli.cli import options as opt
from neurocli.cli import tree
from neurocli.cli.output import Output, write_text
from neurocli.cli.root import load_command, plugin_names
from neurocli.errors import Exit, UsageError, printable, suggest
from neurocli.records.sessions import Completion
from neurocli.table import SUMMARIES

SCRIPTS = {
    "bash": """\
_neuro() {
    local name _
    COMPREPLY=()
    while IFS=$'\\t' read -r name _; do
        COMPREPLY+=("$name")
    done < <("$1" completion bash --offer --text -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2> /dev/null)
}
complete -o default -F _neuro neuro
""",
    "zsh": """\
#compdef neuro
_neuro() {
    local -a offers
    offers=(${(f)"$(neuro completion zsh --offer --text -- "${(@)words[2,CURRENT]}" 2> /dev/null)"})
    if (( $#offers )); then
        offers=("${(@)offers/$'\\t'/:}")
        _describe neuro offers
    else
        _files
    fi
}
if [[ $funcstack[1] == _neuro ]]; then _neuro "$@"; else compdef _neuro neuro; fi
""",
    "fish": """\
function __neuro_offers
    set -l begun (commandline -ct)
    set -l words (commandline -opc)
    neuro completion fish --offer --text -- $words[2..] "$begun" 2> /dev/null
    or __fish_complete_path "$begun"
end
complete -c neuro -f -a '(__neuro_offers)'
""",
}
# The module whose `names()` are the first argument of a command.
_NAMED_BY = {
    "man": "neurocli.api.manual",
    "schema": "neurocli.api.schema",
    "skills": "neurocli.api.skills",
    "recipes": "neurocli.api.recipes",
    "recipes show": "neurocli.api.recipes",
    "recipes run": "neurocli.api.recipes",
}
_HELP = {"--help": "Show the help."}
app = opt.new_app()


def offers_for(words: list[str]) -> dict[str, str]:
    """The words that the last could become, with their meanings. With none, a shell offers files."""
    *before, begun = words or [""]
    choices = _within(before, begun) if before else _first(begun)
    return {name: meaning for name, meaning in choices.items() if name.startswith(begun)}


def _first(begun: str) -> dict[str, str]:
    if begun.startswith("-"):
        return _HELP | {"--version": "Show the version."}
    return SUMMARIES | dict.fromkeys(plugin_names(), "A stage of your own.")


def _within(before: list[str], begun: str) -> dict[str, str]:
    name, *rest = before
    if name not in SUMMARIES or "--" in rest:
        return {}
    command = load_command(name)
    options = _options(tree.chosen(command, rest))
    if rest and rest[-1] in options and tree.placeholder(options[rest[-1]]):
        return {}
    if begun.startswith("-"):
        return {flag: option.help or "" for flag, option in options.items()} | _HELP
    if name == "help":
        return _topics(rest)
    return ({} if rest else _subcommands(command)) | dict.fromkeys(_values(" ".join(before)), "")


def _subcommands(command: Any) -> dict[str, str]:
    return {
        name: tree.description(each).partition("\n")[0] for name, each in tree.subcommands(command).items()
    }


def _topics(before: list[str]) -> dict[str, str]:
    from neurocli.api.manual import topics

    if not before:
        return topics() | SUMMARIES
    if len(before) > 1:
        return {}
    return _subcommands(load_command(before[0])) if before[0] in SUMMARIES else topics(before[0])


def _options(command: Any) -> dict[str, Any]:
    options = [each for each in tree.shown_parameters(command) if not tree.is_argument(each)]
    return {flag: option for option in options for flag in tree.flags(option)}


def _values(path: str) -> Iterable[str]:
    if path == "completion":
        return SCRIPTS
    return import_module(_NAMED_BY[path]).names() if path in _NAMED_BY else ()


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
    if shell not in SCRIPTS:
        hint = suggest(shell, SCRIPTS, "Shells")
        raise UsageError("usage", f"there is no completion for {shell!r}", hint)
    if offer:
        _print_offers(words or [])
    elif words:
        raise UsageError("usage", "completion takes one shell", "See: neuro completion --help")
    elif json:
        Output(json, text).emit(Completion(type="completion", shell=shell, text=SCRIPTS[shell]))
    else:
        write_text(SCRIPTS[shell])


def _print_offers(words: list[str]) -> None:
    if not (offers := offers_for(words)):
        raise typer.Exit(Exit.FAILED)
    write_text("".join(f"{printable(name)}\t{meaning}\n" for name, meaning in offers.items()))
