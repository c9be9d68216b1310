"""Makes messages that one model took part in acceptable to another."""

import json
import re
from dataclasses import replace
from itertools import count
from typing import Any

from neurocli.agent.messages import Message, ToolCall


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
