"""What a page may ask for. Every request passes through `Controls.run`."""

import contextlib
import re
import threading
from collections import deque
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

from markdown_it import MarkdownIt

from neurocli.agent.consent import grant_command
from neurocli.api import events, sessions, stim
from neurocli.bridges.monitor import Settings
from neurocli.errors import NeuroError, RefusedError, no_session, suggest, unexpected
from neurocli.records.codec import decode
from neurocli.records.practice import Context, Reply, ToolCall
from neurocli.records.sessions import Notice
from neurocli.records.types import Record, is_a, is_number
from neurocli.views.reply import harmless

_SHOWN_TURNS = 20
MAX_MESSAGE_BYTES = 64 * 2**10
_MAX_SPEED = 1000
_REDRAW_SECONDS = 0.1
_MARKDOWN = MarkdownIt("js-default", {"breaks": True})  # this preset treats HTML as text
for _cell in ("th_open", "td_open"):  # without the inline style, which the page's policy forbids
    _MARKDOWN.add_render_rule(_cell, lambda _, tokens, at, *__: f"<{tokens[at].tag}>")


# The companion, for a page. Nobody is at a terminal to approve anything, so only stored consent counts.


class Chat:
    """One conversation for each session, which all of a monitor's pages share."""

    def __init__(self, settings: Settings, publish: Callable[[Record], None]) -> None:
        self._settings, self._publish = settings, publish
        self._turns: deque[dict[str, Any]] = deque(maxlen=_SHOWN_TURNS)
        self._conversation: list[Any] = []
        """Empty until its first turn."""
        self._session: object = None
        self._busy = threading.Lock()
        self._cancel = threading.Event()
        self._showing = threading.Lock()
        self._redraw: threading.Timer | None = None

    def ask(self, prompt: str) -> None:
        if not self._busy.acquire(blocking=False):
            raise NeuroError("busy", "the companion is still answering", "Wait for it, or cancel the answer.")
        self._cancel = threading.Event()
        self._turns.append(turn := {"prompt": prompt, "text": "", "notes": [], "tools": []})
        self.show()
        threading.Thread(target=self._run, args=(turn, self._conversation), daemon=True).start()

    def cancel(self) -> None:
        self._cancel.set()

    def move_to(self, session: object) -> None:
        """The next person must not see the last one's questions, nor get answers that draw on them."""
        if self._session not in (None, session):
            self.cancel()
            self._turns, self._conversation = deque(maxlen=_SHOWN_TURNS), []
        self._session = session
        self.show()

    def show(self) -> None:
        with self._showing:
            self._redraw = None
            is_busy = self._busy.locked()  # first, so that an answer that is called finished is whole
            turns = [{**turn, "html": _as_html(turn["text"])} for turn in list(self._turns)]
            self._publish({"type": "chat", "busy": is_busy, "turns": turns})

    def _show_soon(self) -> None:
        """The whole answer is parsed each time, which is too slow to do for every word."""
        with self._showing:
            if not self._redraw:
                self._redraw = threading.Timer(_REDRAW_SECONDS, self.show)
                self._redraw.start()

    def _run(self, turn: dict[str, Any], held: list[Any]) -> None:
        try:
            self._answer(turn, held)
        except Exception as error:
            failure = error if isinstance(error, NeuroError) else unexpected(error)
            turn["error"] = {**failure.to_record(), "hint": page_hint(failure.hint)}
        self._busy.release()
        self.show()

    def _answer(self, turn: dict[str, Any], held: list[Any]) -> None:
        from neurocli.agent.companion import companion_for, model_for
        from neurocli.agent.conversation import begin
        from neurocli.agent.scope import Scope

        settings = self._settings
        if not held:
            held.append(begin(settings.subject))
        model = model_for(held[0], settings.model, settings.base_url)
        scope = Scope(settings.session, settings.subject, cancel=self._cancel)
        companion = companion_for(model, held[0], scope, share=None, asks=False)
        recipient = model.recipient
        with contextlib.closing(companion.answer(turn["prompt"])) as records:
            for record in records:
                _note(turn, record, recipient, settings.subject)
                self._show_soon()


@lru_cache(maxsize=2 * _SHOWN_TURNS)
def _as_html(markdown: str) -> str:
    """The page copies only harmless elements out of this: see `chat.js`."""
    return harmless(_MARKDOWN.render(markdown))


def page_hint(hint: str) -> str:
    """Hints are written for `neuro ask`. A page always continues its conversation, and has no options."""
    hint = re.sub(r"(: go on)? with --continue", "", hint)
    hint = hint.replace("add --subject", "start neuro monitor with --subject")
    return hint + " To change the model, start neuro monitor again." * (
        "--model" in hint or "--base-url" in hint
    )


def _note(turn: dict[str, Any], record: Record, recipient: str | None, subject: str | None) -> None:
    if is_a(record, Context):
        turn["model"] = record["model"]
        turn["notes"] += map(page_hint, record["notes"])
        if not record["shared"]:  # the companion's own first note names a flag that a page does not have
            turn["notes"][-len(record["notes"])] = (
                "Your brain data, labels, history and memory were withheld. "
                f"To share them, run: {grant_command(str(recipient), subject)}"
            )
    elif record["type"] == "text":
        turn["text"] += record["text"]
    elif is_a(record, Notice):
        turn["notes"].append(record["text"])
    elif is_a(record, ToolCall):
        turn["tools"].append(record["name"])
        turn["text"] += "\n\n" * bool(turn["text"])  # what follows a tool is a new block
    elif is_a(record, Reply) and record["ended"] != "done":
        turn["notes"].append(
            "Cancelled." if record["ended"] == "cancelled" else "Cut short at the length limit."
        )


def parse(message: str | bytes) -> Record:
    raw = message.encode() if isinstance(message, str) else message
    if len(raw) > MAX_MESSAGE_BYTES:
        raise NeuroError("too-large", f"a message may have at most {MAX_MESSAGE_BYTES} bytes", "Shorten it.")
    try:
        return decode(raw)
    except (ValueError, RecursionError) as error:
        raise _bad(f"the message cannot be read: {error}") from error


class Controls:
    def __init__(self, settings: Settings, chat: Chat) -> None:
        self._seen: Record | None = None
        self._is_connecting = False
        self._settings, self._session = settings, settings.session
        self._reporting = threading.Lock()
        self.reports: dict[str, Path] = {}
        """The files that this monitor wrote, by their address. It serves no others."""
        self._newest_reports: dict[str, str] = {}
        self._actions: dict[str, Callable[[Record], Record | None]] = {
            "play": lambda _: self._player("resume"),
            "pause": lambda _: self._player("pause"),
            "restart": lambda _: self._restart(),
            "skip": lambda request: self._player("seek", _number(request, "seconds"), relative=True),
            "speed": lambda request: self._player("speed", _speed(request)),
            "stop": lambda _: sessions.stop(self._session),
            "mark": lambda request: events.label(_text(request), self._session, subject=settings.subject),
            "report": lambda _: self._report(),
            "disarm": lambda _: stim.disarm(),
            "chat": lambda request: chat.ask(_text(request)),
            "cancel": lambda _: chat.cancel(),
        }

    def run(self, request: Record) -> Record:
        if self._settings.read_only:
            raise RefusedError("read-only", "this monitor is read-only", "Start one without --read-only.")
        if (action := self._actions.get(name := request["type"])) is None:
            raise NeuroError(
                "bad-message", f"there is no control {name[:40]!r}", suggest(name[:40], self._actions)
            )
        result = action(request) or {}
        return {
            "type": "done",
            "control": name,
            **{key: result[key] for key in ("path", "address", "subject", "disarmed") if key in result},
        }

    def _player(self, action: str, value: float | None = None, relative: bool = False) -> Record:
        return sessions.control_player(action, self._session, value, relative)

    def _restart(self) -> Record:
        self._player("seek", 0.0)
        return self._player("resume")

    def _report(self) -> Record:
        from neurocli.views.report import write_report

        if (seen := self._seen) is None:
            raise no_session(self._session)
        if self._is_connecting:
            raise NeuroError(
                "no-signal", "this session has had no signal yet", "Wait until it has connected."
            )
        if not self._reporting.acquire(blocking=False):
            raise NeuroError("busy", "a report is already being written", "Wait for it.")
        try:
            path = Path(write_report(seen["sid"], subject=seen["subject"])["path"])
        finally:
            self._reporting.release()
        self.reports[address := f"/reports/{path.name}"] = path
        self._newest_reports[seen["sid"]] = address
        return {"path": str(path), "address": address, "subject": seen["subject"]}

    @property
    def report(self) -> str | None:
        """The address of the newest report on the session that the page shows."""
        return self._newest_reports.get(self._seen["sid"]) if self._seen and self.is_reportable else None

    @property
    def is_reportable(self) -> bool:
        return self._seen is not None and not self._is_connecting

    def notice(self, status: Record) -> None:
        """Remembers the session, so that it can be reported on after its end. A failed start leaves nothing."""
        self._is_connecting = bool(status["sid"]) and not status["connected"]
        if status["connected"]:
            self._seen = status


def _bad(message: str) -> NeuroError:
    return NeuroError(
        "bad-message", message, 'Send a JSON object like {"type": "mark", "text": "eyes closed"}.'
    )


def _number(request: Record, key: str) -> float:
    if not is_number(value := request.get(key)) or abs(value) > 1e7:
        raise _bad(f"{request['type']} needs a number, {key!r}")
    return value


def _speed(request: Record) -> float:
    if not 1 / _MAX_SPEED <= (factor := _number(request, "factor")) <= _MAX_SPEED:
        raise _bad(f"the speed must be between {1 / _MAX_SPEED} and {_MAX_SPEED}")
    return factor


def _text(request: Record) -> str:
    if not isinstance(text := request.get("text"), str) or not text.strip():
        raise _bad(f"{request['type']} needs some 'text'")
    return text.encode(errors="replace").decode().strip()
