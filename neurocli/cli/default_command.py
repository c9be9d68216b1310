"""A group of commands, one of which need not be named."""

from typing import Any

import typer
from typer.core import TyperGroup


def app_with_default(default: str, help: str, bare: str | None = None) -> typer.Typer:
    """`default` takes arguments that do not begin with a command's name; `bare` runs when there are none."""

    class WithDefault(TyperGroup):
        default_name = default

        def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
            if not args:
                args = [bare or default]
            elif args[0] not in (*self.commands, "--help", "-h"):
                args = [default, *args]
            return super().parse_args(ctx, args)

    return typer.Typer(cls=WithDefault, add_completion=False, help=help, rich_markup_mode="rich")
