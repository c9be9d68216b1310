"""The companion's look-ups give up soon, so that an answer begins soon. A slow machine can allow them more."""

import os

from neurocli.errors import UsageError
from neurocli.records.durations import parse_duration

_VARIABLE = "NEURO_LOOKUP_TIME"
_LONGEST_SECONDS = 3600.0


def patience(usual_seconds: float) -> float:
    try:
        allowed = parse_duration(os.environ.get(_VARIABLE) or 0)
    except UsageError as error:
        raise UsageError(error.code, f"{_VARIABLE}: {error.message}", error.hint) from None
    return min(max(usual_seconds, allowed), _LONGEST_SECONDS)
