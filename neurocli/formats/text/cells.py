"""What one cell of a table holds, however a program or a spreadsheet spelt it."""

import csv
import math
import re
import unicodedata

SPACES = " "
"""As a delimiter: any run of blanks."""
_MISSING = {"", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "-", "--"}
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([, ']\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([. ']\d{3})+(,\d*)?"),
}
_ACCOUNTANTS_MINUS = re.compile(r"\((\d[\d.,]*)\)|(\d[\d.,]*)-")
CLOCK = re.compile(r"(?<![\d:])(\d{1,2}):(\d\d)(?::(\d\d))?(?:[.,:](\d+))?(?:\s*([AP])M)?", re.IGNORECASE)


def split(line: str, delimiter: str) -> list[str]:
    if len(delimiter) > 1:
        line, delimiter = line.replace(delimiter, ";"), ";"
    if '"' in line:
        try:
            text = line.strip() if delimiter == SPACES else line
            return [
                cell.strip() for cell in next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
            ]
        except csv.Error:
            pass
    return line.split() if delimiter == SPACES else [cell.strip() for cell in line.split(delimiter)]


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
