"""Writes docs/commands.md from the commands' own definitions. Run it with: make docs"""

import inspect
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from neurocli.cli.root import load_command
from neurocli.cli.table import COMMANDS

PAGE = Path(__file__).resolve().parents[1] / "docs" / "commands.md"
ON_EVERY_COMMAND = ("--json", "--text")
INTRODUCTION = """\
# Commands

<!-- Written by `make docs` from the commands' help. Edit that, not this page. -->

Every command takes `--help`, `--json` (JSON Lines even to a terminal) and `--text` (the readable form even to
a pipe). `D` is a duration, such as `2`, `250ms`, `10m` or `1h30m`. [Records](records.md) has the conventions
for input, output and exit status.
"""


def leaves(path: str, command: Any) -> Iterator[tuple[str, Any]]:
    """The commands that can be run at or under `path`, like `player seek` under `player`."""
    if not hasattr(command, "commands"):
        yield path, command
        return
    for name, child in command.commands.items():
        yield from leaves(f"{path} {name}", child)


def table(heading: tuple[str, ...], rows: list[tuple[str, ...]]) -> str:
    lines = [heading, ("---",) * len(heading), *rows]
    return "".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |\n" for line in lines)


def is_argument(parameter: Any) -> bool:
    return parameter.param_type_name == "argument"


def spelling(parameter: Any) -> str:
    if is_argument(parameter):
        return parameter.metavar
    names = ", ".join(sorted(parameter.opts, key=lambda name: name.startswith("--")))
    return names if parameter.is_flag else f"{names} {parameter.metavar or parameter.name.upper()}"


def meaning(parameter: Any) -> str:
    default = parameter.default
    has_default = default is not None and not isinstance(default, bool)
    return (parameter.help or "") + (f" Default: `{default}`." if has_default else "")


def section(path: str, command: Any) -> str:
    summary, _, examples = inspect.cleandoc(command.help).partition("Examples:\n")
    own = [p for p in command.params if p.opts[0] not in ON_EVERY_COMMAND and not p.hidden]
    usage = " ".join(["neuro", path, *(spelling(p) for p in own if is_argument(p))])
    parts = [f"### `{usage}`\n", summary.strip() + "\n"]
    if own:
        parts.append(table(("Argument", "Meaning"), [(f"`{spelling(p)}`", meaning(p)) for p in own]))
    if examples:
        parts.append(f"```sh\n{textwrap.dedent(examples).strip()}\n```\n")
    return "\n".join(parts)


def reference() -> str:
    overview = [(group, ", ".join(f"`{name}`" for name in names)) for group, names in COMMANDS.items()]
    parts = [INTRODUCTION, table(("Group", "Commands"), overview)]
    for group, names in COMMANDS.items():
        parts.append(f"## {group}\n")
        parts += [section(*leaf) for name in names for leaf in leaves(name, load_command(name))]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
