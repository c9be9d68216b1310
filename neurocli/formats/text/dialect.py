"""Works out from a file's first lines how its table is laid out."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from neurocli.errors import NeuroError
from neurocli.formats.options import voltage_unit
from neurocli.formats.text.cells import SPACES, decimal_mark, is_missing, is_value, split
from neurocli.records.checks import MAX_CHANNELS

MAX_COLUMNS = 2 * MAX_CHANNELS
COMMENT_MARKS = ("%", "#", "```")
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


def sniff(lines: list[str], path: Path) -> Dialect:
    lines = lines[: _MAX_PREAMBLE + 100]
    body = [line for line in lines if line.strip(',;\t "') and not line.startswith(COMMENT_MARKS)]
    if not any(line.strip() for line in lines):
        raise NeuroError("empty-file", f"{path} is empty", "Check that the recording was saved.")
    probe = body[len(body) // 2 :][-12:]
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
    bare = [re.sub(r'"[^"]*"', "0", line).strip(" ") for line in probe]

    def in_most(pattern: str) -> bool:
        return 2 * sum(re.search(pattern, line) is not None for line in bare) > len(bare)

    for delimiter in "\t;|":
        if in_most(re.escape(delimiter)):
            return delimiter
    if in_most(r"\d,\d+, +-?\d+,\d+, ") and not in_most(r" -?\d+\.\d+,"):
        return ", "  # what OpenBCI's GUI writes where the decimal mark is a comma
    if not in_most(",") or in_most(r"^-?\d+,\d+ +-?\d+,\d") or _is_one_column(bare, body):
        return SPACES if in_most(r"\d +[-+.\d]") else ";"
    return ","


def _is_one_column(probe: list[str], body: list[str]) -> bool:
    """Whether `12,05` is one number with a decimal comma."""
    if not all(re.fullmatch(r"-?\d+(,\d+([eE][-+]?\d+)?)?", line) for line in probe):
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
