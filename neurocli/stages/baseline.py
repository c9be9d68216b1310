"""A person's stored baseline, one for each montage. The simulator's is kept apart from any person's."""

import math
import shlex
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zlib import crc32

from neurocli import config
from neurocli.errors import NeuroError, file_error
from neurocli.records.codec import decode, encode
from neurocli.records.files import replace_file
from neurocli.records.types import Record, is_number

BASELINE_VERSION = 1
_LEAST_SPREAD = 0.25  # of log-odds: a very steady calibration must not make a score jumpy

Stats = Mapping[str, Mapping[str, Any]]
"""By channel ('' is overall), then by metric: [mean, standard deviation]."""


@dataclass(frozen=True)
class Baseline:
    created: float
    values: Stats
    """Of each metric at rest with eyes open, as `metrics` gives it once this baseline is in use."""
    log_odds: Stats
    """Of each score, before any baseline."""

    @property
    def date(self) -> str:
        return time.strftime("%Y-%m-%d %H:%M", time.localtime(self.created))

    def recentred(self, key: str, channel: str | None, log_odds: float) -> float:
        mean, spread = self.log_odds.get(channel or "", {}).get(key, (0.0, 1.0))
        return float((log_odds - mean) / max(spread, _LEAST_SPREAD))

    def z(self, key: str, channel: str | None, value: float) -> float | None:
        mean, spread = self.values.get(channel or "", {}).get(key, (0.0, 0.0))
        return (value - mean) / spread if spread > 0 and math.isfinite(value) else None


def subject_folder(subject: str | None) -> Path:
    return config.subject_folder("baselines", subject)


def subject_of(folder: Path) -> str | None:
    return None if folder.name == config.NOBODY else folder.name


def baseline_path(header: Record, subject: str | None) -> Path:
    montage = crc32("\n".join(sorted(header["streams"]["eeg"]["channels"])).encode())
    name = f"{'sim-' if header.get('simulated') else ''}{montage:08x}.json"
    return subject_folder(subject or header.get("subject")) / name


def load_baseline(header: Record, subject: str | None = None) -> Baseline | None:
    if "eeg" not in header["streams"]:
        return None
    stored = _read(baseline_path(header, subject))
    return Baseline(stored["created"], stored["values"], stored["log_odds"]) if stored else None


def describe(path: Path) -> Record:
    """What a calibration found, without its tables."""
    found = {
        key: value for key, value in (_read(path) or {}).items() if key not in ("values", "log_odds", "v")
    }
    return {"type": "baseline", "subject": subject_of(path.parent), **found, "path": str(path)}


def reset_command(path: Path) -> str:
    """Names the subject, since a bare --reset would remove someone else's baselines."""
    subject = subject_of(path.parent)
    return "neuro calibrate --reset" + (f" --subject {shlex.quote(subject)}" if subject else "")


def _read(path: Path) -> Record | None:
    try:
        stored = decode(path.read_bytes())
        if not 0 <= stored["created"] < 1e11:
            raise ValueError("it has no date")
        if stored["v"] > BASELINE_VERSION:
            raise ValueError("it is from a newer neuro")
        for stats in (stored["values"], stored["log_odds"]):
            if not all(
                is_number(m) and is_number(sd) for by_key in stats.values() for m, sd in by_key.values()
            ):
                raise ValueError("it holds something other than numbers")
        return stored
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise NeuroError(
            "bad-baseline",
            f"cannot use the baseline {path}: {error}",
            f"Run neuro calibrate again, or remove it with: {reset_command(path)}",
        ) from error


def save_baseline(header: Record, subject: str | None, baseline: Baseline, findings: Record) -> Path:
    path = baseline_path(header, subject)
    config.folder("baselines")
    stored = {**findings, "type": "baseline", "v": BASELINE_VERSION, **vars(baseline)}
    try:
        path.parent.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise file_error(path, error, "write") from error
    replace_file(path, encode(stored))
    return path
