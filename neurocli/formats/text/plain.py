"""Any other table: its columns are told apart by a maker's layout, their names, or else their values.

Values are judged on the first megabyte or so. A column that holds Unix times or only rises is the time; one
that rises by one is a counter; one of words or a few whole numbers that seldom change is a marker. A constant
one is a dead electrode if it lies between signals or far from 0, or if it is 0 and comes just before the
signals or makes them 8, 16, 32 or 64. A `Trigger` that changes on most rows is an analogue input.
"""

import re
from collections.abc import Sequence

import numpy as np

from neurocli.errors import NeuroError
from neurocli.formats.channels import electrode, is_housekeeping, stream_by_name
from neurocli.formats.options import MICROVOLTS_IN, ReadOptions, voltage_unit
from neurocli.formats.text.clock import Counter
from neurocli.formats.text.dialect import is_missing, is_value
from neurocli.formats.text.layout import Layout, Stream, accelerometer, motion, numbered
from neurocli.formats.text.stamps import unix_scale
from neurocli.formats.text.table import Array, Table

_UNIT_IN_NAME = re.compile(r"(.+?)(?: *[(\[]([^()\[\]]{1,12})[)\]]|[ _]([uµμmn]?V))", re.IGNORECASE)
_MOTION = re.compile(r"(?:mot[._])?(?:(acc|gyr|mag)[a-z]*?|[agm])[ _.-]?([xyz])", re.IGNORECASE)
_ROLES = (
    (
        "time",
        r"(.*[ _])?(time[ _]?stamps?|times?|datetime|elapsed)([ _:].*)?|t|ts|t_m?s|m?s|sec(ond)?s?|millis|zeit",
    ),
    (
        "counter",
        r"(.*[ _.])?counter|(sample|packet|package)s?[ _]?(index|idx|n[or]|num(ber)?|id|count)?|index|idx|n|cnt",
    ),
    (
        "marker",
        r"markers?\b.*|labels?|annotations?|notes?|comments?|elements|stimulus|event[ _]?\w*|condition|class",
    ),
    (
        "other",
        r"(.*[ _.])?(battery.*|interpolated|quality|raw_?cq)|contact.*|(cq|eq|hsi)[ _.].*|.*impedance.*"
        r"|tick|rssi|headbandon|date|epoch|id|subject|session|trial|unnamed.*|valid(ation.*)?|bat|dt"
        r"|sampling[ _]?rate|attention|meditation|poor_?signal.*|(low|mid|high)?[ _]?(delta|theta|alpha|beta|gamma)",
    ),
)
_NUMBERED = re.compile(
    r"(eeg|exg|ch|chan|channel|electrode|e)?[ _.#-]*(channel)?[ _]*\d+|eeg.*", re.IGNORECASE
)
_CROWN = "CP3 C3 F5 PO3 PO4 F6 C4 CP4"
_UNICORN = "Fz C3 Cz C4 Pz PO7 Oz PO8"
_FEWEST_ROWS = 32  # to judge a column by its values
_STATED_RATE = re.compile(
    r"(?:sampl\w*[ _]?(?:rate|freq\w*)|\bs?rate|\bfs|\bsfreq)(?: *\(Hz\))?[ :=,;\t\"]+(\d{1,5}(?:\.\d+)?)(?![\d.]| *k)",
    re.IGNORECASE,
)


def neurosity(table: Table, options: ReadOptions) -> Layout | None:
    """No header: a counter, eight channels, a marker that is mostly blank, and Unix milliseconds."""
    if table.names or table.width != 11 or not _ends_in_milliseconds(table):
        return None
    if 2 * len(table.examples(9)) > len(table.examples(10)):
        return None
    if not options.channels:
        table.warn("the electrodes are named as a Neurosity Crown's; give any others with --channels")
    eeg = Stream(list(range(1, 9)), _CROWN.split(), usual_rates=(256.0, 250.0))
    return Layout("neurosity", {"eeg": eeg}, 10, [9])


def enobio(table: Table, options: ReadOptions) -> Layout | None:
    """No header: 8, 20 or 32 channels in whole nV, perhaps an accelerometer, a marker, Unix milliseconds."""
    count = next((count for count in (8, 20, 32) if table.width - count in (2, 5)), None)
    if table.names or not count or not _ends_in_milliseconds(table):
        return None
    values = table.head(range(count)).matrix(range(count))
    used = max(1 / count, (values != -1).mean())  # a channel that is switched off holds -1
    if (values % 1 > 0).any() or Counter.step_of(values[0]) or (np.abs(values) > 5000).mean() < 0.5 * used:
        return None
    streams = {"eeg": numbered(range(count), scales=[1e-3] * count, usual_rates=(500.0,))}
    if table.width - count == 5:
        streams["motion"] = accelerometer(count, scales=[1 / 9806.65] * 3, usual_rates=(500.0,))
    return Layout("enobio", streams, table.width - 1, [table.width - 2])


def _ends_in_milliseconds(table: Table) -> bool:
    values = table.head([table.width - 1]).numbers[table.width - 1]
    return unix_scale(float(np.median(np.nan_to_num(values)))) == 1e-3


def openvibe(table: Table, options: ReadOptions) -> Layout | None:
    """The rate is in the time column's name, and the events are lists in the last three columns."""
    stated = re.fullmatch(r"Time:(\d{1,5})Hz", table.name(0))
    schedule = table.each(["Event Id", "Event Date", "Event Duration"])
    if not stated or len(schedule) < 3:
        return None
    streams = plain(table, options, schedule).streams
    for stream in streams.values():
        stream.rate = float(stated[1])
    return Layout("openvibe", streams, 0, schedule=schedule)


def unicorn(table: Table, options: ReadOptions) -> Layout | None:
    """Eight channels, six of motion, the battery, a counter and a flag of validity, with or without names."""
    if not table.names and 17 <= table.width <= 19:
        count, valid = table.head([15, 16]).matrix([15, 16])
        if Counter.step_of(count) == 1 and np.isin(valid, (0, 1)).all():
            extra = ["DT", "TRIG"][19 - table.width :]
            motions = [f"{sensor} {axis}" for sensor in ("ACC", "GYR") for axis in "XYZ"]
            table.names = [*(f"EEG {i + 1}" for i in range(8)), *motions, "BAT", "CNT", "VALID", *extra]
    if len(table.find(r"EEG \d+")) != 8 or not table.find("valid|validation indicator"):
        return None
    layout = plain(table, options)
    for stream in layout.streams.values():
        stream.usual_rates = (250.0,)
    layout.format, eeg = "unicorn", layout.streams["eeg"]
    eeg.channels, eeg.unit_is_guessed = _UNICORN.split() if len(eeg.columns) == 8 else eeg.channels, False
    return layout


def plain(table: Table, options: ReadOptions, taken: Sequence[int] = ()) -> Layout:
    """`taken` are columns that the caller knows."""
    durations = table.find("label_duration")[:1] if table.find("label") else []
    is_export, taken = _is_export(table), [*taken, *durations]
    role_of = {column: _role(table, column) for column in range(table.width) if column not in taken}
    numeric = [
        column for column in role_of if not table.holds_clock_times(column) and table.holds_numbers(column)
    ]
    values = table.head(column for column in numeric if role_of[column] != "marker").numbers
    _weigh(table, role_of, values, is_export, is_told=bool(options.columns))
    roles: dict[str, list[int]] = {}
    for column, role in role_of.items():
        roles.setdefault(role, []).append(column)
    # Of several clocks, the one that tells the most rows apart, and a named one before others.
    times = sorted(roles.pop("time", []), key=lambda column: -len(set(table.examples(column))))
    others = roles.pop("other", [])
    counter = next(iter(roles.pop("counter", [])), None)
    markers = roles.pop("marker", [])
    if not roles and not options.columns:
        raise NeuroError(
            "no-samples",
            f"{table.path} has no column of samples, so it is not a recording",
            "A text recording has a column of plain numbers, such as -12.5, for each channel. "
            "If it has, name them with --columns.",
        )
    stated = _STATED_RATE.search(table.preamble)
    streams = {kind: _stream(table, kind, columns) for kind, columns in roles.items()}
    for stream in streams.values():
        stream.rate = float(stated[1]) or None if stated else None
        stream.counter = counter
        stream.sparse = None if times and not is_export else False
        # A headset's scores may have rows of their own, which are no lost samples.
        blank = ~np.isfinite(values.get(stream.columns[0], np.zeros(1)))
        for cells in table.head([], others).texts.values() if blank.any() else ():
            if [not is_missing(cell.strip()) for cell in cells] == blank.tolist():
                stream.sparse = True
        stream.uneven = bool(times) and list(streams) == ["ppg"]
    return Layout(
        "csv", streams, next(iter(times), None), markers, markers, is_export=is_export, durations=durations
    )


def _is_export(table: Table) -> bool:
    if table.names[:1] != ["time"] or table.names[-1] != "label":
        return table.names[:1] + table.names[-2:] == ["time", "label", "label_duration"]
    cells = table.head([], [table.width - 1]).texts[table.width - 1]
    return "" in cells or len(cells) < 8


def _name_and_unit(table: Table, column: int) -> tuple[str, str]:
    name = table.name(column)
    unit = "".join(table.dialect.units[column : column + 1]).strip("()[] ")
    if match := _UNIT_IN_NAME.fullmatch(name):
        name, unit = match[1], match[2] or match[3]
    return name.strip("[]' "), unit


def _weigh(
    table: Table, role_of: dict[int, str], values: dict[int, Array], is_export: bool, is_told: bool
) -> None:
    """Settles by their values the columns that their names leave open, and says what was taken for EEG."""
    unknown = [column for column, role in role_of.items() if role == "unknown"]
    texts = [column for column, role in role_of.items() if role == "text"]
    for column, cells in table.head([], texts).texts.items() if texts else ():
        has_words = any(not is_missing(cell.strip()) and not is_value(cell.strip()) for cell in set(cells))
        changes = sum(map(str.__ne__, cells, cells[1:]))
        role_of[column] = "marker" if has_words and 0 < changes < len(cells) / 10 else "other"
        if role_of[column] == "other" and not all(is_missing(cell.strip()) for cell in set(cells)):
            table.warn(
                f"column {table.name(column) or column + 1} holds text or is mostly empty, and was left out"
            )
    if is_export:
        role_of |= dict.fromkeys(unknown, "aux" if {"ppg", "motion"} & {*role_of.values()} else "eeg")
        return
    for column in [column for column, role in role_of.items() if role == "marker"]:
        if _is_analogue(table, column):
            table.warn(
                f"column {table.name(column)} varies like a signal, so it is read as aux, not as labels"
            )
            role_of[column] = "aux"
    colours = [at for at in unknown if re.fullmatch("[rgb]|red|green|blue|ir", table.name(at).lower())]
    if len(colours) > 1:
        role_of |= dict.fromkeys(colours, "ppg")
        unknown = [column for column in unknown if column not in colours]
    found = {column: role_by_values(values[column], column == 0) for column in unknown if table.width > 1}
    if sum(role == "time" for role in found.values()) > 3:  # electrodes that drift together
        found = {column: "eeg" if role == "time" and column else role for column, role in found.items()}
    found = dict.fromkeys(unknown, "eeg") | found
    if moves := _accelerometer(found, values):
        # What follows an accelerometer that follows the EEG is a further sensor.
        is_after = "eeg" in (found[at] for at in unknown if at < moves[0])
        found |= {at: "aux" for at in unknown if at > moves[0] and is_after and found[at] == "eeg"}
        found |= dict.fromkeys(moves, "motion")
    named = [column for column, role in role_of.items() if role == "eeg"]
    signals = named or [column for column in unknown if found[column] == "eeg"]
    clocks = [column for column, role in (role_of | found).items() if role == "time"]
    for column, role in found.items():
        top = np.abs(np.nan_to_num(values[column])).max()
        is_among = bool(signals) and signals[0] < column < signals[-1]
        if role == "flat":  # a dead electrode, or a marker that has not come yet
            is_beside = not top and bool(signals) and column in (signals[0] - 1, signals[-1] + 1)
            completes = is_beside and (column < signals[0] or len(signals) + 1 in (8, 16, 32, 64))
            role = "eeg" if is_among or not signals or top > 255 or (completes and not named) else "marker"
        elif role == "time" and not unix_scale(top):
            is_second = "time" in role_of.values()
            role = "eeg" if is_among and clocks != [column] else "other" if is_second else role
        role_of[column] = "aux" if named and role == "eeg" and not is_among else role
    eeg = [column for column in unknown if role_of[column] == "eeg"]
    if table.width > 1 and not is_told and (eeg or "aux" in map(role_of.get, unknown)):
        rest = [f"{_listed(table, [at])} ({role_of[at]})" for at in unknown if role_of[at] != "eeg"]
        why = "by their names or places" if named else "since they vary as signals do"
        table.warn(
            f"{'not every' if named else 'no'} column is named as an electrode; "
            f"taken for EEG, {why}: {_listed(table, sorted(named + eeg))}"
            + (f"; not taken: {', '.join(rest[:12])}" if rest else "")
            + ". Choose others with --columns"
        )


def _accelerometer(found: dict[int, str], values: dict[int, Array]) -> list[int]:
    """Three columns whose vector is as long as gravity, in g or m/s², and that vary unlike the other signals."""
    steps = {at: np.abs(np.nan_to_num(np.diff(values[at]))).mean() for at in found if found[at] == "eeg"}
    fits = []
    for three in ([at, at + 1, at + 2] for at in found if {at + 1, at + 2} <= found.keys()):
        size = np.linalg.norm([values[at] for at in three], axis=0)
        size, others = size[size > 0], [step for at, step in steps.items() if at not in three]
        for gravity in (1, 9.81) if len(size) and others else ():
            error, own = np.abs(size / gravity - 1), max(steps.get(at, 0) for at in three)
            if (error < 0.15).mean() > 0.9 and not 0.3 < own / np.median(others) < 3:
                # Of overlapping threes, one that has a clock or a marker in it fits worse.
                fits.append((-sum(at in steps for at in three), error.mean(), three))
    return min(fits)[-1] if fits else []


def _listed(table: Table, columns: list[int]) -> str:
    names = [name if (name := table.name(at)) and not name.isdigit() else str(at + 1) for at in columns]
    return ", ".join(names if len(names) <= 16 else [*names[:14], "…", names[-1]])


def _is_analogue(table: Table, column: int) -> bool:
    cells = table.head([], [column]).texts[column]
    is_busy = sum(map(str.__ne__, cells, cells[1:])) > max(_FEWEST_ROWS, len(cells) / 2)
    return is_busy and len(set(cells)) > 4 and table.holds_numbers(column)


def role_by_values(column: Array, is_first: bool) -> str:
    """`eeg`, `time`, `counter`, `marker`, `flat` or `other`. A signal changes from row to row, both up and down."""
    values = column[np.isfinite(column)]
    steps = np.diff(values)
    if len(steps) < 4:
        return "eeg" if len(column) < _FEWEST_ROWS else "other"
    is_unix = unix_scale(float(np.median(values))) is not None
    if (
        is_unix
        and np.mean(steps >= 0) > 0.9
        and np.ptp(np.quantile(values, (0.1, 0.9))) < 1e-3 * values.max()
    ):
        return "time"
    if Counter.step_of(values) == 1 or (Counter.step_of(values) and steps.min() < 0):
        return "counter"
    is_even = np.mean(np.abs(steps - np.median(steps)) <= 0.35 * np.median(steps)) > 0.9
    if np.mean(steps >= 0) > 0.98 and np.mean(steps > 0) > 0.5 and (is_first or is_even or steps.min() >= 0):
        return "time"
    if len(column) < _FEWEST_ROWS:
        return "eeg"
    if len(values) < len(column) / 10:
        return "other"
    if not steps.any():
        return "flat"
    if np.mean(steps == 1) >= 0.5 and ((steps == 1) | (values[1:] == values.min())).all():
        return "other"  # the place in a small packet
    # An electrode may rest at its rail for most of the time, but when it moves it keeps moving.
    moves = np.flatnonzero(steps)
    keeps_moving = len(moves) >= _FEWEST_ROWS and np.mean(np.diff(moves) == 1) > 0.75
    if len(moves) > 0.2 * len(steps) or keeps_moving or np.abs(values).max() > 1e5:
        return "eeg"
    is_battery = values.min() > 9 and (steps[moves] == -1).all()
    return "marker" if not (values % 1).any() and len(np.unique(values)) <= 32 and not is_battery else "other"


def _role(table: Table, column: int) -> str:
    name = _name_and_unit(table, column)[0]
    kind = "motion" if _MOTION.fullmatch(name) else stream_by_name(name)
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
        return "other" if role == "other" else "text"
    if (electrode(name) and kind != "motion") or (
        not role and not kind and not name.isdigit() and _NUMBERED.fullmatch(name)
    ):
        return "eeg"
    return role or kind or ("other" if is_housekeeping(name) else "unknown")


def _stream(table: Table, kind: str, columns: list[int]) -> Stream:
    names, units = map(list, zip(*(_name_and_unit(table, column) for column in columns), strict=True))
    if kind == "motion" and len(columns) == 3 and not any(name.strip("0123456789") for name in names):
        size = np.linalg.norm(table.head(columns).matrix(columns), axis=0)
        is_metric = (size > 4).sum() > (size > 0).sum() / 2  # in m/s²
        return accelerometer(columns[0], scales=[1 / 9.80665] * 3 if is_metric else None)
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
    usual = [f"{m[1].lower().replace('gyr', 'gyro')}_{m[2].lower()}" for m in matches if m and m[1]]
    if len(set(usual)) < len(columns):
        return Stream(columns, names, "a.u.")
    stream = motion(dict(sorted(zip(usual, columns, strict=True))))
    stated = dict(zip(columns, units, strict=True))
    stream.units = [
        stated[column] or unit for column, unit in zip(stream.columns, stream.units or [], strict=True)
    ]
    stream.unit = stream.units[0] if len(set(stream.units)) == 1 else "mixed"
    return stream
