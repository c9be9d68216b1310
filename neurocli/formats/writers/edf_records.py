"""How an EDF file is cut into data records, and how its annotations are shared among them."""

import math
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from neurocli.formats.writers.signals import Annotation
from neurocli.formats.writers.text import one_line
from neurocli.records.notices import Warn

MAX_TEXT_BYTES = 512  # every record is as wide as the longest annotation, and EDFlib reads no more than this
_FEWEST_SAMPLES = 4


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
