"""Makes a tool of a function: its docstring describes it, and its annotations are its input schema."""

import inspect
import threading
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal

from mcp import types
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from neurocli.bridges.mcp.state import State
from neurocli.errors import UsageError, suggest
from neurocli.records.types import Record

Effect = Literal["reads", "adds", "destroys"]
"""`destroys` is whatever ends something, or cannot be taken back, as a pulse cannot."""
Session = Annotated[str | None, Field(description="The session's name, if it is not the default one.")]
Subject = Annotated[str | None, Field(description="Whose it is, if not the configured person's.")]
Limit = Annotated[int, Field(ge=1, le=500)]
CANCELLED: ContextVar[threading.Event] = ContextVar("cancelled")
"""Set when the client gives up on the call."""

STRICT = ConfigDict(extra="forbid", allow_inf_nan=False, str_max_length=10_000, defer_build=True)


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False  # each would only repeat its field's name, in every client's context


@dataclass
class Tool:
    function: Callable[..., Record]
    effect: Effect
    returns: type[BaseModel]

    @cached_property
    def _arguments(self) -> type[BaseModel]:
        fields: dict[str, Any] = {
            name: (one.annotation, ... if one.default is one.empty else one.default)
            for name, one in inspect.signature(self.function).parameters.items()
            if name != "state"
        }
        return create_model(self.function.__name__, __config__=STRICT, **fields)

    @cached_property
    def listed(self) -> types.Tool:
        return types.Tool(
            name=self.function.__name__,
            description=" ".join((self.function.__doc__ or "").split()),
            input_schema=self._arguments.model_json_schema(schema_generator=_Untitled),
            output_schema=self.returns.model_json_schema(schema_generator=_Untitled),
            annotations=types.ToolAnnotations(
                read_only_hint=self.effect == "reads", destructive_hint=self.effect == "destroys"
            ),
        )

    def call(self, state: State, given: Mapping[str, Any]) -> Record:
        if _has_null_character(given):
            raise UsageError("bad-arguments", "an argument holds a null character", "Leave it out.")
        try:
            arguments = dict(self._arguments.model_validate(given))
        except ValidationError as error:
            raise self._explained(error) from None
        if "state" in inspect.signature(self.function).parameters:
            arguments["state"] = state
        return self.function(**arguments)

    def _explained(self, error: ValidationError) -> UsageError:
        faults = error.errors()[:5]
        message = "; ".join(f"{'.'.join(map(str, one['loc']))[:80]}: {one['msg']}" for one in faults)
        known = self._arguments.model_fields
        stray = [one["loc"] for one in faults if one["type"] == "extra_forbidden" and len(one["loc"]) == 1]
        hint = suggest(str(stray[0][0])[:80], known, "Arguments") if stray and known else ""
        return UsageError("bad-arguments", message, hint or "See the tool's input schema.")


def _has_null_character(value: object) -> bool:
    if isinstance(value, Mapping):
        value = [*value, *value.values()]
    if isinstance(value, list):
        return any(map(_has_null_character, value))
    return isinstance(value, str) and "\0" in value


TOOLS: dict[str, Tool] = {}


def tool(
    effect: Effect, returns: type[BaseModel]
) -> Callable[[Callable[..., Record]], Callable[..., Record]]:
    def register(function: Callable[..., Record]) -> Callable[..., Record]:
        TOOLS[function.__name__] = Tool(function, effect, returns)
        return function

    return register
