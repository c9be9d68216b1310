"""Turns an agent's typed list of stages into the words of commands. It never supplies a word of its own."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import BaseModel, Field

from neurocli.bridges.mcp.state import State
from neurocli.bridges.mcp.tool import STRICT
from neurocli.errors import RefusedError, UsageError, suggest
from neurocli.records.types import Record

# A built-in stage's flag is offered only once it is listed here, so that a new one like --exec is not.
BUILT_IN = {
    "filter": "band highpass lowpass notch order reference pick decimate",
    "metrics": "window hop only smooth summary by research no-baseline subject pass",
    "quality": "window hop pass",
    "gestures": "push pass",
    "psd": "window hop segment band pick summary pass",
    "epochs": "label stim from to baseline reject pick average pass",
    "tokens": "window hop levels floor ceiling bands pick flat pass",
    "phase": "band channel at lead min-amplitude min-interval pass",
    "when": "condition for until cooldown once each gate with-artifacts no-baseline subject field pass",
}
_NOT_FOR_PLUGINS = ("file", "session", "json", "text", "rate", "unit", "channels", "member", "board", "exec")

Value = bool | int | float | str


class Stage(BaseModel):
    model_config = STRICT
    name: Annotated[str, Field(description="From list_stages.")]
    options: Annotated[
        dict[str, Value | list[str]],
        Field(description='Without dashes, like {"hop": "1s"}, or {"condition": "alpha > 0.4"} for when.'),
    ] = {}


Stages = Annotated[list[Stage], Field(min_length=1, max_length=8, description="Each feeds the next.")]


def describe(state: State, name: str) -> Record:
    command = state.load_stage(name)
    options = {
        key: {"help": getattr(one, "help", None), "default": one.default}
        for key, one in _offered(name, command).items()
    }
    return {"name": name, "summary": (command.help or "").partition("\n")[0], "options": options}


def _offered(name: str, command: Any) -> dict[str, Any]:
    every = {one.opts[0].lstrip("-"): one for one in command.params}
    if name in BUILT_IN:
        return {key: every[key] for key in BUILT_IN[name].split()}
    return {key: one for key, one in every.items() if key not in _NOT_FOR_PLUGINS}


def commands(state: State, stages: Sequence[Stage]) -> list[list[str]]:
    return [_words(state, stage) for stage in stages]


def _words(state: State, stage: Stage) -> list[str]:
    try:
        command = state.load_stage(stage.name)
    except UsageError as error:
        hint = "Only installed stages run, never a shell line or a module. See list_stages."
        raise RefusedError("not-a-stage", error.message, hint) from None
    offered, flags, arguments = _offered(stage.name, command), list[str](), list[str]()
    for given, value in stage.options.items():
        key = given.lstrip("-").replace("_", "-")
        if key not in offered:
            message = f"{stage.name} has no option {key!r} that an agent may set"
            raise RefusedError("not-allowed", message, suggest(key, offered, "Options"))
        if offered[key].opts[0].startswith("-"):
            flags += _flag(offered[key], value)
        else:
            arguments += ["--", str(value)]
    if len(arguments) > 2:
        raise UsageError("usage", "the condition is given twice", "Give it once.")
    return [command.name or stage.name, *flags, *arguments]


def _flag(option: Any, value: Value | list[str]) -> list[str]:
    """A value is joined to its flag, so that it cannot be read as another."""
    flag = option.opts[0]
    if option.is_flag != isinstance(value, bool):
        kind = "true or false" if option.is_flag else "a number or text"
        raise UsageError("usage", f"{flag[2:]} takes {kind}", "See list_stages.")
    if isinstance(value, bool):
        return [flag] if value else list(option.secondary_opts[:1])
    if isinstance(value, list):
        return [f"{flag}={item}" for item in (value if option.multiple else [",".join(value)])]
    return [f"{flag}={value}"]
