"""The `notify` stage: which lines of a pipe deserve a notification, and in what words."""

import contextlib
import re
import sys
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import IO, Any, ClassVar

import orjson

from neurocli.api.inputs import marked_if_saved, stdin_has_data, stdin_is_file
from neurocli.desktop import speech
from neurocli.desktop.notifications import notify
from neurocli.errors import NeuroError
from neurocli.records import declared
from neurocli.records.codec import MAX_LINE_BYTES, decode
from neurocli.records.notices import warn
from neurocli.records.practice import Text
from neurocli.records.types import QUIET, STAMP_FIELDS, Record, Trigger, is_a
from neurocli.stages.base import Input, Option, Stage, names
from neurocli.stages.fields import ABSENT, find

_NOT_EVENTS = frozenset((*declared(QUIET), "end"))
_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([^\W\d][\w.-]*)(?::(\.[0-9][f%]))?\}")
_WAITING = "neuro: waiting for events on stdin (to notify once instead, add: < /dev/null)"
_warn_once = cache(warn)


@dataclass
class Notify(Stage):
    """Show a desktop notification: once, or for each event or line of text on stdin.

    After neuro when, only its triggers notify. Otherwise each label, step, gesture or other event does,
    except triggers and gestures from a recording. Inside a `while read` loop, add < /dev/null. With no
    desktop, the text goes to stderr.

    A field is written like {text}, {O1.alpha} or {focus:.0%}, and {{ gives a brace. Text is never markup or a
    command. Titles are cut at 200 characters, and bodies at 2,000.

    Examples:
      neuro notify 'Time to stretch' 'Stand up and look out of the window.'
      neuro metrics sample.jsonl | neuro when 'alpha > 0.4' --cooldown 1m | neuro notify 'Alpha is {alpha}'
    """

    title: str | None = Option(
        None, "When piped, {field} stands for a record's field.", "[TITLE]", is_argument=True
    )
    body: str | None = Option(None, "More text, likewise.", "[BODY]", is_argument=True)
    on: Sequence[str] | None = names("Notify for these types of record, and no others.", "TYPE,…")
    urgent: bool = Option(False, "Ask that it stay until dismissed (Linux).")
    speak: bool = Option(False, "Also say it aloud.")
    voice: str | None = Option(None, "Say it in this voice of the speech program.", "NAME")

    role = "effect"
    writes = ("notification",)
    takes: ClassVar = {}

    def run(self, source: Input) -> Iterator[Record]:
        if speaks := self.speak or self.voice is not None:
            speech.require()
        for heading, details in self._messages(source):
            record = notify(heading, details, urgent=self.urgent)
            if speaks:
                speech.say(f"{record['title']}\n\n{record['body']}", self.voice)
            yield record
        speech.wait()

    def _messages(self, source: Input) -> Iterator[tuple[str, str]]:
        types = [kind for kind in self.on or () if kind]
        if source.kind in ("file", "records"):
            with source.open(needs_header=False) as given:
                yield from (wording(self.title, self.body, event) for event in events(iter(given), types))
            return
        is_piped = source.kind == "stdin" and stdin_has_data(hint=_WAITING)
        if is_piped and (first := next(lines := read_lines(sys.stdin.buffer), None)) is not None:
            given = chain([first], lines)
            for event in events(map(marked_if_saved, given) if stdin_is_file() else given, types):
                yield wording(self.title, self.body, event)
        elif not (source.kind == "stdin" and types):  # cron's stdin is a pipe that closes empty
            yield self.title or "", self.body or ""


def read_lines(stream: IO[bytes]) -> Iterator[Record]:
    """Records; any other line that is not blank comes as one of the type `text`."""
    from neurocli.decoding import decode_text

    number = 0
    while raw := stream.readline(MAX_LINE_BYTES + 1):
        number += 1
        if len(raw) > MAX_LINE_BYTES or b"\0" in raw:
            raise _broken(number, f"it is not text in UTF-8, or is longer than {MAX_LINE_BYTES >> 20} MiB")
        if not (line := decode_text(raw).strip("\x1a \t\r\n")):
            continue
        try:
            yield _parsed(line)
        except ValueError as error:
            raise _broken(number, str(error)) from None


def _parsed(line: str) -> Record:
    if line.startswith('{"type"'):
        return decode(line)
    with contextlib.suppress(orjson.JSONDecodeError):
        if isinstance(value := orjson.loads(line), dict):  # as jq makes them, perhaps without a type
            return value if isinstance(value.get("type"), str) else {**value, "type": "text"}
    return Text(type="text", text=line)


def _broken(number: int, reason: str) -> NeuroError:
    hint = "Each line must be one JSON record, or plain text."
    return NeuroError("bad-record", f"line {number} of stdin is broken: {reason}", hint)


def events(records: Iterator[Record], types: Collection[str] = ()) -> Iterator[Record]:
    """Those of the given types. With none: after `when` its triggers alone, else whatever is an event."""
    after_when = found = False
    passed_over: dict[str, None] = {}
    for record in records:
        kind = record["type"]
        if kind == "error":
            raise NeuroError.from_record(record)
        if kind == "header":
            after_when = "when" in record
        elif kind == "suggestion" and record.get("name") is None and not types:
            continue  # to say that there is nothing to offer would be to nag
        elif not (kind in types if types else kind == "trigger" if after_when else kind not in _NOT_EVENTS):
            passed_over[kind] = None
        elif record.get("replayed"):
            _warn_once("triggers and gestures read back from a recording notify nobody")
        else:
            found = True
            yield record
    if passed_over and not (found or after_when or types):
        warn(f"no record was an event; --on TYPE picks among: {', '.join(passed_over)}")


def wording(title: str | None, body: str | None, record: Record) -> tuple[str, str]:
    """What is not given, or comes out empty, is taken from the record."""
    heading = _filled(title or "", record).strip()
    if body is not None:
        return heading or _gist(record), _filled(body, record)
    if not heading:
        return _gist(record), ""
    return heading, _gist(record) if heading == (title or "").strip() else ""


def _filled(template: str, record: Record) -> str:
    def replace(match: re.Match[str]) -> str:
        if not (name := match[1]):
            return match[0][0]
        value = find(record, tuple(name.split(".")))
        if value is ABSENT and isinstance(record.get("values"), dict):
            value = record["values"].get(name, ABSENT)
        if value is ABSENT:
            _warn_once(f"a {record['type']} record has no field {name!r}")
            return match[0]
        return format(value, match[2]) if match[2] and type(value) in (int, float) else _spelt(value)

    return _PLACEHOLDER.sub(replace, template)


def _gist(record: Record) -> str:
    if is_a(record, Trigger) and record.get("why"):
        return str(record["why"]) + (f" ({values})" if (values := _listed(record.get("values"))) else "")
    if record["type"] in ("protocol", "protocol_run", "suggestion") and record.get("title"):
        return ": ".join(str(record[key]) for key in ("title", "outcome", "command") if record.get(key))
    for key in ("text", "gesture"):
        if words := str(record.get(key) or "").strip():
            return words
    return _listed({k: v for k, v in record.items() if k not in STAMP_FIELDS}) or record["type"] or "neuro"


def _listed(values: Any) -> str:
    pairs = values.items() if isinstance(values, dict) else ()
    return ", ".join(f"{key} = {_spelt(value)}" for key, value in pairs if not isinstance(value, dict | list))


def _spelt(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3g}" if abs(value) < 999.5 else f"{value:.0f}"
    return value if isinstance(value, str) else orjson.dumps(value).decode()
