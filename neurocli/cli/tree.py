"""What the help, the completion and the manual all read from a command's definition."""

import inspect
from collections.abc import Iterator
from typing import Any


def subcommands(command: Any) -> dict[str, Any]:
    return {name: inner for name, inner in getattr(command, "commands", {}).items() if not inner.hidden}


def runnable(path: str, command: Any) -> Iterator[tuple[str, Any]]:
    """The commands that can be run at or under `path`, like `player seek` under `player`."""
    if not subcommands(command) or command.invoke_without_command:
        yield path, command
    for name, inner in subcommands(command).items():
        yield from runnable(f"{path} {name}", inner)


def chosen(command: Any, words: list[str]) -> Any:
    """The command whose flags apply to the `words` after `command`'s name."""
    inner = getattr(command, "commands", {})
    named = words[0] if words and words[0] in inner else getattr(command, "default_name", None)
    return inner[named] if named else command


def description(command: Any) -> str:
    return _help(command).partition("Examples:\n")[0].strip()


def examples(command: Any) -> list[str]:
    """A group with none of its own borrows the first of each of its commands."""
    own = inspect.cleandoc("\n" + _help(command).partition("Examples:\n")[2]).splitlines()
    return own or [line for inner in subcommands(command).values() for line in examples(inner)[:1]]


def _help(command: Any) -> str:
    return inspect.cleandoc(command.help or inspect.getdoc(command.callback) or "")


def is_argument(parameter: Any) -> bool:
    return bool(parameter.param_type_name == "argument")


def shown_parameters(command: Any) -> list[Any]:
    return [parameter for parameter in command.params if not parameter.hidden]


def flags(parameter: Any) -> list[str]:
    """An option's spellings, the short one first."""
    return sorted([*parameter.opts, *parameter.secondary_opts], key=lambda name: name.startswith("--"))


def placeholder(parameter: Any) -> str:
    """What stands for the value. A switch has none."""
    return "" if getattr(parameter, "is_flag", False) else str(parameter.metavar or parameter.name.upper())


def arguments(command: Any) -> list[str]:
    return [placeholder(parameter) for parameter in shown_parameters(command) if is_argument(parameter)]
