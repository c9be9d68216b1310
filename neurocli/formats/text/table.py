"""The rows of a text file as blocks of numbers."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from neurocli.errors import NeuroError
from neurocli.formats.text.cells import SPACES, is_missing, is_time, is_value, number, split
from neurocli.formats.text.dialect import COMMENT_MARKS, no_rows, sniff
from neurocli.formats.text.lines import line_blocks
from neurocli.records.notices import Warn

Array = NDArray[np.float64]
_HEAD_BLOCKS = 6
_LARGEST = 1e30
_SUMMARIES = ("total", "sum", "average", "mean")


@dataclass(frozen=True)
class Block:
    count: int
    numbers: dict[int, Array]
    texts: dict[int, list[str]]

    def matrix(self, columns: Sequence[int]) -> Array:
        return np.array([self.numbers[column] for column in columns])


class Table:
    def __init__(self, path: Path, member: str | None, warn: Warn) -> None:
        self.path, self._member, self.warn = path, member, warn
        with closing(line_blocks(path, member, warn)) as blocks:
            head = list(islice(blocks, _HEAD_BLOCKS))
        self.is_small = len(head) < _HEAD_BLOCKS
        self._head = [line for block in head for line in block]
        self.dialect = sniff(self._head, path)
        self.names, self.width = self.dialect.names, self.dialect.width
        self.preamble = "\n".join(self.dialect.preamble)
        self._warned: set[str] = set()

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
        return self.names[column] if self.names else ""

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
        first = self.dialect.first_row
        block = self._parse(self._head[first:], first, sorted(set(numbers)), sorted(set(texts)))
        if not block.count:
            raise no_rows(self.path)
        return block

    def blocks(self, numbers: Iterable[int], texts: Iterable[int]) -> Iterator[Block]:
        wanted = sorted(set(numbers)), sorted(set(texts))
        seen = 0
        for lines in line_blocks(self.path, self._member, self.warn):
            skip = max(0, self.dialect.first_row - seen)
            block = self._parse(lines[skip:], seen + skip, *wanted)
            seen += len(lines)
            if block.count:
                yield block

    def _parse(self, lines: list[str], before: int, numbers: list[int], texts: list[int]) -> Block:
        try:
            values, words = self._parse_clean(lines, numbers, texts)
        except (ValueError, IndexError):
            values, words = self._parse_by_cell(lines, before, numbers, texts)
        values[~(np.abs(values) < _LARGEST)] = np.nan
        return Block(len(values), dict(zip(numbers, values.T, strict=True)), words)

    def _parse_clean(
        self, lines: list[str], numbers: list[int], texts: list[int]
    ) -> tuple[Array, dict[int, list[str]]]:
        """NumPy's parser, for lines with nothing odd in them. Raises ValueError for any others."""
        mark, comma = self.dialect.delimiter, self.dialect.decimal == ","
        lines = [line for line in lines if line.strip(mark + " ")]
        text = "\n".join(lines)
        if mark == SPACES:
            lines = ["\t".join(line.split()) for line in lines]
            text, mark = "\n".join(lines), "\t"
        if (
            not lines
            or not numbers
            or len(mark) > 1
            or '"' in text
            or (comma and (mark == "," or "." in text))
        ):
            raise ValueError
        if any(line.rstrip(mark + " ").count(mark) >= self.width for line in lines):
            raise ValueError
        if "#" in text or "%" in text or lines[-1].partition(mark)[0].lower() in _SUMMARIES:
            raise ValueError
        filled = _blanks_as_nan(text.replace(",", ".") if comma else text, mark)
        values = np.loadtxt(filled, delimiter=mark, usecols=numbers, ndmin=2, comments=None)
        if len(values) != len(lines):
            raise ValueError
        return values, {column: _cells_in(lines, mark, column) for column in texts}

    def _parse_by_cell(
        self, lines: list[str], before: int, numbers: list[int], texts: list[int]
    ) -> tuple[Array, dict[int, list[str]]]:
        values: list[list[float]] = []
        words: dict[int, list[str]] = {column: [] for column in texts}
        needed = max(numbers, default=0) + 1
        for place, line in enumerate(lines, before + 1):
            cells = split(line, self.dialect.delimiter)
            if not any(cells) or (line.startswith(COMMENT_MARKS) and not any(map(is_value, cells[1:]))):
                continue
            if not any(map(is_value, cells)) and not all(map(is_missing, cells)) and self.width > 1:
                self._warn_once("words", f"line {place} holds no numbers; lines like it were passed over")
                continue
            if cells[0].lower() in _SUMMARIES:
                self._warn_once("summary", f"line {place} is a spreadsheet's summary, and was left out")
                continue
            if any(cells[self.width :]):
                raise NeuroError(
                    "bad-file",
                    f"line {place} of {self.path} has {len(cells)} fields where {self.width} are expected",
                    "Mend that line. If commas also mark decimals or thousands, save it with semicolons.",
                )
            if len(cells) < needed:
                self._warn_once(
                    "short", f"line {place} has too few fields; absent values are read as missing"
                )
            cells += [""] * (self.width - len(cells))
            values.append([self._number(cells[column], place) for column in numbers])
            for column in texts:
                words[column].append(cells[column])
        return np.array(values, dtype=float).reshape(len(values), len(numbers)), words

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


def _blanks_as_nan(text: str, mark: str) -> list[str]:
    text = f"\n{text}\n"
    if mark * 2 in text:
        text = text.replace(mark * 2, f"{mark}nan{mark}").replace(mark * 2, f"{mark}nan{mark}")
    return text.replace(f"{mark}\n", f"{mark}nan\n").replace(f"\n{mark}", f"\nnan{mark}")[1:-1].split("\n")


def _cells_in(lines: list[str], mark: str, column: int) -> list[str]:
    return [
        line.split(mark, column + 1)[column].strip() if line.count(mark) >= column else "" for line in lines
    ]
