"""Metrics of the heart and the head."""

from collections.abc import Sequence

from neurocli.records.types import Record
from neurocli.stages.metrics.metric import Metric, MissingError

METRICS: list[Metric] = []


class Body:
    """Follows the PPG, ECG and motion streams, to answer for any time that the windows reach."""

    def __init__(self, streams: Record, clock: str, keys: Sequence[str]) -> None:
        """`clock` is the stream whose windows set the times asked for; `keys` are the metrics wanted."""

    @staticmethod
    def clock_stream(streams: Record) -> str | None:
        """The stream that keeps time when there is no EEG."""
        return next((name for name in ("ecg", "ppg", "motion") if name in streams), None)

    def feed(self, chunk: Record) -> None:
        """Takes a chunk of any stream."""

    def reset(self, stream: str) -> None:
        """There is a gap in that stream."""

    def has_reached(self, t: float) -> bool:
        """Whether every sample has come that `value` would use for times up to `t`."""
        return True

    def value(self, key: str, t: float) -> float:
        raise MissingError("it needs PPG or ECG")
