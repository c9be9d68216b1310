"""The part of a request that OpenAI's dialect and Ollama's have in common."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from neurocli.agent.messages import Message, Request


def chat_body(model: str, request: Request, spelt: Callable[[Message], dict[str, Any]]) -> dict[str, Any]:
    system = [{"role": "system", "content": request.system}] if request.system else []
    tools = [{"type": "function", "function": asdict(tool)} for tool in request.tools]
    return {
        "model": model,
        "stream": True,
        "messages": [*system, *map(spelt, request.messages)],
        **({"tools": tools} if tools else {}),
    }
