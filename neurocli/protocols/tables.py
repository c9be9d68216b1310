"""Typed access to one table of a protocol file, with faults that say where they are."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from neurocli.errors import NeuroError, suggest
from neurocli.records.durations import parse_duration
from neurocli.records.types import is_number
from neurocli.stages.expression import Expression, parse_expression

SEE_FORMAT = "The format is in docs/protocols.md."
_PLACEHOLDER = re.compile(r"\{([A-Za-z_][\w-]*)\}|\{(\{[A-Za-z_][\w-]*\})\}")


def fault(where: str, cause: str, hint: str = SEE_FORMAT) -> NeuroError:
    return NeuroError("bad-protocol", f"{where}: {cause}", hint)


def shown(value: object) -> str:
    return text if len(text := repr(value)) <= 60 else text[:59] + "…"


class Table:
    """`values` fill in each "{name}". `metrics` are the names a metric may have; None takes any."""

    def __init__(
        self,
        content: object,
        where: str,
        keys: Collection[str],
        values: Mapping[str, float] | None = None,
        metrics: Collection[str] | None = None,
    ) -> None:
        self.where, self.keys, self.values, self.metrics = where, keys, values or {}, metrics
        if not isinstance(content, Mapping):
            raise self.fault(f"it must be a table, not {shown(content)}")
        self.content: Mapping[str, Any] = {key: value for key, value in content.items() if value is not None}
        for key in self.content:
            if key not in keys:
                raise self.fault(f"unknown key {shown(key)}", suggest(str(key)[:80], keys, "Keys"))

    def __contains__(self, key: str) -> bool:
        return key in self.content

    def fault(self, cause: str, hint: str = SEE_FORMAT) -> NeuroError:
        return fault(self.where, cause, hint)

    def inner(self, content: object, where: str, keys: Collection[str]) -> "Table":
        return Table(content, where, keys, self.values, self.metrics)

    def table(self, key: str, keys: Collection[str]) -> "Table":
        return self.inner(self.content[key], f"{self.where}, {key}", keys)

    def filled(self, key: str, default: Any = None) -> Any:
        value = self.content.get(key, default)
        if value is None:
            raise self.fault(f"{key!r} is missing")
        return _PLACEHOLDER.sub(self._value_of, value) if isinstance(value, str) else value

    def _value_of(self, match: re.Match[str]) -> str:
        if match[2]:
            return match[2]
        if match[1] not in self.values:
            hint = f"{suggest(match[1], self.values, 'Parameters')} " if self.values else ""
            hint += f"For the braces themselves, write {{{match[0]}}}."
            raise self.fault(f"there is no parameter {match[1]!r}", hint)
        return f"{self.values[match[1]]:g}"

    def text(self, key: str, default: str | None = None, most: int = 220) -> str:
        return (
            self._checked_text(key, self.filled(key, default), most)
            if key in self or default is None
            else default
        )

    def _checked_text(self, key: str, value: object, most: int) -> str:
        if not isinstance(value, str) or not value.strip():
            raise self.fault(f"{key} must be some text in quotes, not {shown(value)}")
        if len(text := " ".join(value.encode(errors="replace").decode().split())) > most:
            raise self.fault(f"{key} has {len(text)} characters, and the most is {most}", "Shorten it.")
        return text

    def items(self, key: str) -> list[Any]:
        if not isinstance(items := self.content.get(key, []), list | tuple):
            raise self.fault(f"{key} must be a list in [brackets], not {shown(items)}")
        return list(items)

    def texts(self, key: str, most: int = 500) -> tuple[str, ...]:
        """A lone text needs no brackets."""
        items = [lone] if isinstance(lone := self.content.get(key), str) else self.items(key)
        return tuple(self._checked_text(key, item, most) for item in items)

    def choice(self, key: str, choices: Collection[str], default: str | None = None) -> str:
        return self._among(key, self.text(key, default), choices)

    def choices(self, key: str, choices: Collection[str]) -> tuple[str, ...]:
        return tuple(self._among(key, word, choices) for word in self.texts(key))

    def _among(self, key: str, word: str, choices: Collection[str]) -> str:
        if word not in choices:
            raise self.fault(f"{key} cannot be {shown(word)}", suggest(word, choices))
        return word

    def flag(self, key: str) -> bool:
        if not isinstance(value := self.content.get(key, False), bool):
            raise self.fault(f"{key} must be true or false, not {shown(value)}")
        return value

    def number(self, key: str, least: float, most: float, default: float | None = None) -> float:
        value = self.filled(key, default)
        if isinstance(value, str) and re.fullmatch(r"-?\d{1,12}(\.\d+)?", value):
            value = float(value)
        if not is_number(value) or not least <= value <= most:
            raise self.fault(f"{key} must be a number from {least:g} to {most:g}, not {shown(value)}")
        return value

    def seconds(self, key: str, least: float, most: float, default: float | None = None) -> float:
        value = self.filled(key, default)
        try:
            seconds = parse_duration(str(value)[:80])
        except NeuroError as error:
            raise self.fault(f"{key}: {error.message}", error.hint) from None
        if not least <= seconds <= most:
            raise self.fault(f"{key} must be from {least:g} to {most:g} seconds, not {shown(value)}")
        return seconds

    def metric(self, key: str) -> str:
        """`alpha`, or a channel's, like `O1.alpha`."""
        name = self.text(key, most=64)
        self._check_metric(key, name.rpartition(".")[2])
        return name

    def condition(self, key: str) -> str:
        text = self.text(key, most=2000)
        try:
            expression: Expression = parse_expression(text)
        except NeuroError as error:
            raise self.fault(f"{key}: {error.message}", error.hint) from None
        for field in expression.fields:
            self._check_metric(key, field[-1])
        return text

    def _check_metric(self, key: str, name: str) -> None:
        if self.metrics is not None and name not in self.metrics:
            raise self.fault(f"{key}: there is no metric {name!r}", suggest(name, self.metrics, "Metrics"))
