"""The streams of an XDF file as pyxdf loads them, on the recorder's clock."""

import io
import logging
import warnings
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pyxdf

from neurocli.errors import NeuroError
from neurocli.formats.binary.files import damaged
from neurocli.records.checks import MAX_RATE, MAX_TIME, MIN_RATE
from neurocli.records.notices import Warn
from neurocli.records.samples import Array

MAX_BYTES = 2**30  # pyxdf holds the whole file in memory


@dataclass(eq=False)
class Stream:
    id: str
    name: str
    type: str
    rate: float
    stamps: Array
    values: Any
    """Samples × channels: an array of numbers, or lists of text."""
    channels: list[dict[str, str]]

    @property
    def is_signal(self) -> bool:
        return isinstance(self.values, np.ndarray) and MIN_RATE <= self.rate <= MAX_RATE


class _Complaints(logging.Handler):
    heard = False

    def emit(self, record: logging.LogRecord) -> None:
        self.heard |= record.levelno >= logging.ERROR


def load_streams(file: Path, shown_as: Path, warn: Warn) -> tuple[list[Stream], float | None]:
    """The streams that have samples, and the Unix time at which recording began if the file says."""
    if file.stat().st_size > MAX_BYTES:
        raise NeuroError(
            "too-large",
            f"{shown_as} is over {MAX_BYTES >> 30} GiB, the limit for XDF",
            "Convert it to EDF or FIF, which have no limit.",
        )
    logger, complaints = logging.getLogger("pyxdf"), _Complaints()
    logger.addHandler(complaints)
    try:
        with warnings.catch_warnings(action="ignore"), file.open("rb") as opened:
            whole = _whole_chunks(opened)
            loaded, header = pyxdf.load_xdf(whole, dejitter_timestamps=False)
        streams = [_stream(stream) for stream in loaded if len(stream["time_stamps"])]
    except Exception as error:
        raise damaged(shown_as, error) from error
    finally:
        logger.removeHandler(complaints)
    if complaints.heard or whole is not opened:
        warn(f"{shown_as} is cut short or damaged; read what is whole")
    return streams, _date(header)


def _whole_chunks(file: Any) -> Any:
    """The file without a last chunk that is cut, on which pyxdf would fail or invent zeros."""
    size, position = file.seek(0, 2), 4
    while position < size:
        file.seek(position)
        width = file.read(1)[0]
        if width not in (1, 4, 8):  # damage in the middle, which pyxdf skips
            break
        end = position + 1 + width + int.from_bytes(file.read(width), "little")
        if end > size:
            file.seek(0)
            return io.BytesIO(file.read(position))
        position = end
    file.seek(0)
    return file


def _child(node: Any, *names: str) -> Any:
    for name in names:
        node = (node.get(name) or [None])[0] if isinstance(node, dict) else None
    return node


def _text(node: Any, name: str) -> str:
    value = _child(node, name)
    return value.strip() if isinstance(value, str) else ""


def _stream(loaded: dict[str, Any]) -> Stream:
    info, stamps = loaded["info"], np.asarray(loaded["time_stamps"], np.float64)
    if not (np.abs(stamps) < MAX_TIME / 1000).all():
        raise ValueError(f"stream {_text(info, 'name')!r} has timestamps that are not times")
    listing = _child(info, "desc", "channels")
    described = listing.get("channel", []) if isinstance(listing, dict) else []
    count = len(loaded["time_series"][0])
    channels = [
        {key: _text(channel, key) for key in ("label", "unit", "type")}
        for channel in [*described, *[None] * count][:count]
    ]
    name, kind, rate = _text(info, "name"), _text(info, "type"), float(_text(info, "nominal_srate"))
    return Stream(str(info["stream_id"]), name, kind.lower(), rate, stamps, loaded["time_series"], channels)


def _date(header: Any) -> float | None:
    with suppress(ValueError):
        date = datetime.fromisoformat(_text(header and header.get("info"), "datetime"))
        return date.replace(tzinfo=date.tzinfo or UTC).timestamp()
    return None
