"""Imports, and the catalogue of recordings."""

import os
from pathlib import Path

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from neurocli.formats.entities import ENTITIES
from neurocli.records.durations import format_duration
from neurocli.records.types import Record
from neurocli.views.text import date, fact_table, plain, size


def imported_line(record: Record) -> RenderableType:
    if (outcome := record["outcome"]) == "skipped":
        return plain(f"{outcome:9} {record['warnings'][0]}", "yellow")
    facts = [format_duration(record["duration"])] if record["duration"] is not None else []
    facts.append(f"{record['labels']} label(s)")
    named = [f"{name} {record[name]}" for name in ENTITIES if record[name]]
    is_copy = os.path.realpath(record["file"]) != record["path"]
    note = {
        "known": f"the same as {_short(record['path'])}" if is_copy else "already in the history",
        "moved": "already in the history; its new place is noted",
    }.get(outcome)
    line = Text.assemble(
        plain(f"{outcome:9} ", "dim" if note else "green"),
        plain(f"{record['sid']}  ", "cyan"),
        plain(record["file"], "bold"),
        plain(f" ({', '.join(([note] if note else facts) + named)})"),
    )
    return Text("\n").join([line, *(plain(f"  {text}", "yellow") for text in record["warnings"])])


def catalogue_table(records: list[Record]) -> RenderableType:
    if not records:
        return plain("No recordings. Make one with neuro record, or add old ones with neuro import.", "dim")
    named = [name for name in ENTITIES if any(record[name] for record in records)]
    table = Table(box=None, header_style="dim", pad_edge=False, padding=(0, 1, 0, 0))
    for heading in ("began", "length", *named, "session"):
        table.add_column(heading, no_wrap=True, max_width=16)
    table.add_column("file", overflow="fold")
    folder = os.path.commonpath([Path(record["path"]).parent for record in records])
    for record in records:
        length = "–" if record["duration"] is None else format_duration(record["duration"])
        cells = (date(record["began"])[:16], length, *(record[name] or "–" for name in named))
        name = _short(record["path"] if folder == "/" else os.path.relpath(record["path"], folder)) + (
            f" ({record['member']})" if "member" in record else ""
        )
        file = Text.assemble(plain(name), (" gone", "red") if record["missing"] else "")
        table.add_row(*map(plain, cells), plain((record["sid"] or "–")[:6], "cyan"), file)
    under = "" if folder == "/" else f", under {_short(folder)}"
    kept = size(sum(record["bytes"] or 0 for record in records if not record["missing"]))
    return Group(table, plain(f"{len(records)} recording(s), {kept}{under}", "dim"))


def export_summary(record: Record) -> RenderableType:
    counts = [
        f"{record[name]} {name}" for name in ("written", "unchanged", "skipped", "failed") if record[name]
    ]
    rows = [("recordings", ", ".join(counts)), ("for neuro-mcp", f"DATABASE_URL={record['url']}")]
    return fact_table([*rows, *(("warning", plain(text, "yellow")) for text in record["warnings"])])


def _short(path: str) -> str:
    home = str(Path.home())
    return f"~{path.removeprefix(home)}" if path.startswith(f"{home}/") else path
