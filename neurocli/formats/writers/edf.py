"""EDF+ and BDF+, written a block at a time; edfio would hold a whole night in memory.

Given 8 hours of 4 channels at 256 Hz as 16-bit integers, edfio 0.4.18 peaked at 152 MiB of resident memory.
"""

import math
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np

from neurocli.formats.fields import as_ascii, distinct, one_line, renaming
from neurocli.formats.writers.signals import Annotation, Grid
from neurocli.records.notices import Warn
from neurocli.records.samples import Array

MAX_TEXT_BYTES = 512  # every record is as wide as the longest annotation, and EDFlib reads no more than this
_FEWEST_SAMPLES = 4
_LARGEST = 9_999_999  # what fits a field of 8 characters with a sign
_COARSE_MICROVOLTS = 0.5
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")


# How an EDF file is cut into data records, and how its annotations are shared among them.


class Layout(NamedTuple):
    samples: int
    """Of one channel in one record."""
    seconds: Decimal
    records: int

    @property
    def rate(self) -> float:
        return self.samples / float(self.seconds)


def choose_layout(rate: float, length: int) -> Layout:
    """A record's duration has 8 characters. Best is a true rate, then no padding, then about a second."""

    def layout(samples: int) -> Layout:
        seconds = samples / rate
        places = max(0, 7 - len(str(int(seconds))))
        return Layout(samples, Decimal(f"{seconds:.{places}f}").normalize(), math.ceil(length / samples))

    def cost(option: Layout) -> tuple[float, bool, float]:
        error = abs(option.rate / rate - 1)
        return error, length % option.samples > 0, abs(math.log(option.seconds))

    fewest = max(min(_FEWEST_SAMPLES, math.ceil(rate)), math.ceil(rate / 100))
    most = max(math.ceil(rate), min(math.ceil(rate * 10), 4096), 16)
    return min(map(layout, range(fewest, most + 1)), key=cost)


def annotation_lists(
    notes: list[Annotation], layout: Layout, subsecond: Decimal, warn: Warn
) -> tuple[int, Iterator[bytes]]:
    """The width of a record's annotation channel in bytes, and its content for each record."""
    entries = [
        (int(note.sample // layout.samples), _entry(note, layout, subsecond, warn))
        for note in sorted(notes, key=lambda note: note.sample)
    ]
    room = max((len(entry) for _, entry in entries), default=0)
    while (shared := _shared_out(entries, room, layout.records)) is None:
        room *= 2

    def clock(record: int) -> bytes:
        return f"+{subsecond + record * layout.seconds:f}\x14\x14\0".encode()

    width = math.ceil((len(clock(layout.records)) + room) / 6) * 6  # whole samples of 2 or 3 bytes
    return width, ((clock(at) + shared.get(at, b"")).ljust(width, b"\0") for at in range(layout.records))


def _entry(note: Annotation, layout: Layout, subsecond: Decimal, warn: Warn) -> bytes:
    text = one_line(note.text).encode() or b" "
    if len(text) > MAX_TEXT_BYTES:
        warn(f"labels were cut to the format's {MAX_TEXT_BYTES} bytes")
        text = text[:MAX_TEXT_BYTES].decode(errors="ignore").encode()
    duration = f"\x15{note.length / layout.rate:.6f}" if note.length else ""
    return f"+{float(subsecond) + note.sample / layout.rate:.6f}{duration}\x14".encode() + text + b"\x14\0"


def _shared_out(entries: list[tuple[int, bytes]], room: int, records: int) -> dict[int, bytes] | None:
    """Each entry in its own record, or the next with room. None if they run past the end."""
    shared: dict[int, bytes] = {}
    at = 0
    for own, entry in entries:
        at = max(at, min(own, records - 1))
        at += len(shared.get(at, b"")) + len(entry) > room
        if at == records:
            return None
        shared[at] = shared.get(at, b"") + entry
    return shared


class _Survey:
    """Each channel's range as the header will spell it, and where samples are missing."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        low = high = np.full(len(grid.signal.channels), np.nan)
        for block in grid.signal.blocks(0, grid.signal.clock.count):
            low, high = np.fmin(low, np.fmin.reduce(block)), np.fmax(high, np.fmax.reduce(block))
        self.is_empty = np.isnan(low)
        low, high = np.nan_to_num(low), np.nan_to_num(high)
        if max(-low.min(), high.max()) > _LARGEST:
            grid.signal.warn(f"values beyond ±{_LARGEST:,} do not fit the format, and were clipped")
        low, high = np.clip(low, -_LARGEST, _LARGEST - 1), np.clip(high, -_LARGEST, _LARGEST)
        self.lows = [_spelt(value, "ROUND_FLOOR") for value in low]
        self.highs = [_spelt(value, "ROUND_CEILING") for value in np.where(high > low, high, low + 1)]

    def missing(self) -> list[Annotation]:
        """Runs of missing samples, joined where they are close. A channel with no value at all is passed over."""
        signal, done = self._grid.signal, 0
        runs: list[list[int]] = []
        near = max(1, signal.rate / 4)
        for block in self._grid.blocks():
            at = done + np.flatnonzero(np.isnan(block[:, ~self.is_empty]).any(axis=1))
            for run in np.split(at, np.flatnonzero(np.diff(at) > near) + 1) if len(at) else ():
                if not runs or run[0] - runs[-1][1] > near:
                    runs.append([int(run[0]), 0])
                runs[-1][1] = int(run[-1])
            done += len(block)
        if runs:
            signal.warn(
                "the format cannot hold missing samples: they repeat the one before, under BAD_missing"
            )
        if empty := [name for name, is_empty in zip(signal.channels, self.is_empty, strict=True) if is_empty]:
            signal.warn(f"channels with no value at all were written as 0: {', '.join(empty)}")
        return [Annotation(first, last + 1 - first, "BAD_missing") for first, last in runs]


def _spelt(value: float, rounding: str) -> str:
    """The most exact spelling in 8 characters."""
    for places in range(6, -1, -1):
        text = f"{Decimal(repr(float(value))).quantize(Decimal(10) ** -places, rounding):f}"
        if len(text) <= 8:
            break
    return text


def write_edf(grid: Grid, path: Path, sample_bytes: int) -> None:
    """With 2 bytes a sample it is EDF+, and with 3 BDF+."""
    signal, survey = grid.signal, _Survey(grid)
    layout = choose_layout(signal.rate, grid.length)
    if abs(layout.rate / signal.rate - 1) > 1e-7:
        signal.warn(f"the rate of {signal.rate!r} Hz was written as {layout.rate:.7g} Hz")
    notes = grid.annotations() + survey.missing()
    if padding := layout.records * layout.samples - grid.length:
        signal.warn(f"{padding} sample(s) were added to fill the last data record, under BAD_ACQ_SKIP")
        notes.append(Annotation(grid.length, padding, "BAD_ACQ_SKIP"))
    subsecond = Decimal(signal.date.microsecond if signal.date else 0) / 1_000_000
    width, lists = annotation_lists(notes, layout, subsecond, signal.warn)
    low, high = np.array(survey.lows, float), np.array(survey.highs, float)
    step = (high - low) / (256**sample_bytes - 1)
    _warn_if_coarse(grid, step, sample_bytes)
    with path.open("wb") as file:
        file.write(_header(grid, survey, layout, width, sample_bytes))
        for block in _whole_records(_without_missing(grid.blocks(), np.clip(0, low, high)), layout.samples):
            digital = np.rint((np.clip(block, low, high) - low) / step) - 256**sample_bytes // 2
            for record in np.ascontiguousarray(digital.transpose(0, 2, 1), "<i4"):
                file.write(record.view(np.uint8).reshape(-1, 4)[:, :sample_bytes].tobytes())
                file.write(next(lists))


def _warn_if_coarse(grid: Grid, step: Array, sample_bytes: int) -> None:
    worst = float(step[np.array(grid.signal.units) == "uV"].max(initial=0))
    if worst > _COARSE_MICROVOLTS:
        finer = ".bdf and .fif are" if sample_bytes == 2 else ".fif is"
        grid.signal.warn(
            f"the signal's range is so wide that it is kept in steps of {worst:.2g} µV; {finer} finer"
        )


def _without_missing(blocks: Iterator[Array], last: Array) -> Iterator[Array]:
    for block in blocks:
        if np.isnan(block).any():
            rows = np.vstack([last, block])
            known = np.where(np.isnan(rows), 0, np.arange(len(rows))[:, None])
            block = np.take_along_axis(rows, np.maximum.accumulate(known), axis=0)[1:]
        last = block[-1]
        yield block


def _whole_records(blocks: Iterator[Array], size: int) -> Iterator[Array]:
    """Records × samples × channels; the last record is filled up with its last sample."""
    rest: Array | None = None
    for block in blocks:
        rows = block if rest is None else np.vstack([rest, block])
        whole = len(rows) // size
        yield rows[: whole * size].reshape(whole, size, rows.shape[1])
        rest = rows[whole * size :]
    if rest is not None and len(rest):
        yield np.pad(rest, ((0, size - len(rest)), (0, 0)), "edge")[None]


def _header(grid: Grid, survey: _Survey, layout: Layout, width: int, sample_bytes: int) -> bytes:
    signal, family = grid.signal, "EDF" if sample_bytes == 2 else "BDF"
    count, limit = len(signal.channels) + 1, 256**sample_bytes // 2
    date = signal.date and signal.date.astimezone()  # the format has local time, and no field for its zone
    names = distinct(map(as_ascii, signal.channels), ["EDF Annotations", "BDF Annotations"], 16)
    if message := renaming(signal.channels, names):
        signal.warn(message)
    day = f"{date.day:02}-{_MONTHS[date.month - 1]}-{date.year}" if date else "X"
    known = signal.acquisition
    device = [as_ascii(word).replace(" ", "_") for word in (known.manufacturer, known.model) if word]
    cutoffs = [("HP", known.highpass), ("LP", known.lowpass), *(("N", hz) for hz in known.notches)]
    filters = " ".join(f"{name}:{hz:g}Hz" for name, hz in cutoffs if hz)
    sensor = as_ascii(f"EEG, reference: {known.reference}") if known.reference else ""
    is_eeg = [*(stream == "eeg" for stream in signal.streams), False]
    fields: list[tuple[int, list[object]]] = [
        (
            80,
            [
                "X X X X",
                " ".join(["Startdate", day, f"X X neuro UTC{date:%z}" if date else "X X neuro", *device]),
            ],
        ),
        (16, [f"{date:%d.%m.%y%H.%M.%S}" if date else "01.01.8500.00.00"]),
        (8, [256 * (count + 1)]),
        (44, [f"{family}+C"]),
        (8, [layout.records, f"{layout.seconds:f}"]),
        (4, [count]),
        (16, [*names, f"{family} Annotations"]),
        (80, [sensor * eeg for eeg in is_eeg]),
        (8, [*map(as_ascii, signal.units), ""]),
        (8, [*survey.lows, -1, *survey.highs, 1]),
        (8, [-limit] * count + [limit - 1] * count),
        (80, [filters * eeg for eeg in is_eeg]),
        (8, [layout.samples] * (count - 1) + [math.ceil(width / sample_bytes)]),
        (32, [""] * count),
    ]
    text = "".join(str(value)[:size].ljust(size) for size, values in fields for value in values)
    return (b"0       " if sample_bytes == 2 else b"\xffBIOSEMI") + text.encode("ascii")
