"""Writes docs/commands.md from the commands' own definitions. Run it with: make docs"""

from inspect import Parameter, Signature, isfunction, signature
from typing import Any

from glossary import DOCS, spelt, table

import neurocli
from neurocli.api import compare, search, umap
from neurocli.cli import tree
from neurocli.cli.root import load_command
from neurocli.table import COMMANDS

PAGE = DOCS / "commands.md"
ON_EVERY_COMMAND = ("--json", "--text")
INTRODUCTION = """\
# Commands

<!-- Written by `make docs` from the commands' help. Edit that, not this page. -->

Every command takes `--help`, `--json` (JSON Lines even to a terminal) and `--text` (the readable form even to
a pipe). `D` is a duration, such as `2`, `250ms`, `10m` or `1h30m`. [Records](records.md) has the conventions
for input, output and exit status.
"""
PYTHON = """\
## Python signatures

[Python](python.md#python-functions) says what each function of `neurocli` does, and `help(neurocli.NAME)` explains its
parameters. `…` stands for a default that is not a plain value. The last four are imported from their own modules.
"""
FROM_MODULES = (compare.cached, compare.prewarm, search.graph, umap.umap)


def own_parameters(command: Any) -> list[Any]:
    return [each for each in tree.shown_parameters(command) if each.opts[0] not in ON_EVERY_COMMAND]


def spelling(parameter: Any) -> str:
    names = "" if tree.is_argument(parameter) else ", ".join(tree.flags(parameter))
    return f"{names} {tree.placeholder(parameter)}".strip()


def meaning(parameter: Any) -> str:
    return (parameter.help or "") + (
        f" Default: `{parameter.default}`." if tree.shown_default(parameter) else ""
    )


def section(path: str, command: Any) -> str:
    usage = " ".join(["neuro", path, *tree.arguments(command)])
    parts = [f"### `{usage}`\n", tree.description(command) + "\n"]
    if own := own_parameters(command):
        parts.append(table(("Argument", "Meaning"), [(f"`{spelling(p)}`", meaning(p)) for p in own]))
    if examples := tree.examples(command):
        parts.append("\n".join(["```sh", *examples, "```\n"]))
    return "\n".join(parts)


def parameters_of(function: Any) -> str:
    def plain(one: Parameter) -> Parameter:
        is_plain = one.default is one.empty or isinstance(one.default, str | int | float | tuple | None)
        return one.replace(annotation=one.empty, default=one.default if is_plain else ...)

    shown = Signature([plain(one) for one in signature(function).parameters.values()])
    return str(shown)[1:-1].replace("Ellipsis", "…")


def signatures() -> str:
    public = {name: getattr(neurocli, name) for name in neurocli.__all__}
    named = public | {f"{one.__module__}.{one.__name__}": one for one in FROM_MODULES}
    rows = [(f"`{name}`", f"`{parameters_of(one)}`") for name, one in named.items() if isfunction(one)]
    return table(("Function", "Parameters"), rows)


def reference() -> str:
    overview = [(group, spelt(names)) for group, names in COMMANDS.items()]
    parts = [INTRODUCTION, table(("Group", "Commands"), overview)]
    for group, names in COMMANDS.items():
        parts.append(f"## {group}\n")
        parts += [section(*leaf) for name in names for leaf in tree.runnable(name, load_command(name))]
    return "\n".join([*parts, PYTHON, signatures()])


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
