"""BrainVision's pauses, which show only in the dates of its New Segment markers. MNE drops those dates."""

import re
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from neurocli.formats.binary.files import companion

_NEW_SEGMENT = re.compile(rb"^Mk\d+=New Segment,[^,\n]*,(\d{1,12}),\d*,\d*,(\d{20})", re.MULTILINE)
_MARKER_FILE = re.compile(rb"^MarkerFile=([^\r\n]+)", re.MULTILINE)


class Segment(NamedTuple):
    first: int
    """The index of its first sample in the file."""
    skipped: int
    """The samples not taken in all the pauses before it."""


def read_segments(header: Path, rate: float, length: int) -> list[Segment]:
    segments = [Segment(0, 0)]
    previous: tuple[int, datetime] | None = None
    for position, stamp in _NEW_SEGMENT.findall(_markers(header)):
        try:
            first, date = int(position) - 1, datetime.strptime(stamp.decode(), "%Y%m%d%H%M%S%f")
        except ValueError:  # zeros stand for no date
            continue
        if previous and max(previous[0], segments[-1].first) < first < length:
            lost = round((date - previous[1]).total_seconds() * rate) - (first - previous[0])
            if lost > 0:
                segments.append(Segment(first, segments[-1].skipped + lost))
        previous = first, date
    return segments


def _markers(header: Path) -> bytes:
    named = _MARKER_FILE.search(header.read_bytes())
    path = header.parent / named[1].decode(errors="replace").strip() if named else None
    found = path if path and path.is_file() else companion(header, ".vmrk")
    return found.read_bytes() if found else b""
