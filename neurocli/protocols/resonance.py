"""Keeps each person's best breathing rate between runs."""

import contextlib
from pathlib import Path

from neurocli import config
from neurocli.errors import NeuroError
from neurocli.records.files import replace_file
from neurocli.records.notices import warn

_SLOWEST, _FASTEST = 1.0, 120.0


def _path(subject: str | None) -> Path:
    return config.home() / "resonance" / f"{subject or '_'}.txt"  # no subject's name begins with "_"


def stored_rate(subject: str | None) -> float | None:
    with contextlib.suppress(OSError, ValueError):
        if _SLOWEST <= (rate := float(_path(subject).read_text(encoding="utf-8"))) <= _FASTEST:
            return rate
    return None


def store_rate(subject: str | None, rate: float) -> None:
    try:
        config.folder("resonance")
        replace_file(_path(subject), f"{rate:g}\n".encode())
    except NeuroError as error:
        warn(f"your best breathing rate is not kept: {error}")
