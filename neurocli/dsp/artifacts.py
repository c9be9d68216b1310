"""Blinks and muscle in a window of EEG."""

from neurocli.records.samples import Array


def find_artifacts(x: Array, rate: float, names: tuple[str, ...]) -> dict[int, str]:
    """The spoiled rows of `x` (channels × samples, µV, all finite), each with `blink` or `muscle`."""
    return {}
