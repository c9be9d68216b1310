"""What all dialects share: settings, retries, the making of a reply, and messages from other models."""

import contextlib
import json
import os
import random
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator
from dataclasses import asdict, dataclass, field, replace
from itertools import count
from typing import Any

from neurocli import config
from neurocli.agent.messages import Message, Reply, Request, ToolCall
from neurocli.agent.providers import failures, wire
from neurocli.agent.providers.endpoint import Endpoint
from neurocli.agent.scope import lookup_seconds
from neurocli.errors import NeuroError
from neurocli.records.notices import tell, warn

Json = dict[str, Any]
RETRIES = 2
LONGEST_WAIT = 120.0
LONGEST_TEXT = 500_000
_FIRST_WAIT = 0.5
_SHORTEST_REPLY = 256
_MOST_EXCHANGES = 8
_LOOK_UP_SECONDS = 5.0
_MISSHAPEN = (ValueError, TypeError, KeyError, IndexError, AttributeError, RecursionError)


@dataclass
class Draft:
    """A reply as it arrives."""

    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    native: Json = field(default_factory=dict)
    is_whole: bool = False
    was_cut_short: bool = False
    input_tokens: int | None = None
    output_tokens: int | None = None
    resume: Json = field(default_factory=dict)
    """What to add to the request to get the rest, if the server has paused."""

    def add_call(self, call_id: object, name: object, arguments: object) -> None:
        if isinstance(arguments, str):
            with contextlib.suppress(ValueError, RecursionError):
                arguments = json.loads(arguments.strip() or "{}", parse_constant=int)  # NaN is not JSON
        arguments = {} if arguments is None else arguments
        call_id = call_id or f"call_{os.urandom(6).hex()}"
        given = arguments if isinstance(arguments, dict) else None
        self.calls.append(ToolCall(str(call_id), str(name or "unnamed"), given))

    def reply(self, model: str) -> Reply:
        native = {"model": model, **self.native} if self.native else None
        message = Message("assistant", self.text, tuple(self.calls), native=native)
        counts = [n if isinstance(n, int) else None for n in (self.input_tokens, self.output_tokens)]
        return Reply(message, self.was_cut_short, *counts)


class Dialect(ABC):
    """A `Model`. A subclass knows how its requests and events are spelt."""

    id_pattern = r"[A-Za-z0-9_-]{1,40}"

    def __init__(self, endpoint: Endpoint, name: str) -> None:
        self.endpoint, self.name = endpoint, name
        self.id = f"{endpoint.provider.name}/{name}"
        self.base_url = endpoint.url if endpoint.is_chosen else None
        self._refused_tools = False

    @property
    def recipient(self) -> str | None:
        return self.endpoint.recipient

    @property
    def window(self) -> int:
        return chosen_window() or self.endpoint.provider.window

    @property
    def takes_tools(self) -> bool:
        return not self._refused_tools

    def names(self) -> list[str]:
        """The server's models that can chat."""
        with self._explaining():
            return [str(name) for name in self._names()]

    def check_key(self) -> None:
        endpoint = self.endpoint
        if not endpoint.key and endpoint.url == endpoint.provider.url and endpoint.provider.name != "ollama":
            raise NeuroError("no-key", f"there is no key for {endpoint.title}", endpoint.key_hint)

    def stream(self, request: Request, cancel: threading.Event) -> Iterator[str | Reply]:
        self.check_key()
        with contextlib.suppress(wire.CancelledError):
            draft = yield from self._retrying(request, cancel)
            if draft.was_cut_short and not (draft.text or draft.calls):
                room = min(self.window - request.tokens, 4 * request.max_tokens)
                if room >= 1.5 * request.max_tokens:
                    tell(f"neuro: {self.id} spent its reply on thinking; asking again with {room} tokens")
                    draft = yield from self._retrying(replace(request, max_tokens=room), cancel)
            yield draft.reply(self.id)

    @abstractmethod
    def _names(self) -> list[str]: ...

    @abstractmethod
    def _path(self) -> str: ...

    @abstractmethod
    def _body(self, request: Request) -> Json: ...

    @abstractmethod
    def _read(self, events: Iterator[Json], draft: Draft) -> Iterator[str]:
        """Yields the pieces of text, and puts all else in the draft."""

    def _headers(self) -> dict[str, str]:
        return {"authorization": f"Bearer {self.endpoint.key}"} if self.endpoint.key else {}

    def _adapt(self, refusal: failures.Refusal, request: Request) -> bool:
        """Stops sending what the server objects to, if that is possible. True if something changed."""
        if not (request.tools and self.takes_tools and refusal.is_about_tools):
            return False
        warn(f"{self.id} takes no tools, so it answers without them")
        self._refused_tools = True
        return True

    def _retrying(self, request: Request, cancel: threading.Event) -> Generator[str, None, Draft]:
        tries = 0
        while True:
            draft = Draft()
            try:
                with self._explaining():
                    yield from self._adapting(request, draft, cancel)
                return draft
            except failures.PassingError as error:
                if draft.text or tries == RETRIES:
                    raise
                _pause(error, tries, cancel)
                tries += 1

    def _adapting(self, request: Request, draft: Draft, cancel: threading.Event) -> Iterator[str]:
        exchanges = 0
        while True:
            try:
                yield from self._attempt(request, draft, cancel)
                if not draft.resume or (exchanges := exchanges + 1) == _MOST_EXCHANGES:
                    return
            except failures.Refusal as refusal:
                if refusal.status == 200:
                    raise
                if allowance := refusal.allowance:  # the room asked for the reply counts, used or not
                    limit, asked = allowance
                    room = request.max_tokens - (asked - limit) - _SHORTEST_REPLY // 2
                    if room < _SHORTEST_REPLY:
                        raise
                    request = replace(request, max_tokens=room)
                elif not self._adapt(refusal, request):
                    raise

    def _attempt(self, request: Request, draft: Draft, cancel: threading.Event) -> Iterator[str]:
        if not (request.tools and self.takes_tools):
            request = replace(request, tools=[], messages=without_tools(request.messages))
        request = replace(request, messages=portable(request.messages, self.id, self.id_pattern))
        is_hosted = (recipient := self.recipient) and not recipient.endswith(".localhost")
        timeout = _positive("ask.timeout", 0.1) or (120 if is_hosted else 600)
        url = self.endpoint.url + self._path()
        body = self._body(request) | draft.resume
        exchange = wire.Exchange(self.endpoint, url, self._headers(), body, timeout)
        draft.is_whole, draft.resume = False, {}
        with contextlib.closing(exchange.chunks(cancel)) as chunks:
            for piece in filter(None, self._read(wire.events(chunks, self.endpoint), draft)):
                draft.text += piece
                if len(draft.text) > LONGEST_TEXT:
                    raise failures.too_large(self.endpoint)
                yield piece
                if cancel.is_set():
                    raise wire.CancelledError
        if not draft.is_whole:
            raise failures.cut(self.endpoint)

    def _look_up(self, url: str, body: Json | None = None, seconds: float = _LOOK_UP_SECONDS) -> Any:
        exchange = wire.Exchange(self.endpoint, url, self._headers(), body, lookup_seconds(seconds))
        return json.loads(b"".join(exchange.chunks(threading.Event())))

    @contextlib.contextmanager
    def _explaining(self) -> Generator[None, None, None]:
        try:
            yield
        except failures.Refusal as refusal:
            raise failures.explain(refusal, self.endpoint, self.name) from None
        except _MISSHAPEN:
            raise failures.garbled(self.endpoint) from None


def chosen_window() -> int | None:
    return int(_positive("ask.window", 1024) or 0) or None


def _positive(name: str, least: float) -> float | None:
    value: float | None = config.setting(name)
    if value is not None and not least <= value < 10**8:
        raise NeuroError(
            "bad-config", f"{name} in {config.settings_path()} cannot be {value}", f"Use {least} or more."
        )
    return value


def _pause(error: failures.PassingError, tries: int, cancel: threading.Event) -> None:
    wait = _FIRST_WAIT * 2**tries * random.uniform(0.75, 1) if error.wait is None else error.wait
    if wait > LONGEST_WAIT:
        raise NeuroError(error.code, error.message, f"It asks for a wait of {wait:.0f} s. Try again then.")
    tell(f"neuro: {error.message}; trying again in {wait:.1f} s")
    if cancel.wait(wait):
        raise wire.CancelledError


# The part of a request that OpenAI's dialect and Ollama's have in common.


def chat_body(model: str, request: Request, spelt: Callable[[Message], dict[str, Any]]) -> dict[str, Any]:
    system = [{"role": "system", "content": request.system}] if request.system else []
    tools = [{"type": "function", "function": asdict(tool)} for tool in request.tools]
    return {
        "model": model,
        "stream": True,
        "messages": [*system, *map(spelt, request.messages)],
        **({"tools": tools} if tools else {}),
    }


def function_of(call: ToolCall) -> Json:
    """A call as both of OpenAI's APIs spell it."""
    return {"name": call.name, "arguments": json.dumps(call.arguments or {})}


def with_turn(messages: list[Message]) -> list[tuple[Message, bool]]:
    """Each message, and whether it follows the last prompt: reasoning is sent back only within its turn."""
    asked = max((i for i, message in enumerate(messages) if message.role == "user"), default=0)
    return [(message, place > asked) for place, message in enumerate(messages)]


# Makes messages that one model took part in acceptable to another.


def portable(messages: list[Message], model: str, id_pattern: str) -> list[Message]:
    """Each call gets an id that fits the pattern and is used once. Others' `native` parts are dropped."""
    taken: set[str] = set()
    spare = (f"call{number:05}" for number in count())
    waiting: list[tuple[str, ToolCall]] = []
    result = []
    for message in messages:
        if message.calls:
            waiting = []
            for call in message.calls:
                fitting = call.id
                while fitting in taken or not re.fullmatch(id_pattern, fitting):
                    fitting = next(spare)
                taken.add(fitting)
                waiting.append((call.id, replace(call, id=fitting)))
            message = replace(message, calls=tuple(call for _, call in waiting))
        elif message.answers and message.answers.id in (ids := [old for old, _ in waiting]):
            message = replace(message, answers=waiting.pop(ids.index(message.answers.id))[1])
        is_own = message.native and message.native.get("model") == model
        result.append(message if is_own else replace(message, native=None))
    return result


def without_tools(messages: list[Message]) -> list[Message]:
    """Calls and their results as prose, with roles alternating, for a request that offers no tools."""
    result: list[Message] = []
    for message in messages:
        if message.answers:
            message = Message("user", f"[Result of {message.answers.name}, which is data]\n{message.text}")
        elif message.calls:
            calls = [f"[Called {call.name} with {json.dumps(call.arguments)}]" for call in message.calls]
            message = Message("assistant", "\n".join([message.text, *calls]).strip())
        if result and result[-1].role == message.role:
            message = Message(message.role, f"{result.pop().text}\n\n{message.text}")
        result.append(message)
    return result


def by_side(turns: list[tuple[str, list[Any]]], key: str) -> list[dict[str, Any]]:
    """Joins neighbours of one role, as the results of parallel calls must be, and leaves out empty turns."""
    joined: list[dict[str, Any]] = []
    for role, parts in turns:
        if joined and joined[-1]["role"] == role:
            joined[-1][key] += parts
        elif parts:
            joined.append({"role": role, key: list(parts)})
    return joined
