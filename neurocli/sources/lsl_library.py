"""Loads liblsl for everything that speaks Lab Streaming Layer, and relates its clock to Unix time."""

import time
from typing import Any

from neurocli.errors import NeuroError, missing_extra


def load_pylsl(purpose: str = "Lab Streaming Layer") -> Any:
    try:
        import pylsl
    except ImportError as error:
        raise missing_extra("lsl", purpose) from error
    except (RuntimeError, OSError) as error:
        raise NeuroError(
            "no-liblsl",
            "pylsl cannot load the liblsl library",
            "Install it (conda install -c conda-forge liblsl, or brew install labstreaminglayer/tap/lsl), "
            "or set PYLSL_LIB to its path.",
        ) from error
    return pylsl


def unix_offset() -> float:
    """Unix time less LSL's, from the reading that was least interrupted."""
    clock = load_pylsl().local_clock
    readings = [(clock(), time.time(), clock()) for _ in range(3)]
    before, unix, after = min(readings, key=lambda reading: reading[2] - reading[0])
    return float(unix - (before + after) / 2)
