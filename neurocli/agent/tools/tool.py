"""What a tool is: its arguments, what else it is given, and how it writes records in few tokens."""

import json
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from neurocli.agent.messages import ToolSpec
from neurocli.agent.scope import Scope
from neurocli.errors import NeuroError, RefusedError, UsageError, printable, suggest
from neurocli.records.types import Record, is_dated, is_number

Need = Literal["consent", "signal", "person", "web"]
MOST_ITEMS = 20
_MOST_CHARACTERS = 300
_TIMES = ("t", "time", "start", "end", "started")


@dataclass(frozen=True)
class Use:
    scope: Scope
    prompts: list[str]
    """What the user typed, newest first."""
    links: set[str] = field(default_factory=set)
    """URLs that may be fetched without asking."""
    sessions: set[str] = field(default_factory=set)
    """The ids of the sessions that tools have told of."""

    def get_approval(
        self, question: str, detail: str, by_gesture: bool = True, is_harmless: bool = False
    ) -> None:
        """Raises unless the person says yes. Nothing in `detail` can hide another part of it."""
        if not self.scope.person:
            raise RefusedError(
                "needs-approval", "this needs approval, and nobody is there to ask", "Tell the user so."
            )
        # Stricter than `printable`: to a shell, a no-break space is no space, and what follows it no comment.
        shown = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in detail.expandtabs(4))
        is_approved = self.scope.person.approve(printable(question), shown, by_gesture, is_harmless)
        self.check_not_cancelled()
        if not is_approved:
            raise RefusedError("declined", "the user said no", "Do not try it again in another way.")

    def check_not_cancelled(self) -> None:
        if self.scope.cancel.is_set():
            raise NeuroError("cancelled", "the user cancelled")


@dataclass(frozen=True)
class Argument:
    about: str = ""
    kind: Literal["string", "integer", "number"] = "string"
    required: bool = False
    limits: tuple[float, float] | None = None

    @property
    def schema(self) -> dict[str, str]:
        return {"type": self.kind, **({"description": self.about} if self.about else {})}

    @property
    def field(self) -> tuple[Any, Any]:
        """For pydantic, which takes the "5" of a small model, and the 5.0 of some providers, as 5."""
        from pydantic import BeforeValidator, Field

        default = ... if self.required else None
        if self.kind == "string":
            return str, Field(default, pattern=r"^[^\x00]*$")
        least, most = self.limits or (None, None)
        no_flag = BeforeValidator(lambda value: None if isinstance(value, bool) else value)
        kind = int if self.kind == "integer" else float
        return Annotated[kind, no_flag], Field(default, ge=least, le=most, allow_inf_nan=False)


@dataclass(frozen=True)
class Tool:
    name: str
    module: str
    """Of this package. Its function of the tool's name takes a `Use` and the arguments, and returns text."""
    description: str
    arguments: Mapping[str, Argument] = field(default_factory=dict)
    needs: tuple[Need, ...] = ()
    cues: str = ""
    """A pattern. A prompt that matches moves the tool to the front, for a model with room for only a few."""

    @property
    def spec(self) -> ToolSpec:
        required = [name for name, argument in self.arguments.items() if argument.required]
        properties = {name: argument.schema for name, argument in self.arguments.items()}
        schema = {"type": "object", "properties": properties, **({"required": required} if required else {})}
        return ToolSpec(self.name, self.description, schema)

    def checked(self, given: Mapping[str, Any] | None) -> dict[str, object]:
        """The arguments as the tool's function takes them. Pydantic loads only once a tool is called."""
        from pydantic import ValidationError, create_model

        if given is None:
            raise _bad_call("the arguments are not a JSON object")
        for name in given.keys() - self.arguments.keys():
            hint = suggest(name[:60], self.arguments, "Arguments") if self.arguments else "It takes none."
            raise _bad_call(f"{self.name} has no argument {name[:60]!r}", hint)
        fields: dict[str, Any] = {name: argument.field for name, argument in self.arguments.items()}
        meant = {k: v for k, v in given.items() if v is not None and (v != "" or self.arguments[k].required)}
        try:
            checked = create_model(self.name, **fields).model_validate(meant)
        except ValidationError as error:
            first = error.errors()[0]
            raise _bad_call(self._cause(str(first["loc"][0]), first["type"], given)) from None
        return {name: getattr(checked, name) for name in meant}

    def _cause(self, name: str, fault: str, given: Mapping[str, Any]) -> str:
        argument = self.arguments[name]
        if fault == "missing":
            return f"{self.name} needs the argument {name!r}"
        if fault in ("string_pattern_mismatch", "string_unicode"):
            return f"{name} holds characters that are not text"
        if argument.limits and fault in ("greater_than_equal", "less_than_equal"):
            return f"{name} must be from {argument.limits[0]:,.0f} to {argument.limits[1]:,.0f}"
        return f"{name} must be of type {argument.kind}, not {json.dumps(given[name])[:60]}"


def _bad_call(message: str, hint: str = "Correct the call.") -> UsageError:
    return UsageError("bad-tool-call", message, hint)


def line(record: Record, only: Iterable[str] | None = None) -> str:
    """`key=value` pairs, without those that are empty."""
    keys = [key for key in (record if only is None else only) if key != "type"]
    return " ".join(
        f"{key}={_value(key, record[key])}" for key in keys if record.get(key) not in (None, "", [], {}, ())
    )


def listing(rows: Sequence[str], if_none: str, most: int = MOST_ITEMS) -> str:
    more = [f"(and {len(rows) - most} more)"] if len(rows) > most else []
    return "\n".join([*rows[:most], *more]) or if_none


def _value(key: str, value: object) -> str:
    if is_number(value):
        if key in _TIMES and is_dated(value):
            return time.strftime("%Y-%m-%dT%H:%M", time.localtime(value))
        return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
    if isinstance(value, Mapping):
        return f"({line(value)})"
    if isinstance(value, list | tuple):
        return "[" + listing([_value("", item) for item in value], "").replace("\n", ", ") + "]"
    text = " ".join(str(value).split())
    text = text if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + "…"
    return f'"{text}"' if " " in text else text
