"""A model's reply as it streams in. Nothing that it writes can steer the terminal."""

import re
from collections.abc import Callable
from typing import Any

from neurocli.errors import CONTROLS
from neurocli.records.notices import tell
from neurocli.records.types import Record

_CONTROL = re.compile(rf"(?![\n\t])[{CONTROLS}]")


def harmless(text: str) -> str:
    """Unlike `printable`, it keeps line breaks and tabs, and a joiner at the edge of a streamed piece."""
    return _CONTROL.sub(lambda found: "" if found[0] == "\r" else ascii(found[0])[1:-1], text)


def aside(record: Record) -> str | None:
    """What a person is told of a record that is not the reply's text."""
    kind = record["type"]
    if kind == "context":
        return "\n".join(record["notes"]) or None
    if kind == "tool_call" and record["name"] != "label":  # moments are labelled silently
        return f"{record['name']} {_briefly(record['arguments'])}".rstrip()
    if kind == "tool_result" and not record["ok"] and record["name"] != "label":
        is_own_choice = record["code"] in ("declined", "cancelled")
        why = "was not run" if is_own_choice else f"failed: {record['reason'][:200].partition(chr(10))[0]}"
        return f"{record['name'][:60]} {why}"
    if kind == "reply" and record.get("cancelled_by"):
        return f"cancelled by a {record['cancelled_by']}"
    if kind == "reply":
        return {"length": "the reply reached its length limit", "cancelled": "cancelled"}.get(record["ended"])
    return str(record["text"]) if kind == "notice" else None


def _briefly(arguments: dict[str, Any] | None) -> str:
    shown = " ".join(" ".join(map(str, (arguments or {}).values())).split())
    return shown if len(shown) <= 64 else f"{shown[:63]}…"


class PlainReply:
    """For a pipe: the text alone, with everything else on stderr."""

    def __init__(self, write: Callable[[str], object]) -> None:
        self._write = write
        self._is_mid_line = self._was_broken = False

    def show(self, record: Record) -> None:
        if record["type"] == "text":
            text = harmless(record["text"])
            self._write(text.removeprefix("\n") if self._was_broken else text)
            self._was_broken = False
            self._is_mid_line = not text.endswith("\n")
        elif note := aside(record):
            self.finish()
            for line in note.split("\n"):
                tell(f"neuro: {line}")

    def finish(self) -> None:
        if self._is_mid_line:
            self._write("\n")
            self._was_broken = True
        self._is_mid_line = False


def preview_text(preview: Record) -> str:
    """All that a request holds, for `--show-context`."""
    import json

    parts = [f"--- system ---\n{preview['system']}"]
    for message in preview["messages"]:
        calls = "".join(f"\n{call['name']} {json.dumps(call['arguments'])}" for call in message["calls"])
        parts.append(f"--- {message['role']} ---\n{message['text']}{calls}")
    tools = [
        f"{tool['name']}: {tool['description']}\n  {json.dumps(tool['parameters'])}"
        for tool in preview["tools"]
    ]
    parts += ["--- tools ---\n" + "\n".join(tools)] * bool(tools)
    size = f"--- for {preview['model']}: about {preview['tokens']} of {preview['window']} tokens ---"
    return harmless("\n\n".join([*parts, size])) + "\n"
