"""Which commands `neuro batch` may run, and with which options."""

import inspect
from hashlib import sha256
from pathlib import Path
from typing import Any

import typer

from neurocli.cli.root import load_command
from neurocli.cli.table import COMMANDS, NAMES
from neurocli.errors import UsageError, suggest
from neurocli.stages.plugin_search import find_plugins

_REFUSED = {
    "--exec": "A batch runs no other programs. Pipe its triggers into one.",
    "--text": "Give it to batch, outside the quotes.",
    "--session": "A batch reads files.",
    "--list": "Run that on its own.",
}
_FOR_FILES = ("--rate", "--unit", "--channels", "--member", "--board")


def load_stage(name: str) -> Any:
    if name in COMMANDS["Stages"]:
        return load_command(name)
    plugins = [found.name for found in find_plugins(NAMES) if not found.conflict]
    if name.replace("_", "-") in plugins:
        from neurocli.cli.plugins import plugin_command

        return plugin_command(name.replace("_", "-"))
    hint = suggest(name, [*COMMANDS["Stages"], *plugins], "Stages")
    if name == "export":
        hint = "Put it after the batch: neuro batch 'metrics --summary' study/ | neuro export - study.csv"
    elif "/" in name or "." in name:
        hint = "The pipeline comes before the files: neuro batch 'metrics --summary' study/"
    raise UsageError("usage", f"{name!r} is not a stage", hint)


def check_words(words: list[str], is_first: bool) -> None:
    name, command = words[0], load_stage(words[0])
    try:
        given = command.make_context(name, words[1:], help_option_names=[]).params
    except typer.TyperException as error:
        raise UsageError("usage", f"{name}: {error.format_message()}", f"See: neuro {name} --help") from error
    if given.get("file") is not None:
        raise UsageError(
            "usage", f"{name} has the stray word {given['file']!r}", "Name the files after the closing quote."
        )
    refused = _REFUSED | dict.fromkeys(() if is_first else _FOR_FILES, "Only the first stage reads the file.")
    for flag in (flag for one in command.params if given.get(one.name) for flag in one.opts):
        if flag in refused:
            raise UsageError("usage", f"{name} {flag} has no place in a batch", refused[flag])


def plugin_digests(names: list[str]) -> list[str]:
    wanted = {name.replace("_", "-") for name in names}
    plugins = [one.load() for one in find_plugins(NAMES) if one.name in wanted and not one.conflict]
    return [sha256(Path(inspect.getfile(plugin)).read_bytes()).hexdigest() for plugin in plugins]
