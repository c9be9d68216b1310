"""What `doctor` found."""

from collections.abc import Iterable

from rich.table import Table

from neurocli.records.types import Record
from neurocli.views.text import plain

_MARKS = {"ok": ("✓", "green"), "note": ("·", "dim"), "warn": ("!", "yellow"), "fail": ("✗", "bold red")}


def check_table(checks: Iterable[Record]) -> Table:
    table = Table.grid(padding=(0, 1))
    table.add_column()
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for check in checks:
        detail = plain(check["detail"])
        if check["fix"]:
            detail.append("\n").append(plain(check["fix"], "dim" if check["result"] == "note" else "cyan"))
        table.add_row(plain(*_MARKS[check["result"]]), plain(check["name"], "bold"), detail)
    return table
