"""Works out from a file's first lines how its table is laid out, and what a cell holds.

A wrong delimiter misreads silently. Of 66 public and generated tables, `csv.Sniffer` split 5 wrongly and
CleverCSV 0.8.5 split 2, mostly at decimal commas, so neither is used.
"""

import csv
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from neurocli.errors import NeuroError
from neurocli.formats.options import voltage_unit
from neurocli.records.checks import MAX_CHANNELS

MAX_COLUMNS = 2 * MAX_CHANNELS
COMMENT_MARKS = ("%", "#", "```")
SPACES = " "
"""As a delimiter: any run of blanks."""
_MISSING = {"", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "-", "--"}
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([, ']\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([. ']\d{3})+(,\d*)?"),
}
_ACCOUNTANTS_MINUS = re.compile(r"\((\d[\d.,]*)\)|(\d[\d.,]*)-")
CLOCK = re.compile(r"(?<![\d:])(\d{1,2}):(\d\d)(?::(\d\d))?(?:[.,:](\d+))?(?:\s*([AP])M)?", re.IGNORECASE)
_MAX_PREAMBLE = 300
_RUN_OF_DATA = 8
_TIME_UNITS = {"s", "sec", "seconds", "ms", "us", "µs", "unit", "units", "a.u.", "g"}


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    decimal: str
    width: int
    preamble: list[str]
    names: list[str]
    """Empty if there is no header."""
    units: list[str]
    """From a row under the header, if there is one."""
    first_row: int
    """How many lines come before the data."""
    examples: list[list[str]]


def rows_of(lines: Iterable[str], delimiter: str) -> Any:
    """A `csv.reader` of the lines."""
    if delimiter == SPACES:
        lines = (line.strip() for line in lines)
    elif len(delimiter) > 1:
        lines, delimiter = [line.replace(delimiter, ";") for line in lines], ";"
    return csv.reader((line + "\n" for line in lines), delimiter=delimiter, skipinitialspace=True)


def split(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(rows_of([line[: csv.field_size_limit() - 1]], delimiter))]


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def number(cell: str, decimal: str) -> float | None:
    """NaN for a missing value; None for anything else that is not a number."""
    if is_missing(cell):
        return math.nan
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("’", "'")
    if negative := _ACCOUNTANTS_MINUS.fullmatch(cell):
        cell = f"-{negative[1] or negative[2]}"
    if grouped := _GROUPED[decimal].fullmatch(cell):
        cell = cell.replace(grouped[1][0], "")
    try:
        return None if "_" in cell else float(cell.replace(decimal, "."))
    except ValueError:
        return None


def is_value(cell: str) -> bool:
    """Whether it is a number or a time, as opposed to a name or a blank."""
    if is_missing(cell):
        return False
    return number(cell, ".") is not None or number(cell, ",") is not None or is_time(cell)


def is_time(cell: str) -> bool:
    return cell[:1].isdigit() and len(cell) < 48 and CLOCK.search(cell) is not None


def decimal_mark(cells: list[str]) -> str:
    """A comma if numbers have one, and none can only be read with a decimal point."""
    commas = [cell for cell in cells if "," in cell and number(cell, ",") is not None]
    points = [cell for cell in cells if "." in cell and number(cell, ".") is not None]
    only_comma = any(number(cell, ".") is None for cell in commas)
    only_point = any(not _GROUPED[","].fullmatch(cell) for cell in points)
    return "," if only_comma or (commas and not only_point and len(commas) > len(points)) else "."


def sniff(lines: list[str], path: Path) -> Dialect:
    lines = lines[: _MAX_PREAMBLE + 100]
    body = [line for line in lines if line.strip(',;\t "') and not line.startswith(COMMENT_MARKS)]
    if not any(line.strip() for line in lines):
        raise NeuroError("empty-file", f"{path} is empty", "Check that the recording was saved.")
    probe = body[len(body) // 2 :][-12:]
    if not probe:
        raise no_rows(path)
    delimiter = _delimiter(probe, body)
    rows = [row for line in probe if any(map(is_value, (row := split(line, delimiter))[:MAX_COLUMNS]))]
    if not rows or 2 * len(rows) < len(probe):
        raise no_rows(path)
    width = Counter(map(len, rows)).most_common(1)[0][0]
    if width > MAX_COLUMNS:
        raise too_wide(path, width)
    header, units, first_row = _find_header(lines, delimiter, width)
    names = [] if header is None else split(lines[header].lstrip("%# "), delimiter)
    if len(names) > MAX_COLUMNS:
        raise too_wide(path, len(names))
    data = [line for line in lines[first_row:] if line.strip(',;\t "') and not line.startswith(COMMENT_MARKS)]
    examples = [split(line, delimiter) for line in data[: max(8, 4000 // width)]]
    if not examples:
        raise no_rows(path)
    if names and len(names) == width + 1 and "[" in lines[header or 0]:
        names = _rejoined(names)
    decimal = decimal_mark([cell for row in examples for cell in row])
    preamble = lines[: first_row if header is None else header]
    if not names and all(len(row) == width and not row[-1] for row in examples):
        width -= 1  # each line ends with a delimiter
    width = len(names) or width
    return Dialect(delimiter, decimal, width, preamble, names, units, first_row, examples)


def no_rows(path: Path) -> NeuroError:
    return NeuroError(
        "no-samples",
        f"{path} has no rows of samples: it is cut short, or it is not a recording",
        "A text recording has one row of numbers for each sample.",
    )


def too_wide(path: Path, count: int) -> NeuroError:
    return NeuroError(
        "too-large",
        f"{path} has {count} columns; the limit is {MAX_CHANNELS} channels in {MAX_COLUMNS} columns",
        "Save it with one row for each sample and one column for each channel.",
    )


def _delimiter(probe: list[str], body: list[str]) -> str:
    """The one that gives the most values. A comma comes last, since it may be part of a number."""
    if _is_one_column(probe, body):
        return ";"

    def fit(delimiter: str) -> tuple[bool, float]:
        rows = [[cell for cell in split(line, delimiter) if not is_missing(cell)] for line in probe]
        cells = [cell for row in rows for cell in row[:50]]
        divides = 2 * sum(len(split(line, delimiter)) > 1 for line in probe) > len(probe)
        if divides and delimiter in "\t;|":
            return True, 2.0
        return divides, sum(is_value(cell) and cell.count(",") < 2 for cell in cells) / max(1, len(cells))

    # OpenBCI's GUI writes ", " also where the decimal mark is a comma.
    spaced = [", "] if any(re.search(r"\d,\d+, +-?\d+,\d+, ", line) for line in probe) else []
    blank = [SPACES] if not any(re.search(r", |,.*\.|\..*,|:", line) for line in probe) else []
    return max([";", "\t", "|", *spaced, *blank, ",", SPACES], key=fit)


def _is_one_column(probe: list[str], body: list[str]) -> bool:
    """Whether `12,05` is one number with a decimal comma."""
    if not all(re.fullmatch(r"-?\d+(,\d+([eE][-+]?\d+)?)?", line) for line in map(str.strip, probe)):
        return False
    return "," not in body[0] or any(re.search(r",0\d|^-0,", line) for line in body)


def _find_header(lines: list[str], delimiter: str, width: int) -> tuple[int | None, list[str], int]:
    """The header's line, the row of units, and the first line of data."""
    header: int | None = None
    first: int | None = None
    units: list[str] = []
    run = 0
    for index, line in enumerate(lines[:_MAX_PREAMBLE]):
        comment = line.startswith(COMMENT_MARKS)
        cells = split(line.lstrip("%# "), delimiter)
        filled = [cell for cell in cells if not is_missing(cell)]
        values = sum(map(is_value, filled[:MAX_COLUMNS]))
        if header == index - 1 and width > 1 and set(cells) - {""} == {"-"}:
            first = index + 1  # a row of units, with none to give
        if not filled or (comment and (values or len(cells) != width or width == 1 or "=" in line)):
            continue
        if header is not None and not run and not values and _are_units(filled):
            units, first = cells, index + 1
        elif header is not None and line == lines[header]:
            continue
        elif (not values and 2 * len(filled) >= width) or (not run and _are_numbered(cells)):
            header, units, first, run = index, [], index + 1, 0
        elif values and len(cells) >= width - 1 and (run or 2 * values > len(filled) or header is not None):
            first = index if first is None else first
            run += 1
            if run == _RUN_OF_DATA:
                break
    return header, units, first or 0


def _are_units(cells: list[str]) -> bool:
    bare = [cell.strip("()[] ").lower() for cell in cells]
    known = sum(cell in _TIME_UNITS or voltage_unit(cell) is not None for cell in bare)
    return 2 * known >= len(bare) or (len(bare) > 2 and len(set(bare)) <= len(bare) / 2)


def _are_numbered(cells: list[str]) -> bool:
    """The header that pandas writes for columns without names."""
    names = cells[1:] if cells[0] == "" else cells
    return len(names) > 2 and names == [str(index) for index in range(len(names))]


def _rejoined(names: list[str]) -> list[str]:
    """Undoes the split of a name such as `MARKERS['a','b']`."""
    for index, name in enumerate(names[:-1]):
        if "[" in name and "]" not in name and "]" in names[index + 1]:
            return [*names[:index], f"{name},{names[index + 1]}", *names[index + 2 :]]
    return names
