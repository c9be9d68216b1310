"""A pulse: parameters that have been checked, and the very bytes that they make."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from string import Formatter
from typing import Any

from neurocli.errors import nearest, printable
from neurocli.records.types import is_number
from neurocli.stim import Refusal
from neurocli.stim.targets import NOT_PARAMETERS, Target

NAMES = ("fire", "stop", "set_intensity")
_WORD = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_PLAIN_NUMBER = re.compile(r" *[0-9]+(\.[0-9]+)? *")
_NUMBER_FORMAT = re.compile(r"0?[0-9]{0,2}(\.[0-9])?[dfg]?")
_BYTE_FORMATS = re.compile(r"0?[0-9]?[xX]")
_TEXTS = ("label", "sound")
_MAX_LABEL = 200
_ACCEPTED: dict[str, dict[str, Any]] = {  # with their defaults
    "lsl": {"label": "stim", "value": 1},
    "brainflow_marker": {"label": None, "value": 1},
    "sound": {"label": None, "sound": "click", "volume": 0.2, "duration_ms": 50},
    "serial_ttl": {"label": None, "value": 1, "duration_ms": 10},
}


# The user's command templates, filled in so that the text sent is the number that was checked.


def template_fields(template: object) -> list[str]:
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


@dataclass(frozen=True)
class Pulse:
    target: Target
    params: Mapping[str, Any]
    payload: bytes = b""

    @property
    def seconds(self) -> float:
        return float(self.params.get("duration_ms", 0)) / 1000

    @property
    def charge(self) -> float:
        """In mC, counting a tES pulse as its full current for its whole duration."""
        milliamps = max(self.params.get("intensity", 0), self.params.get("current", 0))
        return float(milliamps * self.seconds) if self.target.backend == "tes" else 0.0

    @property
    def blanking(self) -> float:
        """Seconds of signal that it spoils."""
        acts_throughout = self.target.backend in ("tes", "tms", "template_serial")
        return self.target.blanking + (self.seconds if acts_throughout else 0.0)

    @property
    def rest(self) -> float:
        """The least time from this pulse to the target's next one."""
        target = self.target
        if not (target.is_hardware or "rate" in target.ceilings):
            return 0.0
        keeps_half_the_signal = 2 * self.blanking if target.is_hardware and target.check_signal else 0.0
        return max(1 / target.ceilings["rate"], self.seconds + 0.001, keeps_half_the_signal)


def check_usable(target: Target) -> None:
    """Refuses a target whose config leaves a way to harm."""
    try:
        _check_config(target)
    except ValueError as error:
        raise Refusal("unsafe-config", f"target {target.name!r} cannot be used: {error}") from None


def _check_config(target: Target) -> None:
    if target.backend in ("tms", "tes") and "intensity" not in target.ceilings:
        raise ValueError("it has no max_intensity")
    if target.backend not in ("tms", "tes", "template_serial"):
        return
    given = target.options.get("templates", {})
    if unknown := given.keys() - set(NAMES):
        raise ValueError(f"its templates may be {', '.join(NAMES)}, not {', '.join(unknown)}")
    used = {name: template_fields(template) for name, template in given.items()}
    if "fire" not in used or used.get("stop"):
        raise ValueError("it needs a fire template, and its stop template may have no parameters")
    names = {name for fields in used.values() for name in fields}
    for name in names - {"label"}:
        if name not in target.ceilings or name in NOT_PARAMETERS:
            raise ValueError(
                f"{{{name}}} has no max_{name}"
                if name not in NOT_PARAMETERS
                else f"{{{name}}} is a reserved name"
            )
    if target.backend == "tes" and not (
        "duration_ms" in used["fire"] and "intensity" in names and "stop" in used
    ):
        raise ValueError(
            "tES needs {intensity}, a stop template, and a {duration_ms} in fire that the device enforces"
        )


def accepted_params(target: Target) -> dict[str, Any]:
    """Each parameter that the target takes, with its default or None."""
    used = [name for text in target.options.get("templates", {}).values() for name in template_fields(text)]
    built_in = _ACCEPTED.get(target.backend) or dict.fromkeys(["label", *used])
    return {**built_in, **target.params}


def make_pulse(target: Target, given: Mapping[str, Any]) -> Pulse:
    check_usable(target)
    accepted = accepted_params(target)
    params = {name: value for name, value in accepted.items() if value is not None} | dict(given)
    if target.backend == "log":  # it drives nothing, so a script for any target can be rehearsed on it
        accepted = dict.fromkeys(
            [*_TEXTS, "value", "intensity", "current", "width_us", "duration_ms", "volume", *accepted]
        )
    for name, value in params.items():
        if name not in accepted:
            guess = nearest(name, accepted)
            takes = f"did you mean {guess}?" if guess else f"it takes {', '.join(accepted)}"
            raise Refusal("bad-parameter", f"{target.name} has no parameter {name!r}; {takes}")
        _check_value(target, name, value)
    return Pulse(target, params, _payload(target, params))


def _check_value(target: Target, name: str, value: Any) -> None:
    if name in _TEXTS:
        if not (isinstance(value, str) and len(value) <= _MAX_LABEL and printable(value) == value):
            raise Refusal("bad-parameter", f"{name} must be printable text of up to {_MAX_LABEL} characters")
        if name == "sound" and value not in ("click", "pink"):
            raise Refusal("bad-parameter", "sound must be click or pink")
        return
    if not is_number(value) or not 0 <= value < 1e12:
        raise Refusal("bad-parameter", f"{name} must be a finite number, 0 or more, not {value!r}")
    if value > target.ceilings.get(name, value):
        raise Refusal("over-ceiling", f"{name} {value:g} is over the ceiling of {target.ceilings[name]:g}")
    # To many devices a duration of 0 means no limit, and a code of 0 means nothing at all.
    if value == 0 and (
        name == "duration_ms" or (name == "value" and target.backend in ("serial_ttl", "brainflow_marker"))
    ):
        raise Refusal("bad-parameter", f"{name} must be above 0")


def _payload(target: Target, params: Mapping[str, Any]) -> bytes:
    if target.backend == "serial_ttl":
        if params["value"] != int(params["value"]):
            raise Refusal("bad-parameter", "value must be a whole number")
        return bytes([int(params["value"])])
    given = target.options.get("templates", {})
    return b"".join(render(given[name], params) for name in ("set_intensity", "fire") if name in given)


def rest_payload(target: Target) -> bytes:
    """What puts the device at rest."""
    if target.backend == "serial_ttl":
        return b"\0"
    return render(target.options.get("templates", {}).get("stop", ""), {})
