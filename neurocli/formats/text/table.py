"""A table as blocks of columns. NumPy parses regular rows, and the `csv` module all others.

That is for memory: on an hour of muselsl CSV it peaks at 58 MB, PyArrow at 89 MB and pandas at 107 MB.
"""

import csv
import re
import statistics
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurocli.decoding import decode_text
from neurocli.errors import NeuroError
from neurocli.formats.compression import open_bytes
from neurocli.formats.text.dialect import (
    COMMENT_MARKS,
    SPACES,
    Dialect,
    is_missing,
    is_time,
    is_value,
    no_rows,
    number,
    rows_of,
    sniff,
)
from neurocli.records.notices import Warn

MAX_LINE_BYTES = 2**18
BLOCK_BYTES = 2**18  # no more than the longest line, so that only a block's first line can be too long
_SEPARATORS = re.compile(r"[,;\t|]|(?<=\d) +(?=[-+\d])")
_OPEN_QUOTE = re.compile(rb'\n[^"\n]*"(?:[^"]|"")*\Z')
_HEX_ROW = re.compile(r"[0-9A-F]{2}((,[0-9A-F]{6}){8}){1,2}(,[0-9A-F]{4}){0,3},?")
_CONTROL = bytes([*range(9), *range(14, 26), *range(28, 32)])
Array = NDArray[np.float64]
_HEAD_BLOCKS = 6
_BLANK = "+nAn"  # fills an empty cell for NumPy, in a spelling that no label has
_LARGEST = 1e30
_SUMMARIES = ("total", "sum", "average", "mean")


def line_blocks(path: Path, member: str | None, warn: Warn) -> Generator[list[str], None, None]:
    """A last line with no line end is kept only if the lines above it show that it is whole."""
    rest = b""
    recent: list[str] = []
    with open_bytes(path, member, warn) as stream:
        while block := stream.read(BLOCK_BYTES):
            if not recent and not rest:
                _check_is_text(block, path)
            text = rest + block
            if b"\r" in text:
                held = b"\r" if text.endswith(b"\r") else b""  # its \n may come in the next block
                text = text.removesuffix(held).replace(b"\r\n", b"\n").replace(b"\r", b"\n") + held
            text = text.replace(b"\0", b"")  # what a power cut leaves at the end of a file
            whole, ended, rest = text.rpartition(b"\n")
            if (
                whole.count(b'"') % 2
                and (opened := _OPEN_QUOTE.search(whole[-4096:]))
                and len(block) == BLOCK_BYTES
            ):
                whole, rest = (
                    whole[: -len(opened[0])],
                    opened[0][1:] + ended + rest,
                )  # a cell of several lines
            if max(len(rest), text.find(b"\n")) > MAX_LINE_BYTES:
                raise NeuroError(
                    "too-large",
                    f"{path} has a line of over {MAX_LINE_BYTES >> 10} KiB",
                    "Save it with one row for each sample and one column for each channel.",
                )
            if ended:
                lines = decode_text(whole).split("\n")
                recent = (recent + lines[-500:])[-500:]
                yield lines
    last = decode_text(rest).rstrip("\x1a")
    if last.endswith("\r") or not recent or _is_whole(last, recent):
        yield [last.rstrip("\r")]
    elif last.strip(",;\t `"):
        warn("the last line has no line end and may be cut short, so it was left out")


def _check_is_text(block: bytes, path: Path) -> None:
    if block.startswith(b"PAR1"):
        raise NeuroError("unknown-format", f"{path} is Parquet inside an archive", "Unpack it first.")
    head = block[:4096].rstrip(b"\0")
    if len(head) > 8 and not any(head[1:40:2] if head[0] else head[:40:2]):
        raise NeuroError(
            "unknown-format", f"{path} seems to be UTF-16 without a byte-order mark", "Save it as UTF-8."
        )
    if len(head) - len(head.translate(None, _CONTROL)) > len(head) / 100:
        raise NeuroError(
            "unknown-format",
            f"{path} is neither text nor a kind of recording that neuro knows",
            "Export it as EDF or CSV from the program that made it.",
        )


def _is_whole(line: str, earlier: list[str]) -> bool:
    *before, cell = _SEPARATORS.split(line)
    rows = [_SEPARATORS.split(other) for other in earlier[-max(20, 20_000 // (len(before) + 1)) :]]
    if len(before) + 1 < statistics.mode(len(row) for row in reversed(rows)):
        return False
    above = [row[-1] for row in rows if len(row) == len(before) + 1]
    if not cell.strip():
        return above.count(cell) > len(rows) / 2
    if "." in cell:
        places = [len(other.rpartition(".")[2]) for other in above if "." in other]
        enough = len(places) >= (1 if len(set(places)) == 1 and len(cell.rpartition(".")[2]) > 1 else 8)
        return enough and len(cell.rpartition(".")[2]) >= max(places)
    if cell.isdigit() and line[: -len(cell)].endswith(",") and re.search(r"[;\t]", line):
        decimals = [len(other) for other in above if other.isdigit()]  # after a decimal comma
        return len(decimals) >= 8 and len(cell) >= max(decimals)
    if len(cell.strip()) > 3 and len(above) >= 8 and {len(other) for other in above} == {len(cell)}:
        return True
    return cell in above and not any(other != cell and other.startswith(cell) for other in above)


@dataclass(frozen=True)
class Block:
    count: int
    numbers: dict[int, Array]
    texts: dict[int, list[str]]

    def matrix(self, columns: Sequence[int]) -> Array:
        return np.array([self.numbers[column] for column in columns])


class Table:
    """Delimited text. A subclass reads another kind of file by its own `_open`, `_batches` and `_parse`."""

    def __init__(self, path: Path, member: str | None, warn: Warn) -> None:
        self.path, self._member, self.warn = path, member, warn
        self.is_hex = False
        self._warned: set[str] = set()
        self.dialect = self._open()
        self.names, self.width = self.dialect.names, self.dialect.width
        self.preamble = "\n".join(self.dialect.preamble)

    def _open(self) -> Dialect:
        with closing(line_blocks(self.path, self._member, self.warn)) as blocks:
            head = list(islice(blocks, _HEAD_BLOCKS))
        self.is_small = len(head) < _HEAD_BLOCKS
        lines = [line for block in head for line in block]
        self.is_hex = any(_HEX_ROW.fullmatch(line) and re.search("[A-F]", line) for line in lines[:50])
        dialect = sniff(self._decimal(lines[:400]), self.path)
        self._head: Any = lines[dialect.first_row :]
        return dialect

    def _decimal(self, lines: list[str]) -> list[str]:
        """A Cyton's SD card has signed hexadecimal numbers, and notes on lines of their own."""
        if not self.is_hex:
            return lines
        rows = (line.rstrip(",").split(",") if _HEX_ROW.fullmatch(line) else [] for line in lines)
        return [
            ",".join(str(int.from_bytes(bytes.fromhex(cell), signed=len(cell) > 2)) for cell in row)
            for row in rows
        ]

    def find(self, pattern: str) -> list[int]:
        """The columns whose whole name matches, in any letter case."""
        matches = re.compile(pattern, re.IGNORECASE).fullmatch
        spellings = ((name, name.replace(" ", "_"), name.replace(" ", "")) for name in self.names)
        return [column for column, names in enumerate(spellings) if any(map(matches, names))]

    def first(self, pattern: str) -> int | None:
        return next(iter(self.find(pattern)), None)

    def each(self, names: Iterable[str]) -> list[int]:
        """The columns with these names that there are, in the order asked for."""
        return [column for name in names if (column := self.first(name)) is not None]

    def allow_column(self, name: str) -> None:
        """Lets rows have one more field than the header names."""
        self.names, self.width = [*self.names, name], self.width + 1

    def name(self, column: int) -> str:
        return self.names[column] if column < len(self.names) else ""

    def examples(self, column: int) -> list[str]:
        rows = self.dialect.examples
        return [row[column] for row in rows if column < len(row) and not is_missing(row[column])]

    def holds_numbers(self, column: int) -> bool:
        cells = self.examples(column)
        return 2 * sum(number(cell, self.dialect.decimal) is not None for cell in cells) > len(cells)

    def holds_clock_times(self, column: int) -> bool:
        cells = self.examples(column)
        return 2 * sum(map(is_time, cells)) > len(cells)

    def head(self, numbers: Iterable[int], texts: Iterable[int] = ()) -> Block:
        """The first megabyte or so, from which rates and units are judged."""
        block = self._parse(self._head, self.dialect.first_row, sorted(set(numbers)), sorted(set(texts)))
        if not block.count:
            raise no_rows(self.path)
        return block

    def blocks(self, numbers: Iterable[int], texts: Iterable[int]) -> Iterator[Block]:
        wanted = sorted(set(numbers)), sorted(set(texts))
        for rows, before in self._batches():
            if (block := self._parse(rows, before, *wanted)).count:
                yield block

    def _batches(self) -> Iterator[tuple[Any, int]]:
        """Some rows at a time, and how many lines come before them."""
        seen = 0
        for lines in line_blocks(self.path, self._member, self.warn):
            skip = max(0, self.dialect.first_row - seen)
            yield lines[skip:], seen + skip
            seen += len(lines)

    def _parse(self, rows: Any, before: int, numbers: list[int], texts: list[int]) -> Block:
        lines = self._decimal(rows)
        block = self._regular(lines, numbers, texts) or self._irregular(lines, before, numbers, texts)
        for values in block.numbers.values():
            values[~(np.abs(values) < _LARGEST)] = np.nan
        return block

    def _regular(self, lines: list[str], numbers: list[int], texts: list[int]) -> Block | None:
        """None unless all rows begin with a number and are as wide, with no quotes and no words for numbers."""
        mark, has_commas = self.dialect.delimiter, self.dialect.decimal == ","
        text, starts = "\n".join(lines) + "\n", {line[:1] for line in lines} - {""}
        starts = {line.lstrip(" ")[:1] for line in lines} - {""} if " " in starts else starts
        if not starts or not starts <= set("-0123456789") or len(mark) > 1 or set(numbers) & set(texts):
            return None
        width = len(lines[0].split(None if mark == SPACES else mark))
        if (
            '"' in text
            or (has_commas and ("." in text or mark == ","))
            or not max([0, *numbers]) < width <= self.width
        ):
            return None
        text = text.replace(",", ".") if has_commas else text
        for end in (mark, mark, "\n") if mark != SPACES else ():
            text = text.replace(mark + end, mark + _BLANK + end)
        kinds = [(str(i), "f8" if i in numbers else "O" if i in texts else "U1") for i in range(width)]
        try:
            rows = np.loadtxt(
                text.split("\n"), kinds, comments=None, delimiter=mark.strip(" ") or None, ndmin=1
            )
        except ValueError:
            return None
        words = {i: rows[str(i)].tolist() if i < width else [""] * len(rows) for i in texts}
        for i, cells in words.items():
            spelt = {cell: cell.replace(".", self.dialect.decimal).lstrip(" ") for cell in set(cells)} | {
                _BLANK: ""
            }
            words[i] = list(map(spelt.__getitem__, cells))
        return Block(len(rows), {i: rows[str(i)].copy() for i in numbers}, words)

    def _irregular(self, lines: list[str], before: int, numbers: list[int], texts: list[int]) -> Block:
        reader, rows, places, place = rows_of(lines, self.dialect.delimiter), [], [], before
        needed = min(max(numbers, default=0) + 1, self.dialect.width)
        try:
            for row in reader:
                place, last = before + reader.line_num, place
                if place - last > 1 and any(
                    cell.count(self.dialect.delimiter) >= needed * (place - last - 1) for cell in row
                ):
                    raise csv.Error("a quote is not closed")
                is_plain = needed <= len(row) <= self.width and row[0].lstrip("-")[:1].isdigit()
                if is_plain or self._is_sample(row, place, needed, not any(lines[reader.line_num :][:3])):
                    rows.append(row)
                    places.append(place)
        except csv.Error as error:
            message = f"{self.path} cannot be read near line {place}: {error}"
            raise NeuroError("bad-file", message, "Mend that line.") from error
        columns = list(zip_longest(*rows, fillvalue=""))
        columns += [("",) * len(rows)] * (self.width - len(columns))
        values = {column: self._numbers(columns[column], places) for column in numbers}
        return Block(len(rows), values, {column: list(columns[column]) for column in texts})

    def _is_sample(self, row: list[str], place: int, needed: int, is_last: bool) -> bool:
        cells = [cell.strip() for cell in row]
        if not any(cells) or (cells[0].startswith(COMMENT_MARKS) and not any(map(is_value, cells[1:]))):
            return False
        if not any(map(is_value, cells)) and not all(map(is_missing, cells)) and self.width > 1:
            self._warn_once("words", f"line {place} holds no numbers; lines like it were passed over")
            return False
        if cells[0].lower() in _SUMMARIES:
            self._warn_once("summary", f"line {place} is a spreadsheet's summary, and was left out")
            return False
        if any(cells[self.width :]):
            raise NeuroError(
                "bad-file",
                f"line {place} of {self.path} has {len(cells)} fields where {self.width} are expected",
                "Mend that line. If commas also mark decimals or thousands, save it with semicolons.",
            )
        if len(cells) < min(needed, *map(len, self.dialect.examples[:8])) and is_last:
            self._warn_once("cut", f"line {place} is cut short, and was left out")
            return False
        if len(cells) < needed:
            self._warn_once("short", f"line {place} has too few fields; absent values are read as missing")
        return True

    def _numbers(self, cells: Sequence[str], places: Sequence[int]) -> Array:
        if "_" not in (text := "\0".join(cells)) and not (self.dialect.decimal == "," and "." in text):
            plain = text.replace(",", ".").split("\0") if self.dialect.decimal == "," and cells else cells
            with suppress(ValueError):
                return np.array([cell or "nan" for cell in plain], dtype=float)
        return np.array([self._number(cell.strip(), at) for cell, at in zip(cells, places, strict=True)])

    def _number(self, cell: str, place: int) -> float:
        value = number(cell, self.dialect.decimal)
        if value is None:
            self._warn_once(
                "cell", f"line {place} has {cell[:40]!r} for a number; such cells are read as missing"
            )
        return np.nan if value is None else value

    def _warn_once(self, kind: str, message: str) -> None:
        if kind not in self._warned:
            self._warned.add(kind)
            self.warn(message)
