"""What a tool is, and the check of a model's arguments against it."""

import contextlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from neurocli.agent.messages import ToolSpec
from neurocli.errors import UsageError, suggest
from neurocli.records.types import is_number

Need = Literal["consent", "signal", "person", "web"]
_KINDS = {"string": str, "integer": int, "number": int | float, "boolean": bool}


@dataclass(frozen=True)
class Argument:
    about: str = ""
    kind: Literal["string", "integer", "number", "boolean"] = "string"
    required: bool = False
    limits: tuple[float, float] | None = None

    @property
    def schema(self) -> dict[str, str]:
        return {"type": self.kind, **({"description": self.about} if self.about else {})}

    def checked(self, name: str, given: object) -> object:
        value = self._as_meant(given)
        if not isinstance(value, _KINDS[self.kind]) or isinstance(value, bool) != (self.kind == "boolean"):
            raise _bad_call(f"{name} must be of type {self.kind}, not {json.dumps(given)[:60]}")
        if self.limits and not (is_number(value) and self.limits[0] <= value <= self.limits[1]):
            raise _bad_call(f"{name} must be from {self.limits[0]:,.0f} to {self.limits[1]:,.0f}")
        if isinstance(value, str) and any(c == "\0" or "\ud800" <= c <= "\udfff" for c in value):
            raise _bad_call(f"{name} holds characters that are not text")
        return value

    def _as_meant(self, value: object) -> object:
        """Small models quote their numbers, and some providers turn 5 into 5.0."""
        if isinstance(value, str) and self.kind != "string":
            with contextlib.suppress(ValueError, RecursionError):
                value = json.loads(value.lower())
        if isinstance(value, float) and self.kind == "integer" and value.is_integer():
            return int(value)
        return value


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
        if given is None:
            raise _bad_call("the arguments are not a JSON object")
        values = {}
        for name, value in given.items():
            if name not in self.arguments:
                hint = suggest(name[:60], self.arguments, "Arguments") if self.arguments else "It takes none."
                raise _bad_call(f"{self.name} has no argument {name[:60]!r}", hint)
            if value is not None and (value != "" or self.arguments[name].required):
                values[name] = self.arguments[name].checked(name, value)
        for name, argument in self.arguments.items():
            if argument.required and name not in values:
                raise _bad_call(f"{self.name} needs the argument {name!r}")
        return values


def _bad_call(message: str, hint: str = "Correct the call.") -> UsageError:
    return UsageError("bad-tool-call", message, hint)
