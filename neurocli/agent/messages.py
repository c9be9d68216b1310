"""A conversation with a model, in no provider's dialect."""

import json
import threading
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Protocol

_BYTES_PER_TOKEN = 4.0
_TOKENS_PER_MESSAGE = 8
_LETTERS_AND_SPACE = bytes(c for c in range(128) if chr(c).isalpha() or c == 32)


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: dict[str, Any] | None
    """None if the model's own were not a JSON object."""


@dataclass(frozen=True)
class Message:
    role: Literal["user", "assistant", "tool"]
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    answers: ToolCall | None = None
    """The call of which a `tool` message is the result."""
    is_error: bool = False
    native: dict[str, Any] | None = None
    """What the provider wants back unchanged, such as signed reasoning. `native["model"]` made it."""

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Message":
        calls, answers = tuple(ToolCall(**call) for call in saved["calls"]), saved["answers"]
        return cls(**{**saved, "calls": calls, "answers": answers and ToolCall(**answers)})

    @property
    def tokens(self) -> int:
        calls = json.dumps([asdict(call) for call in self.calls]) if self.calls else ""
        return count_tokens(self.text + calls) + _TOKENS_PER_MESSAGE


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON Schema."""


@dataclass(frozen=True)
class Request:
    system: str
    messages: list[Message]
    tools: list[ToolSpec] = field(default_factory=list)
    max_tokens: int = 2048

    @property
    def tokens(self) -> int:
        tools = json.dumps([asdict(tool) for tool in self.tools]) if self.tools else ""
        return count_tokens(self.system + tools) + sum(message.tokens for message in self.messages)


@dataclass(frozen=True)
class Reply:
    message: Message
    was_cut_short: bool = False
    """By `max_tokens`."""
    input_tokens: int | None = None
    output_tokens: int | None = None


class Model(Protocol):
    @property
    def id(self) -> str:
        """As `--model` takes it: `provider/name`."""

    @property
    def base_url(self) -> str | None:
        """Only if it is not the provider's own."""

    @property
    def recipient(self) -> str | None:
        """Who must have consent to get personal data. None for a model on this machine."""

    @property
    def window(self) -> int:
        """The tokens that a request and its reply may take together."""

    @property
    def takes_tools(self) -> bool: ...

    def check_key(self) -> None:
        """Raises `no-key` if it needs one, and has none."""

    def stream(self, request: Request, cancel: threading.Event) -> Iterator[str | Reply]:
        """Pieces of text, and last the whole reply. Ends early, without that, once `cancel` is set."""


def count_tokens(text: str) -> int:
    """Errs high, with no tokenizer at hand: a digit or a mark is often a token by itself."""
    raw = text.encode(errors="replace")
    others = len(raw.translate(None, _LETTERS_AND_SPACE))
    return int((len(raw) - others) / _BYTES_PER_TOKEN + others) + 1


def clipped(text: str, tokens: int) -> str:
    """`text` within that many tokens, with its middle left out if need be."""
    keep = len(text)
    shown = text
    while count_tokens(shown) > tokens and keep:
        keep = min(int(keep * tokens / count_tokens(shown)), keep - 1) if tokens > 0 else 0
        tail = keep // 4
        shown = (
            f"{text[: keep - tail]}\n[… {len(text) - keep} characters left out …]\n{text[len(text) - tail :]}"
        )
    return shown if keep else ""
