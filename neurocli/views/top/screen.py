"""What the keys do, and putting frames on the terminal: only changed rows, in characters that it can show."""

import contextlib
import io
import locale
import os
import re
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.text import Text

from neurocli.api import events, stim
from neurocli.errors import CONTROLS, NeuroError
from neurocli.records.files import write_all
from neurocli.views.top.board import Board

SCALES = (5, 10, 20, 30, 50, 75, 100, 150, 200, 300, 500, 1000, 2000, 5000)
_KEY = re.compile(r"\x1b[\[O][0-9;]*[~A-Za-z]|.", re.DOTALL)
_LINES = {"j": 1, "k": -1, "\x1b[B": 1, "\x1b[A": -1, "\x1bOB": 1, "\x1bOA": -1}
_PAGES = {"\x1b[6~": 1, "\x1b[5~": -1, "J": 1, "K": -1}
_ZOOMS = {"+": -1, "=": -1, "-": 1}
_NOTICE_SECONDS = 4.0
_ENTER, _LEAVE = b"\x1b[?1049h\x1b[?25l\x1b[?7l", b"\x1b[0m\x1b[?7h\x1b[?25h\x1b[?1049l"
_REPAINT_SECONDS = 2.0  # the other commands of a pipeline may write on the same terminal
_LARGEST = 1000


class Controls:
    def __init__(self, board: Board) -> None:
        self._board = board
        self.has_keys = self.quit = self.frozen = False
        self.first = self.stream = 0
        self.page = 1
        self.scale, self.is_auto = 50, True
        self.typed: str | None = None
        """The label being typed."""
        self.pressed = threading.Event()
        self.requests: list[threading.Thread] = []
        self._marked: tuple[int, float | None] = (0, None)
        self._notice = ("", 0.0)

    @property
    def notice(self) -> str:
        return self._notice[0] if time.monotonic() < self._notice[1] else ""

    def say(self, text: str) -> None:
        self._notice = (text, time.monotonic() + _NOTICE_SECONDS)

    def press(self, keys: str) -> None:
        with self._board.lock:
            for key in _KEY.findall(keys):
                if self.typed is None:
                    self._command(key)
                else:
                    self._type(self.typed, key)
        self.pressed.set()

    def _command(self, key: str) -> None:
        if key in ("q", "Q"):
            self.quit = True
        elif key in ("d", "D"):
            self._request(_disarm)
        elif key in ("f", " "):
            self.frozen = not self.frozen
        elif key == "m" and self._board.status:
            self.typed, self._marked = "", (self._board.signals, self._board.now)
        elif key == "m":
            self.say("Only a running session can be marked.")
        else:
            self._move(key)

    def _move(self, key: str) -> None:
        if key in _LINES or key in _PAGES:
            self.first = max(0, self.first + _LINES.get(key, 0) + _PAGES.get(key, 0) * self.page)
        elif key in _ZOOMS:
            step = SCALES.index(self.scale) + _ZOOMS[key]
            self.scale, self.is_auto = SCALES[max(0, min(len(SCALES) - 1, step))], False
        elif key == "a":
            self.is_auto = True
        elif key == "s":
            self.stream, self.first = self.stream + 1, 0
        else:
            return
        self.frozen = False

    def _type(self, typed: str, key: str) -> None:
        if key in ("\r", "\n"):
            self.typed, session, (signals, at) = None, self._board.header.get("session"), self._marked
            if signals != self._board.signals or not self._board.status:
                self.say("Not marked: that session is over.")
                return
            self._request(lambda: f"Marked: {events.label(typed.strip() or 'mark', session, at=at)['text']}")
        elif key == "\x1b":
            self.typed = None
        elif key in ("\x7f", "\b"):
            self.typed = typed[:-1]
        elif not re.search(f"[{CONTROLS}]", key):
            self.typed = (typed + key)[: events.MAX_LABEL_LENGTH]

    def _request(self, action: Callable[[], str]) -> None:
        def run() -> None:
            try:
                self.say(action())
            except NeuroError as error:
                self.say(f"Failed: {error.message}")

        self.requests.append(thread := threading.Thread(target=run, daemon=True))
        thread.start()


def _disarm() -> str:
    status = stim.disarm()
    names = dict.fromkeys([*status["disarmed"], *status.get("stopped", ())])
    return f"Disarmed {', '.join(names)}." if names else "Nothing was armed."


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
