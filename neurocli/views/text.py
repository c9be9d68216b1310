"""Small pieces of readable output. Whatever came from a user or a file goes through `plain`."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rich.table import Table
from rich.text import Text

from neurocli.errors import printable
from neurocli.records.types import NOT_METRICS, Record, is_dated, is_number

BAND_STYLES = {"delta": "blue", "theta": "cyan", "alpha": "green", "beta": "yellow", "gamma": "magenta"}
BAND_LETTERS = dict(zip(BAND_STYLES, "δθαβγ", strict=True))
STATE_STYLES = {"streaming": "green", "connecting": "yellow", "paused": "yellow", "stalled": "red"}
_BLOCKS = "▁▂▃▄▅▆▇█"


def plain(value: object, style: str = "") -> Text:
    """Text that is neither Rich markup nor terminal control."""
    return Text(printable(value), style)


def clock(t: Any) -> str:
    if not is_number(t):
        return " " * 10
    if is_dated(t):
        return time.strftime("%H:%M:%S", time.localtime(t)) + f".{int(t % 1 * 10)}"
    return f"{t:9.2f}s"


def date(t: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(t)) if is_dated(t) else "not stated"


def number(value: Any) -> str:
    if value is None:
        return "–"
    return f"{value:.3g}" if isinstance(value, float) and abs(value) < 999.5 else printable(_whole(value))


def _whole(value: Any) -> Any:
    return round(value) if isinstance(value, float) and is_number(value) else value


def values_text(record: Record) -> Text:
    shown = {k: v for k, v in record.items() if k not in NOT_METRICS and not isinstance(v, dict | list)}
    return plain("  ".join(f"{key} {number(value)}" for key, value in shown.items()))


def size(count: float) -> str:
    for unit in ("B", "kB", "MB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} GB"


def bar(share: float, width: int, style: str) -> Text:
    filled = round(max(0.0, min(1.0, share)) * width)
    return Text.assemble(("█" * filled, style), ("·" * (width - filled), "dim"))


def sparkline(values: list[float], low: float, high: float) -> str:
    span = high - low or 1.0
    return "".join(
        _BLOCKS[max(0, min(7, int((v - low) / span * 8)))] if is_number(v) else " " for v in values
    )


def stream_summary(info: Record) -> str:
    names = info["channels"]
    listed = " ".join(names[:8]) + (" …" if len(names) > 8 else "")
    return f"{len(names)} × {info['rate']:g} Hz, {info.get('unit', 'uV')}: {listed}"


def short_path(path: str) -> str:
    home = str(Path.home())
    return f"~{path.removeprefix(home)}" if path.startswith(f"{home}/") else path


def fact_table(rows: list[tuple[str, Any]]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for name, value in rows:
        if value is not None:
            table.add_row(plain(name), value if isinstance(value, Text | Table) else plain(value))
    return table


def column_table(headings: Iterable[str], rows: Iterable[Iterable[Any]]) -> Table:
    table = Table(*headings, box=None, header_style="dim", pad_edge=False)
    for row in rows:
        table.add_row(
            *(cell if isinstance(cell, Text) else plain("" if cell is None else cell) for cell in row)
        )
    return table
