"""Where reports are kept in the home, and which of them tell of a session."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from neurocli import config

_FOLDER = "reports"
_SIDS_IN_A_NAME = 2


def slug(text: str) -> str:
    """Safe as part of a file's name."""
    return re.sub(r"[^A-Za-z0-9]+", "-", text).strip("-")[-40:].strip("-") or "data"


def home_report(sids: Sequence[str]) -> Path:
    named = "-".join(map(slug, sids[:_SIDS_IN_A_NAME])) + "-and-more" * (len(sids) > _SIDS_IN_A_NAME)
    return config.folder(_FOLDER) / f"{time.strftime('%Y%m%d-%H%M%S')}-{named}.html"


def sessions_line(sids: Sequence[str]) -> str:
    """A report's first line. A week's sessions would not fit in its name."""
    return f"<!doctype html><!-- sessions: {' '.join(map(slug, sids))} -->"


def reports_of(sid: str) -> list[Path]:
    found = []
    for path in sorted((config.home() / _FOLDER).glob("*.html")):
        with suppress(OSError), path.open("rb") as file:
            line = file.readline(1 << 20).decode(errors="replace")
            if line.startswith(sessions_line([]).removesuffix(" -->")) and slug(sid) in line.split():
                found.append(path)
    return found
