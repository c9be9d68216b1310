"""What a bridge may pass on of a `metrics` record."""

from neurocli.records.types import NOT_METRICS, Record, is_number
from neurocli.stages.fields import is_spoiled

LARGEST = 3e38  # both protocols carry float32


def overall_values(record: Record) -> dict[str, float | None]:
    """None where a value is null or spoiled."""
    return {
        key: value if fits(value) and not is_spoiled(record, (key,)) else None
        for key, value in record.items()
        if key not in NOT_METRICS and (value is None or is_number(value))
    }


def channel_values(record: Record) -> dict[tuple[str, str], float]:
    """Only the clean ones, by channel and key."""
    channels = record.get("channels")
    return {
        (channel, key): value
        for channel, values in (channels.items() if isinstance(channels, dict) else ())
        if isinstance(values, dict) and values.get("artifact") is not True
        for key, value in values.items()
        if fits(value)
    }


def fits(value: object) -> bool:
    return is_number(value) and abs(value) < LARGEST
