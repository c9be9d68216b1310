"""A person's stored baseline, one for each montage. The simulator's is kept apart from any person's."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zlib import crc32

from neurocli import config
from neurocli.errors import NeuroError, file_error
from neurocli.records.codec import decode, encode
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

    def recentred(self, key: str, channel: str | None, log_odds: float) -> float:
        mean, spread = self.log_odds.get(channel or "", {}).get(key, (0.0, 1.0))
        return float((log_odds - mean) / max(spread, _LEAST_SPREAD))

    def z(self, key: str, channel: str | None, value: float) -> float | None:
        mean, spread = self.values.get(channel or "", {}).get(key, (0.0, 0.0))
        return (value - mean) / spread if spread > 0 and math.isfinite(value) else None


def baseline_path(header: Record, subject: str | None) -> Path:
    person = config.subject(subject or header.get("subject")) or "_default"
    montage = crc32("\n".join(sorted(header["streams"]["eeg"]["channels"])).encode())
    return (
        config.home()
        / "baselines"
        / person
        / f"{'sim-' if header.get('simulated') else ''}{montage:08x}.json"
    )


def load_baseline(header: Record, subject: str | None = None) -> Baseline | None:
    if "eeg" not in header["streams"]:
        return None
    path = baseline_path(header, subject)
    try:
        stored = decode(path.read_bytes())
        if stored["v"] > BASELINE_VERSION:
            raise ValueError("it is from a newer neuro")
        for stats in (stored["values"], stored["log_odds"]):
            if not all(
                is_number(m) and is_number(sd) for by_key in stats.values() for m, sd in by_key.values()
            ):
                raise ValueError("it holds something other than numbers")
        return Baseline(stored["created"], stored["values"], stored["log_odds"])
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise NeuroError(
            "bad-baseline",
            f"cannot use the baseline {path}: {error}",
            "Run neuro calibrate again, or add --no-baseline.",
        ) from error


def save_baseline(header: Record, subject: str | None, baseline: Baseline, findings: Record) -> Path:
    path = baseline_path(header, subject)
    config.folder("baselines")
    stored = {**findings, "type": "baseline", "v": BASELINE_VERSION, **vars(baseline)}
    partial = path.with_suffix(f".{os.getpid()}.part")
    try:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        partial.write_bytes(encode(stored))
        partial.replace(path)
    except OSError as error:
        raise file_error(path, error, "write") from error
    return path
