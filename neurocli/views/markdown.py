"""Streamed Markdown on a terminal: finished blocks are printed for good, and only the last is redrawn."""

import re
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, RenderResult
from rich.live import Live
from rich.markdown import Markdown
from rich.segment import Segment
from rich.spinner import Spinner

from neurocli.records.types import Record
from neurocli.views.reply import aside, harmless
from neurocli.views.text import plain

_FENCE_OR_BREAK = re.compile(r"^ {0,3}(`{3,}|~{3,})|\n\n(?=\S)", re.MULTILINE)


@dataclass(frozen=True)
class SafeMarkdown:
    text: str

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        """Cleaned after parsing as well, since a link's `%1B` is decoded on the way."""
        lines = console.render_lines(Markdown(harmless(self.text), hyperlinks=False), options, pad=False)
        while lines and not any(segment.text for segment in lines[0]):
            del lines[0]
        for line in lines:
            yield from (Segment(harmless(segment.text), segment.style) for segment in line)
            yield Segment.line()


def finished_blocks(text: str) -> tuple[str, str]:
    """Cuts at the last blank line outside a code fence."""
    cut, fence = 0, ""
    for found in _FENCE_OR_BREAK.finditer(text):
        if found[1]:
            fence = found[1] if not fence else "" if found[1].startswith(fence) else fence
        elif not fence:
            cut = found.end()
    return text[:cut], text[cut:]


class MarkdownReply:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._pending = ""
        self._live: Live | None = None

    def show(self, record: Record) -> None:
        if record["type"] == "text":
            done, self._pending = finished_blocks(self._pending + record["text"])
            self._draw()
            if done.strip():
                self._console.print(SafeMarkdown(done))
                self._console.print()
            return
        self.finish()
        for line in (aside(record) or "").splitlines():
            self._console.print(plain(f"· {line}", "dim"))
        if record["type"] in ("context", "tool_result"):
            self._draw()

    def finish(self) -> None:
        if self._live:
            self._live.stop()
        if self._pending.strip():
            self._console.print(SafeMarkdown(self._pending))
        self._live, self._pending = None, ""

    def _draw(self) -> None:
        if not self._live:
            self._live = Live(console=self._console, transient=True, refresh_per_second=12)
            self._live.start()
        self._live.update(SafeMarkdown(self._pending) if self._pending else Spinner("dots", style="dim"))
