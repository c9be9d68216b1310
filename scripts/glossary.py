"""Tables in Markdown, and the docstrings that they are made from.

Such a docstring has a summary, a blank line, and then an entry for each field that needs one. An entry goes on in
lines that are indented further:

    low, high: What these two fields mean.
    state=flat, railed: What these values of the field `state` mean.
"""

import re
from collections.abc import Callable, Iterable
from inspect import cleandoc
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
Entries = dict[tuple[str, ...], str]


def table(heading: tuple[str, ...], rows: Iterable[Iterable[object]]) -> str:
    lines = [heading, ("---",) * len(heading), *rows]
    return "".join(
        "| " + " | ".join(str(cell or "").replace("|", r"\|") for cell in line) + " |\n" for line in lines
    )


def spelt(names: Iterable[object]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def summary(docstring: str | None) -> str:
    return " ".join((docstring or "").partition("\n\n")[0].split())


def entries(docstring: str | None, field: str = "") -> Entries:
    """The meanings of the fields, or with `field` those of its values."""
    found = {}
    for entry in re.sub(r"\n +", " ", cleandoc(docstring or "").partition("\n\n")[2]).splitlines():
        names, meaning = entry.split(": ", 1)
        owner, _, names = names.rpartition("=")
        if owner == field:
            found[tuple(names.split(", "))] = meaning
    return found


def values_table(docstring: str | None, field: str, heading: str) -> str:
    rows = [(spelt(names), meaning) for names, meaning in entries(docstring, field).items()]
    return table((heading, "Meaning"), rows) if rows else ""


def fields_table(
    heading: str, kinds: dict[str, str], meanings: Entries, shown: Callable[[str], str] = "`{}`".format
) -> str:
    """A row for each entry, and one for the remaining fields of each kind."""
    if unknown := {name for names in meanings for name in names} - set(kinds):
        raise ValueError(f"a docstring explains fields that do not exist: {sorted(unknown)}")
    explained = {name: names for names in meanings for name in names}
    plain = [name for name in kinds if name not in explained]
    groups = dict.fromkeys(
        explained.get(name) or tuple(other for other in plain if kinds[other] == kind)
        for name, kind in kinds.items()
    )
    rows = []
    for names in groups:
        each = [kinds[name] for name in names]
        kind = each[0] if len(set(each)) == 1 else "; ".join(each)
        rows.append((", ".join(map(shown, names)), kind, meanings.get(names)))
    return table((heading, "Kind", "Meaning"), rows)
