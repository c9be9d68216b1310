"""Turns one protocol's table into a `Protocol`, or says what is wrong with it."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from neurocli.errors import UsageError, suggest
from neurocli.protocols.cautions import STANDARD
from neurocli.protocols.model import Parameter, Protocol
from neurocli.protocols.steps import DIRECTIONS, read_steps
from neurocli.protocols.tables import Table

SUBCOMMANDS = ("list", "show", "suggest", "run", "evidence", "check")
_KEYS = (
    *("name", "title", "category", "purpose", "keywords", "when", "hours", "prompted", "involves"),
    *("cautions", "target", "direction", "parameters", "moves", "quiet_end", "step", "steps"),
)
_CLOCK = r"([01]?\d|2[0-3]):[0-5]\d"
_LARGEST = 100_000


def metric_names() -> list[str]:
    """Loads NumPy, which is why the catalogue's names are left to the tests and `protocol check`."""
    from neurocli.stages.metrics.registry import BY_KEY

    return [*BY_KEY, "quality", "artifact", "excitement", "interest"]


def parse_protocol(
    content: object,
    file: str,
    metrics: Collection[str] | None = None,
    given: Mapping[str, object] | None = None,
    unnamed: str = "",
) -> Protocol:
    """`given` overrides the parameters' defaults. `unnamed` says which it is in a fault, if it has no name."""
    name = content.get("name") if isinstance(content, Mapping) else None
    where = ", ".join(filter(None, (file, name[:64] if isinstance(name, str) else unnamed)))
    table = Table(content, where, _KEYS, metrics=metrics)
    parameters = _parameters(table)
    table.values = _values(parameters, given or {})
    name, involves = _name(table), table.choices("involves", STANDARD)
    return Protocol(
        name=name,
        title=table.text("title", name.replace("-", " ").capitalize(), 80),
        category=table.text("category", "custom", 40),
        purpose=table.text("purpose", "", 600),
        keywords=table.texts("keywords", 80),
        when=table.condition("when") if "when" in table else None,
        hours=_hours(table) if "hours" in table else None,
        prompted=table.flag("prompted"),
        quiet_end=table.flag("quiet_end"),
        involves=involves,
        cautions=tuple(dict.fromkeys((*table.texts("cautions"), *(STANDARD[thing] for thing in involves)))),
        target=table.metric("target") if "target" in table else None,
        direction=table.choice("direction", DIRECTIONS, "up"),
        steps=read_steps(table),
        parameters=parameters,
        params=table.values,
        file=file,
        table=table.content,
    )


def with_params(protocol: Protocol, given: Mapping[str, object]) -> Protocol:
    if not given:
        return protocol
    return parse_protocol(protocol.table, protocol.file, given={**protocol.params, **given})


def _name(table: Table) -> str:
    name = table.text("name", most=64)
    if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name):
        raise table.fault(
            f"{name!r} cannot be a name", "Use small letters, digits and hyphens, like my-pause."
        )
    if name in SUBCOMMANDS:
        raise table.fault(f"the name {name!r} is a command of neuro protocol", "Choose another name.")
    return name


def _hours(table: Table) -> str:
    if not re.fullmatch(rf"{_CLOCK}\.\.({_CLOCK}|24:00)", hours := table.text("hours")):
        raise table.fault(f"hours cannot be {hours!r}", 'Write it like "06:00..11:00".')
    return hours


def _parameters(protocol: Table) -> dict[str, Parameter]:
    declared: Any = protocol.content.get("parameters", {})
    if not isinstance(declared, Mapping):
        raise protocol.fault("parameters must be a table")
    parameters = {}
    for name, content in declared.items():
        table = Table(content, f"{protocol.where}, parameter {name}", ("default", "min", "max", "about"))
        least = table.number("min", -_LARGEST, _LARGEST, 0)
        most = table.number("max", least, _LARGEST, _LARGEST)
        parameters[name] = Parameter(
            table.number("default", least, most), least, most, table.text("about", "")
        )
    return parameters


def _values(parameters: Mapping[str, Parameter], given: Mapping[str, object]) -> dict[str, float]:
    values = {name: parameter.default for name, parameter in parameters.items()}
    for name, value in given.items():
        if name not in parameters:
            hint = suggest(name, parameters, "Its parameters") if parameters else "It has no parameters."
            raise UsageError("bad-parameter", f"the protocol has no parameter {name!r}", hint)
        values[name] = _within(name, parameters[name], value)
    return values


def _within(name: str, parameter: Parameter, value: object) -> float:
    try:
        number = float(str(value))
    except ValueError:
        number = float("nan")
    if not parameter.min <= number <= parameter.max:
        raise UsageError(
            "bad-parameter",
            f"{name} must be a number from {parameter.min:g} to {parameter.max:g}, not {value!r}",
            f"Its default is -p {name}={parameter.default:g}.",
        )
    return int(number) if number.is_integer() else number
