"""Puts frames on the terminal: only the rows that changed, in characters that it can show."""

import contextlib
import io
import locale
import os
import shutil
import sys
import time
from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from neurocli.records.files import write_all

_ENTER, _LEAVE = b"\x1b[?1049h\x1b[?25l\x1b[?7l", b"\x1b[0m\x1b[?7h\x1b[?25h\x1b[?1049l"
_REPAINT_SECONDS = 2.0  # the other commands of a pipeline may write on the same terminal
_LARGEST = 1000


def _ascii_dots(code: int) -> str:
    levels = [level for level, bits in enumerate((0x09, 0x12, 0x24, 0xC0)) if code & bits]
    return "|" if len(levels) > 2 else "'-._"[sum(levels) // len(levels)]


_ASCII: dict[int, str | int] = {
    **{0x2800 + code: _ascii_dots(code) for code in range(1, 256)},
    **str.maketrans("▁▂▃▄▅▆▇█─│╭╰●○◆◇✂▶✗✓·–…µδθαβγ↑↓→×", "_.:-=+*#-|/\\*o*ox>xv.-~udtabg^v>x"),
    ord("⚡"): "!!",
    ord("±"): "+-",
}


class Screen:
    def __init__(self) -> None:
        self._console = Console(file=io.StringIO(), force_terminal=os.isatty(1), width=2 * _LARGEST)
        self._is_unicode = all("utf" in name.lower() for name in (locale.getencoding(), sys.stdout.encoding))
        self._shown: list[Text] = []
        self._painted = (0.0, (0, 0))

    @staticmethod
    def size() -> tuple[int, int]:
        columns, lines = shutil.get_terminal_size()
        with contextlib.suppress(OSError):  # COLUMNS and LINES do not follow a resize
            real = os.get_terminal_size(1)
            columns, lines = real.columns or columns, real.lines or lines
        return min(columns, _LARGEST), min(lines, _LARGEST)

    @contextlib.contextmanager
    def taken(self) -> Iterator[None]:
        self._painted = (0.0, (0, 0))
        try:
            write_all(1, _ENTER)
            yield
        finally:
            with contextlib.suppress(OSError):  # the terminal has gone
                write_all(1, _LEAVE)

    def update(self, rows: list[Text], size: tuple[int, int]) -> None:
        if size != self._painted[1] or time.monotonic() - self._painted[0] > _REPAINT_SECONDS:
            self._shown, self._painted = [], (time.monotonic(), size)
        rows = rows + [Text()] * (size[1] - len(rows))
        changed = (
            b"\x1b[%d;1H%s%s" % (at + 1, self._encoded(row), b"\x1b[K" * (row.cell_len < size[0]))
            for at, row in enumerate(rows)
            if self._shown[at : at + 1] != [row]
        )
        write_all(1, b"".join(changed))
        self._shown = rows

    def print(self, rows: list[Text]) -> None:
        write_all(1, b"".join(self._encoded(row).rstrip(b" ") + b"\n" for row in rows))

    def _encoded(self, row: Text) -> bytes:
        with self._console.capture() as capture:
            self._console.print(row, end="", soft_wrap=True)
        if self._is_unicode:
            return capture.get().encode(errors="replace")
        return capture.get().translate(_ASCII).encode("ascii", "replace")
