"""The tree of commands: how one takes its words, and what the help, the completion and the manual read of it."""

import inspect
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, get_args

from typer.core import TyperCommand, TyperGroup

from neurocli.errors import Exit, given_twice
from neurocli.table import TOPICS

_READY_TYPES = (str, str | None, bool, bool | None, list[str], list[str] | None)


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Typer loads pydantic to convert values, which doubles the time to start. Text needs no converting."""
        given, rest = _given_once(self, ctx, args)
        declared = inspect.signature(self.callback).parameters if self.callback else {}
        ready = {name for name, one in declared.items() if _is_ready(one.annotation)}
        if rest or given.keys() - ready or any(one.required and one.name not in given for one in self.params):
            return super().parse_args(ctx, args)
        ctx.params.update({one.name: given.get(one.name, one.default) for one in self.params})
        return []

    def format_help(self, ctx: Any, formatter: Any) -> None:
        print_help(self, ctx.command_path)


class PlainCommand(Command):
    """Its piped output is not records, so no error record is put into it."""

    def writes_records(self, arguments: list[str]) -> bool:
        return "--json" in arguments and any("--json" in parameter.opts for parameter in self.params)


class Group(TyperGroup):
    default_name: str | None = None
    """The command that takes arguments which do not begin with a command's name."""
    bare_name: str | None = None
    """The command that runs when there are no arguments."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if self.default_name and not args:
            args = [self.bare_name or self.default_name]
        elif self.default_name and args[0] not in (*self.commands, "--help", "-h"):
            args = [self.default_name, *args]
        self.add_help_option = True
        if "help" in _given_once(self, ctx, args)[0] or (self.no_args_is_help and not args):
            self.format_help(ctx, None)
            ctx.exit(Exit.DONE if args else Exit.USAGE)
        self.add_help_option = False  # Typer would load pydantic to find that it was not given
        return super().parse_args(ctx, args)

    def format_help(self, ctx: Any, formatter: Any) -> None:
        print_help(self, ctx.command_path)


def _given_once(command: Any, ctx: Any, args: list[str]) -> tuple[dict[Any, Any], list[str]]:
    """The values by name, and the words left over. Typer would keep only the last of a repeated option."""
    values, rest, order = command.make_parser(ctx).parse_args(list(args))
    outer = ctx.parent.params if ctx.parent else {}
    for one, count in Counter(order).items():
        if is_argument(one) or one.multiple:
            continue
        if placeholder(one) and (count > 1 or outer.get(one.name) is not None):
            raise given_twice(flags(one)[-1])
        if count > 1 and one.secondary_opts:
            raise given_twice(" or ".join(flags(one)))
    listed = {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}
    return {name: value for name, value in listed.items() if value not in (None, [])}, rest


def _is_ready(annotation: Any) -> bool:
    return next(iter(get_args(annotation)), None) in _READY_TYPES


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


def shown_default(parameter: Any) -> str | None:
    is_shown = parameter.show_default and not isinstance(parameter.default, bool | None)
    return (is_shown and str(parameter.default)) or None


def print_help(command: Any, path: str, closing: str | None = None) -> None:
    """The examples come last and unwrapped, so that they can be copied."""
    from rich.console import Console
    from rich.padding import Padding
    from rich.panel import Panel
    from rich.table import Table
    from rich.text import Text

    console, inner = Console(highlight=False, markup=False, emoji=False), subcommands(command)
    usage = " ".join([path, "[OPTIONS]", *(["COMMAND [ARGS]..."] if inner else arguments(command))])
    console.print(Padding(Text.assemble(("Usage: ", "yellow"), (usage, "bold")), 1))
    paragraphs = (" ".join(paragraph.split()) for paragraph in description(command).split("\n\n"))
    console.print(Padding("\n\n".join(paragraphs), (0, 1, 1, 1)))
    for title, rows in _help_rows(command).items():
        table = Table.grid(padding=(0, 2))
        for *names, meaning in rows:
            table.add_row(*map(Text, names, ("bold cyan", "bold yellow")), meaning)
        for column in table.columns[:-1]:
            column.no_wrap = True
        console.print(Panel(table, title=title, title_align="left", border_style="dim"))
    if lines := examples(command):
        print(" Examples:", *(f"   {line}" for line in lines), "", sep="\n")
    print(closing or f" More: neuro help {TOPICS.get(path.split()[1], 'plugins')}", flush=True)


def _help_rows(command: Any) -> dict[str, list[tuple[str, ...]]]:
    panels: dict[str, list[tuple[str, ...]]] = defaultdict(list)
    for one in sorted(shown_parameters(command), key=lambda one: not is_argument(one)):
        default = shown_default(one)
        meaning = (one.help or "") + (
            " [required]" if one.required else f" [default: {default}]" * bool(default)
        )
        if is_argument(one):
            panels["Arguments"].append((placeholder(one), meaning))
        else:
            panels[one.rich_help_panel or "Options"].append(
                (", ".join(flags(one)), placeholder(one), meaning)
            )
    panels["Options"].append(("-h, --help", "", "Show this message and exit."))
    for name, inner in subcommands(command).items():
        panel = inner.rich_help_panel if isinstance(inner.rich_help_panel, str) else "Commands"
        panels[panel].append((name, " ".join(description(inner).partition("\n\n")[0].split())))
    return panels
