"""Targets as `config.toml` names them, with the ceilings that no caller can raise."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache
from typing import Any

from neurocli import config
from neurocli.errors import NeuroError, UsageError, suggest
from neurocli.records.durations import parse_duration
from neurocli.records.types import is_number

SOFTWARE = ("log", "lsl", "brainflow_marker", "sound")
HARDWARE = ("serial_ttl", "tms", "tes", "template_serial")

_SERIAL = {"port": str, "baudrate": int, "settle": float}
_TEMPLATED = {**_SERIAL, "templates": dict}
_OPTIONS: dict[str, dict[str, type]] = {
    "log": {},
    "lsl": {"stream_name": str, "source_id": str, "share": bool},
    "brainflow_marker": {},
    "sound": {"player": str},
    "serial_ttl": _SERIAL,
    **dict.fromkeys(("tms", "tes", "template_serial"), _TEMPLATED),
}
_RULES = {"backend": str, "unattended": bool, "check_signal": bool, "min_quality": float, "channels": list}
_RULES |= {"blanking": float, "max_age": float, "params": dict}
_SIGNAL_RULES = {"check_signal", "min_quality", "channels"}
_DURATIONS = ("settle", "blanking", "max_age")

_DOSE = {"pulses": 1000, "daily_pulses": 100_000}
_DEFAULT_CEILINGS: dict[str, dict[str, float]] = {
    "log": {},
    "lsl": {},
    "brainflow_marker": {},
    "sound": {"volume": 0.5, "duration_ms": 1000, "rate": 15},
    "serial_ttl": {**_DOSE, "value": 255, "duration_ms": 1000, "rate": 50},
    "tms": {**_DOSE, "daily_pulses": 3000, "duration_ms": 10_000, "rate": 1},
    "tes": {
        **_DOSE,
        "duration_ms": 10_000,
        "rate": 10,
        "charge": 2400,
        "daily_charge": 2400,
        "daily_seconds": 2400,
    },
    "template_serial": {**_DOSE, "intensity": 100, "value": 255, "duration_ms": 10_000, "rate": 25},
}
# What config.toml itself cannot exceed. For tES: 4 mA, 7.2 C and 40 min (Bikson et al. 2016).
_ABSOLUTE_CEILINGS: dict[str, dict[str, float]] = {
    "sound": {"volume": 1, "duration_ms": 5000, "rate": 50},
    "serial_ttl": {"value": 255},
    "tms": {"intensity": 100},
    "tes": {"intensity": 4, "current": 4, "charge": 7200, "daily_charge": 7200, "daily_seconds": 2400},
}
_DEFAULT_BLANKING = {"serial_ttl": 0.01, "template_serial": 0.01, "tms": 0.05, "tes": 0.05}
NOT_PARAMETERS = ("rate", "pulses", "charge", "daily_pulses", "daily_charge", "daily_seconds")


@dataclass(frozen=True)
class Target:
    """One target's settings, by their keys in the config. Those from `port` on are among its `options`.

    backend: What sends its pulses. Unless set, it is the target's name.
    params: The parameters to use where the caller gives none, like `{ value = 2 }`.
    unattended: Whether it may be armed with no typed confirmation.
    check_signal: `false` waives the signal check, and with it the clench stop. `lsl` and `brainflow_marker`
        are checked only if they set this key or one of the next two, and `log` never is.
    min_quality: The share of channels that must be good: above 0, and at most 1.
    channels: If any are named, these must all be good, and the others do not count.
    blanking: How long each pulse spoils the signal. Its default depends on the back end. For a target with
        templates, `duration_ms` is added.
    max_age: The oldest trigger that may fire, at most 30 s. `log` takes any.
    port: The serial port, which is required.
    baudrate: The port's speed, with 8 data bits, no parity and 1 stop bit.
    settle: How long `arm` waits before it sends the stop command again. An Arduino restarts as its port
        opens, and needs about `"2s"`.
    templates: The [commands to send](#templates).
    player: A command that plays its stdin, which is raw 16-bit mono at 44,100 Hz. No shell reads it.
    stream_name, source_id: How the marker stream is known: `neuro-stim` and `neuro-stim-NAME` unless set.
    share: With `true`, anyone on the local network may read the markers.
    """

    name: str
    backend: str
    ceilings: Mapping[str, float] = field(default_factory=dict)
    """`max_X` in the config. Rate is in Hz, charge in mC; `pulses` and `charge` are for one arm."""
    options: Mapping[str, Any] = field(default_factory=dict)
    params: Mapping[str, Any] = field(default_factory=dict)
    unattended: bool = False
    check_signal: bool = True
    min_quality: float = 0.75
    channels: tuple[str, ...] = ()
    blanking: float = 0.0
    max_age: float = 0.25
    checks_quality: bool = True
    """False where `check_signal` is, and for a marker whose config does not speak of the signal."""
    source: bytes | None = field(default=None, compare=False, repr=False)
    """The `config.toml` that it was read from."""

    @property
    def is_hardware(self) -> bool:
        return self.backend in HARDWARE

    @property
    def reaches_a_person(self) -> bool:
        return self.is_hardware or self.backend == "sound"


def tightened(target: Target) -> str | None:
    """How `config.toml` now differs from the target as it was read, unless it only allows more."""
    try:
        if target.source is None or (source := config.settings_bytes()) == target.source:
            return None
        now = _load(target.name, source)
    except NeuroError:
        return f"config.toml no longer has a usable {target.name}"
    if now == target:
        return None
    only_looser = {
        "ceilings": True,  # judged one by one
        "options": True,
        "unattended": now.unattended,
        "check_signal": not now.check_signal,
        "checks_quality": not now.checks_quality,
        "min_quality": now.min_quality < target.min_quality,
        "blanking": now.blanking < target.blanking,
        "max_age": now.max_age > target.max_age,
    }
    changed = [
        f"max_{key}" for key, most in now.ceilings.items() if most < target.ceilings.get(key, math.inf)
    ]
    changed += [
        key for key in {*now.options, *target.options} if now.options.get(key) != target.options.get(key)
    ]
    changed += [
        each.name
        for each in fields(Target)
        if each.compare
        and getattr(now, each.name) != getattr(target, each.name)
        and not only_looser.get(each.name)
    ]
    if not changed:
        return None
    return f"{changed[0].replace('checks_quality', 'check_signal')} was changed in config.toml"


def hardware_allowed() -> bool:
    try:
        return config.setting("stim.allow_hardware") is True
    except NeuroError:
        return False


def target_names() -> list[str]:
    return list(dict.fromkeys([*SOFTWARE, *(config.setting("stim.targets") or {})]))


def ports_by_target() -> dict[str, str]:
    """Of every target that names one, usable or not."""
    tables = config.setting("stim.targets") or {}
    return {
        name: str(table["port"])
        for name, table in tables.items()
        if isinstance(table, dict) and "port" in table
    }


def load_target(name: str) -> Target:
    """Each software back end is also a target of the same name, unless the config says otherwise."""
    return _load(name, config.settings_bytes())


@lru_cache(maxsize=16)
def _load(name: str, for_this_config: bytes) -> Target:
    tables = config.setting("stim.targets") or {}
    if name not in tables and name not in SOFTWARE:
        raise UsageError(
            "unknown-target", f"there is no target {name!r}", suggest(name, target_names(), "Targets")
        )
    try:
        target = _parse(name, tables.get(name, {}))
        if config.settings_bytes() != for_this_config:  # or it would be kept as the older text's target
            raise ValueError("the file changed while it was being read")
        return replace(target, source=for_this_config)
    except (ValueError, UsageError) as error:
        raise NeuroError(
            "bad-config",
            f"target {name!r} in {config.settings_path()}: {error}",
            "See: neuro help keys-of-a-target",
        ) from error


def _parse(name: str, table: Any) -> Target:
    if not isinstance(table, dict):
        raise ValueError("it is not a table")
    backend = table.get("backend", name)
    if not isinstance(backend, str) or backend not in _OPTIONS:
        raise ValueError(f"its backend must be one of {', '.join(_OPTIONS)}")
    if name in SOFTWARE and backend != name:
        raise ValueError(f"that name is kept for the {name} back end")
    if backend in HARDWARE and "port" not in table:
        raise ValueError("it has no port")
    kinds = _RULES | _OPTIONS[backend]
    given = {
        key: _checked(key, value, kinds)
        for key, value in table.items()
        if not key.startswith("max_") or key in kinds
    }
    stated = {key.removeprefix("max_"): value for key, value in table.items() if key not in given}
    rules: dict[str, Any] = {key: value for key, value in given.items() if key in _RULES} | {
        "backend": backend
    }
    rules["channels"] = tuple(map(str, rules.get("channels", ())))
    rules.setdefault("blanking", _DEFAULT_BLANKING.get(backend, 0.0))
    if (for_all := config.setting("stim.max_age")) is not None:
        rules.setdefault("max_age", _checked("max_age", for_all, kinds))
    is_watched = backend in (*HARDWARE, "sound") or (backend != "log" and table.keys() & _SIGNAL_RULES)
    rules["checks_quality"] = bool(is_watched) and rules.get("check_signal", True)
    if not 0 < rules.get("min_quality", 1) <= 1 or not 0 < rules.get("max_age", 1) <= 30:
        raise ValueError("min_quality must be above 0 and at most 1, and max_age above 0 and at most 30 s")
    options = {key: value for key, value in given.items() if key not in _RULES}
    return Target(name, ceilings=_ceilings(backend, stated, options), options=options, **rules)


def _checked(key: str, value: Any, kinds: Mapping[str, type]) -> Any:
    if key not in kinds:
        raise ValueError(f"it has no setting {key!r}. {suggest(key, kinds, 'Settings, besides max_*')}")
    if key in _DURATIONS:
        return parse_duration(value)
    if not (is_number(value) if kinds[key] is float else type(value) is kinds[key]):
        raise ValueError(f"{key} cannot be {value!r}")
    return value


def _ceilings(backend: str, stated: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, float]:
    in_templates = re.findall(r"\{(\w+)", " ".join(map(str, options.get("templates", {}).values())))
    known = {
        *_DEFAULT_CEILINGS[backend],
        *in_templates,
        "intensity",
        "current",
        "width_us",
        "duration_ms",
        "value",
        "rate",
    }
    for key, value in stated.items():
        if key not in known:  # a misspelt ceiling would leave the default in force
            raise ValueError(
                f"max_{key} limits nothing. {suggest(f'max_{key}', (f'max_{k}' for k in sorted(known)))}"
            )
        if not is_number(value) or value <= 0:
            raise ValueError(f"max_{key} must be a number above 0")
        if value > (absolute := _ABSOLUTE_CEILINGS.get(backend, {}).get(key, value)):
            raise ValueError(f"max_{key} cannot be above {absolute:g} for {backend}")
    return _DEFAULT_CEILINGS[backend] | dict(stated)
