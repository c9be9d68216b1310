"""Telling the person something, wherever they can be reached."""

import time
import unicodedata

from neurocli.api import desktop
from neurocli.errors import UsageError
from neurocli.records.notices import tell
from neurocli.records.types import Record

MAX_TITLE_LENGTH, MAX_BODY_LENGTH = 200, 2000


def notify(title: str, body: str = "", *, urgent: bool = False, fallback: bool = True) -> Record:
    """Shows a desktop notification, taking 3 s at most. `delivered` is `dbus`, `osascript` or `stderr`.

    Without `fallback`, for callers that show the text themselves, it is `none` in place of `stderr`.
    """
    title = as_text(title, MAX_TITLE_LENGTH).replace("\n", " ")
    body = as_text(body, MAX_BODY_LENGTH)
    if not title:
        raise UsageError("usage", "a notification needs a title", "Like: neuro notify 'Time for a break'")
    record = {"type": "notification", "t": time.time(), "title": title, "body": body}
    try:
        return record | {"delivered": desktop.show(title, body, urgent)}
    except desktop.NoDesktopError as error:
        if fallback:
            tell(f"{title}: {' '.join(body.splitlines())}" if body else title)
        return record | {"delivered": "stderr" if fallback else "none", "reason": str(error)}


def as_text(text: str, limit: int) -> str:
    """Valid Unicode with no control character but the line feed, cut to `limit` characters."""
    text = text.strip()
    kept = text[: limit - 1] + "…" if len(text) > limit else text
    kept = kept.encode(errors="replace").decode().replace("\r\n", "\n")
    return "".join(" " if c != "\n" and unicodedata.category(c) == "Cc" else c for c in kept).strip()
