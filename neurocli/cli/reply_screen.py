"""Where `ask` shows a turn: as records, as plain text, or as Markdown."""

import threading
from typing import TYPE_CHECKING

from neurocli.cli.output import Output, write_text
from neurocli.records.types import Record
from neurocli.views.reply import PlainReply

if TYPE_CHECKING:
    from neurocli.views.markdown import MarkdownReply

_LOADING_DELAY = 0.1


class ReplyScreen:
    def __init__(self, records: Output | None, is_drawn: bool) -> None:
        self._records, self._is_drawn = records, is_drawn
        self._view: PlainReply | MarkdownReply = PlainReply(write_text)
        self._loading: threading.Timer | None = None

    def show(self, record: Record) -> None:
        if self._records:
            self._records.emit(record)
        elif self._is_drawn and record["type"] == "context":
            # Rich loads while the model thinks, so that the request does not wait for it.
            self._loading = threading.Timer(_LOADING_DELAY, self._draw, [record])
            self._loading.start()
        else:
            self._loaded().show(record)

    def close(self) -> None:
        self._loaded().finish()

    def _draw(self, context: Record) -> None:
        from neurocli.views.markdown import MarkdownReply
        from neurocli.views.terminal import Terminal

        self._view = MarkdownReply(Terminal().console)
        self._view.show(context)

    def _loaded(self) -> "PlainReply | MarkdownReply":
        if self._loading:
            self._loading.join()
        return self._view
