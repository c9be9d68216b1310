"""`--help`: Typer's page, then the examples, which it would wrap so that they could not be copied."""

from typing import Any

from neurocli.cli import tree


def print_help(command: Any, context: Any, _formatter: Any, closing: str | None = None) -> None:
    from rich.markup import escape
    from typer.rich_utils import rich_format_help

    examples = tree.examples(command)
    for each in (*tree.subcommands(command).values(), command):
        each.help = escape(tree.description(each))
    if not tree.subcommands(command):  # Typer would put brackets around the brackets
        command.collect_usage_pieces = lambda _: ["[OPTIONS]", *tree.arguments(command)]
    rich_format_help(obj=command, ctx=context, markup_mode="rich")
    if examples:
        print(" Examples:", *(f"   {line}" for line in examples), "", sep="\n")
    print(closing or f" More: neuro man {context.command_path.split()[1]}", flush=True)
