"""Any other table: its columns are told apart by their names, or else by their values."""

import re

import numpy as np

from neurocli.errors import NeuroError
from neurocli.formats.channels import electrode, stream_by_name
from neurocli.formats.options import MICROVOLTS_IN, ReadOptions, voltage_unit
from neurocli.formats.text.clock import Counter
from neurocli.formats.text.layout import Layout, Stream, motion
from neurocli.formats.text.table import Table

_UNIT_IN_NAME = re.compile(r"(.+?)(?: *[(\[]([^()\[\]]{1,12})[)\]]|[ _]([uµμmn]?V))", re.IGNORECASE)
_MOTION = re.compile(r"(?:mot[._])?(acc|gyr|mag)[a-z]*?[ _.-]?([xyz])", re.IGNORECASE)
_ROLES = (
    (
        "time",
        r"(.*[ _])?(time[ _]?stamps?|times?|datetime|elapsed)([ _:].*)?|t|ts|t_m?s|m?s|sec(ond)?s?|millis|zeit",
    ),
    (
        "counter",
        r"(.*[ _.])?counter|(sample|packet|package)s?[ _]?(index|idx|n[or]|num(ber)?|id|count)?|index|idx|n",
    ),
    (
        "marker",
        r"markers?\b.*|labels?|annotations?|notes?|comments?|elements|stimulus|event[ _]?\w*|condition|class",
    ),
    (
        "other",
        r"(.*[ _.])?(battery.*|interpolated|quality|raw_?cq)|contact.*|(cq|eq|hsi)[ _.].*|.*impedance.*"
        r"|tick|rssi|headbandon|date|epoch|id|subject|session|trial|unnamed.*|validation.*",
    ),
)
_NUMBERED = re.compile(
    r"(eeg|exg|ch|chan|channel|electrode|e)?[ _.#-]*(channel)?[ _]*\d+|eeg.*", re.IGNORECASE
)
_STATED_RATE = re.compile(
    r"(?:sampl\w*[ _]?(?:rate|freq\w*)|\bs?rate|\bfs|\bsfreq)(?: *\(Hz\))?[ :=,;\t\"]+(\d{1,5}(?:\.\d+)?)(?![\d.]| *k)",
    re.IGNORECASE,
)


def plain(table: Table, options: ReadOptions) -> Layout:
    roles = _roles(table)
    times = roles.pop("time", [])
    counter = next(iter(roles.pop("counter", [])), None)
    markers = roles.pop("marker", [])
    roles.pop("other", None)
    if not roles:
        raise NeuroError(
            "no-samples",
            f"{table.path} has no column of samples, so it is not a recording",
            "A text recording has a column of plain numbers, such as -12.5, for each channel.",
        )
    stated = _STATED_RATE.search(table.preamble)
    streams = {kind: _stream(table, kind, columns) for kind, columns in roles.items()}
    for stream in streams.values():
        stream.rate = float(stated[1]) or None if stated else None
        stream.counter = counter
        stream.sparse = None if times else False
        stream.uneven = bool(times) and list(streams) == ["ppg"]
    return Layout("csv", streams, next(iter(times), None), markers, markers)


def _name_and_unit(table: Table, column: int) -> tuple[str, str]:
    name = table.name(column)
    unit = "".join(table.dialect.units[column : column + 1]).strip("()[] ")
    if match := _UNIT_IN_NAME.fullmatch(name):
        name, unit = match[1], match[2] or match[3]
    return name.strip("[]' "), unit


def _roles(table: Table) -> dict[str, list[int]]:
    role_of = {column: _role(table, column) for column in range(table.width)}
    unknown = [column for column, role in role_of.items() if role == "unknown"]
    if table.width > 1 and 0 in unknown and "time" not in role_of.values():
        role_of[0] = _role_by_values(table)
    elif 0 in unknown and table.names and not table.name(0) and _role_by_values(table) != "unknown":
        role_of[0] = "other"  # the index that pandas writes
    colours = [
        column for column in unknown if re.fullmatch("[rgb]|red|green|blue|ir", table.name(column).lower())
    ]
    if len(colours) > 1:
        role_of |= dict.fromkeys(colours, "ppg")
    rest = "aux" if "eeg" in role_of.values() else "eeg"
    roles: dict[str, list[int]] = {}
    for column, role in role_of.items():
        roles.setdefault(rest if role == "unknown" else role, []).append(column)
    return roles


def _role(table: Table, column: int) -> str:
    name = _name_and_unit(table, column)[0]
    kind = stream_by_name(name)
    role = next((role for role, pattern in _ROLES if re.fullmatch(pattern, name, re.IGNORECASE)), None)
    if kind == "trigger" or role == "marker":
        return "marker"
    if table.holds_clock_times(column):
        return "time"
    if not table.holds_numbers(column):
        cells = table.examples(column)
        if kind and not cells and not role:
            return kind
        if cells and kind == "eeg":
            raise NeuroError(
                "bad-file",
                f"column {name} of {table.path} holds {cells[0][:40]!r} where a number is expected",
                "Save it with plain numbers, such as -12.5.",
            )
        if cells and role != "other":
            table.warn(f"column {name or column + 1} holds text, and was left out")
        return "other"
    if electrode(name) or (not role and not kind and not name.isdigit() and _NUMBERED.fullmatch(name)):
        return "eeg"
    return role or kind or "unknown"


def _role_by_values(table: Table) -> str:
    """No signal rises in even steps from start to end: such a first column is a count or a time."""
    values = table.head([0]).numbers[0]
    values = values[np.isfinite(values)]
    steps = np.diff(values)
    if len(steps) < 4:
        return "unknown"
    if Counter.step_of(values) == 1:
        return "counter"
    return "time" if np.mean(steps >= 0) > 0.98 and np.mean(steps > 0) > 0.5 else "unknown"


def _stream(table: Table, kind: str, columns: list[int]) -> Stream:
    names, units = map(list, zip(*(_name_and_unit(table, column) for column in columns), strict=True))
    if kind == "motion":
        return _motion(columns, names, units)
    names = [f"ch{i + 1}" if not name or name.isdigit() else name for i, name in enumerate(names)]
    volts = [voltage_unit(unit) for unit in units]
    if kind == "eeg" or (kind != "ppg" and all(volts)):
        scales = [MICROVOLTS_IN[unit or "uV"] for unit in volts]
        return Stream(columns, names, scales=scales, unit_is_guessed=not all(volts))
    return Stream(columns, names, units[0] if units[0] and len(set(units)) == 1 else "a.u.")


def _motion(columns: list[int], names: list[str], units: list[str]) -> Stream:
    matches = [_MOTION.fullmatch(name) for name in names]
    usual = [f"{m[1].lower().replace('gyr', 'gyro')}_{m[2].lower()}" for m in matches if m]
    if len(set(usual)) < len(columns):
        return Stream(columns, names, "a.u.")
    stream = motion(dict(sorted(zip(usual, columns, strict=True))))
    stated = dict(zip(columns, units, strict=True))
    stream.units = [
        stated[column] or unit for column, unit in zip(stream.columns, stream.units or [], strict=True)
    ]
    stream.unit = stream.units[0] if len(set(stream.units)) == 1 else "mixed"
    return stream
