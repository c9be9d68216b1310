"""The user's command templates, filled in so that the text sent is the number that was checked."""

import re
from collections.abc import Mapping
from string import Formatter
from typing import Any

from neurocli.stim.refusal import Refusal

NAMES = ("fire", "stop", "set_intensity")
_WORD = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_PLAIN_NUMBER = re.compile(r" *[0-9]+(\.[0-9]+)? *")
_NUMBER_FORMAT = re.compile(r"0?[0-9]{0,2}(\.[0-9])?[dfg]?")
_BYTE_FORMATS = re.compile(r"0?[0-9]?[xX]")


def fields(template: object) -> list[str]:
    """The parameters that a template uses. Raises ValueError unless it is plain enough to be sure of."""
    if not isinstance(template, str) or not template or max(template) > "\xff":
        raise ValueError("a template must be text, with no character beyond \\u00ff")
    names, after_field = [], False
    for literal, name, spec, conversion in Formatter().parse(template):
        if after_field and not re.match(r"[^0-9.]", literal):
            raise ValueError("a digit, a point or another field right after a field would change its number")
        if (
            name not in (None, "label")
            and re.search(r"[0-9]\.?\Z", literal)
            and not (spec or "").startswith("0")
        ):
            raise ValueError(f"a digit right before {{{name}}} would change its number")
        after_field = name is not None
        if name is None:
            continue
        if not name.isidentifier() or conversion or not _is_number_format(spec or ""):
            raise ValueError(f"{{{name}}} must be a plain name, with at most a format like .1f, 03d or 02X")
        names.append(name)
    return names


def _is_number_format(spec: str) -> bool:
    return bool(_NUMBER_FORMAT.fullmatch(spec) or _BYTE_FORMATS.fullmatch(spec))


def render(template: str, params: Mapping[str, Any]) -> bytes:
    parts = []
    for literal, name, spec, _ in Formatter().parse(template):
        parts.append(literal)
        if name is not None:
            if name not in params:
                raise Refusal("bad-parameter", f"the template needs -p {name}=…")
            parts.append(_spelt(name, params[name], spec or ""))
    return "".join(parts).encode("latin-1")


def _spelt(name: str, value: Any, spec: str) -> str:
    if isinstance(value, str):
        if not _WORD.fullmatch(value):
            raise Refusal("bad-parameter", f"{name} may only have up to 64 letters, digits, '_', '.' and '-'")
        return value
    try:
        text = format(int(value) if spec[-1:] in ("d", "x", "X") else value, spec)
        is_hex = spec[-1:] in ("x", "X")
        if (int(text, 16) if is_hex else _PLAIN_NUMBER.fullmatch(text) and float(text)) == value:
            return text
    except ValueError:
        text = "nothing"
    raise Refusal("bad-parameter", f"the template would write {name} {value} as {text.strip()}")
