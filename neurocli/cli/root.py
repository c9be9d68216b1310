"""The top-level command, which finds the others in the table."""

from importlib import import_module
from keyword import iskeyword
from typing import Any

import typer
from typer.core import TyperCommand

from neurocli.cli.options import new_app
from neurocli.cli.tree import Group, print_help
from neurocli.errors import UsageError, nearest
from neurocli.table import COMMANDS, NAMES, STAGES, SYNONYMS

_HELP = """Brain signals as scriptable as text. For research, not diagnosis.

Examples:
  neuro start sim     # a simulated person; or one of: neuro devices
  neuro top           # watch it
  neuro stream | neuro metrics | neuro when 'alpha > 0.4' | neuro stim send
  neuro stop
"""
_CLOSING = " More: neuro COMMAND --help, neuro help, neuro --version"


def load_command(name: str) -> Any:
    """A built-in command, or a plugin's."""
    if name in NAMES and name not in STAGES:
        app = import_module(f"neurocli.cli.commands.{name}{'_' * iskeyword(name)}").app
    else:
        from neurocli.api.pipeline import declaration
        from neurocli.cli.stages import add_stage

        app = add_stage(new_app(), declaration(name))
    command = typer.main.get_command(app)
    command.name = name
    return command


def plugin_names() -> list[str]:
    """Looked for only when no built-in command was asked for, and without running any of them."""
    from neurocli.stages.plugin_search import usable_plugins

    return list(usable_plugins())


class Root(Group):
    def __init__(self) -> None:
        # Entries that stand in for the commands in the help.
        listed = {
            name: TyperCommand(name, help=summary, rich_help_panel=group)
            for group, commands in COMMANDS.items()
            for name, summary in commands.items()
        }
        super().__init__(
            name="neuro",
            commands=dict(listed),
            help=_HELP,
            context_settings={"help_option_names": ["--help", "-h"]},
        )

    def format_help(self, ctx: Any, formatter: Any) -> None:
        for name in plugin_names():
            self.commands[name] = TyperCommand(name, help="A stage of your own.", rich_help_panel="Plugins")
        print_help(self, "neuro", _CLOSING)

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        name = args[0]
        if name in NAMES or name.replace("_", "-") in (plugins := plugin_names()):
            return name, load_command(name), args[1:]
        guess = SYNONYMS[name] if SYNONYMS.get(name) in NAMES else nearest(name, [*NAMES, *plugins])
        hint = (f"Did you mean {guess!r}? " if guess else "") + "They are listed by: neuro --help"
        raise UsageError("usage", f"there is no command {name!r}", hint)
