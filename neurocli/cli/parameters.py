"""Two adjustments to Typer's parameters. They reach into it, which is why its version is pinned."""

from functools import partial
from typing import Any


def streamline(command: Any) -> Any:
    """Text and absent values are taken as they are, and help names no Python type.

    Typer would load pydantic to check that a string is one, which doubles a command's time to start.
    """
    for parameter in command.params:
        _adjust(parameter)
    for inner in getattr(command, "commands", {}).values():
        streamline(inner)
    usual_help = command.get_help_option
    command.get_help_option = lambda context: (option := usual_help(context)) and _adjust(option)
    return command


def _adjust(parameter: Any) -> Any:
    parameter.process_value = partial(_process_value, parameter)
    if getattr(parameter, "is_flag", False) or parameter.param_type_name == "argument":
        parameter.display_type_rich = lambda ctx: None
    return parameter


def _process_value(parameter: Any, context: Any, value: Any) -> Any:
    is_plain = parameter.type_descriptor.annotation in (str, list[str]) or value is parameter.default
    if not (is_plain or value is None) or (parameter.required and parameter.value_is_missing(value)):
        return type(parameter).process_value(parameter, context, value)
    if parameter.multiple or parameter.nargs == -1:
        value = list(value) if value else ()
    return parameter.callback(context, parameter, value) if parameter.callback else value
