"""What every opened recording offers, whatever its format."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from neurocli.records.notices import Warn
from neurocli.records.types import Record


class Recording(ABC):
    format: str
    header: Record
    start: float
    """Data-clock time of the beginning: Unix time, or 0 if the file does not say."""
    duration: float | None = None
    """Seconds, if that is known without reading to the end."""

    def __init__(self) -> None:
        self.warnings: list[str] = []
        self.measured_rates: dict[str, float] = {}
        """By stream, from the file's timestamps if it has any. Complete once `records` has been read."""
        self._tell: Warn | None = None

    @abstractmethod
    def records(self, offset: float = 0.0) -> Iterator[Record]:
        """Everything after the header in order of time, read in blocks. Chunks carry `t` and `n`.

        A reader may leave out the first `offset` seconds, if that is quicker than reading them.
        """

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
            if self._tell:
                self._tell(message)

    def on_warning(self, tell: Warn) -> None:
        """Has `tell` hear of each warning so far, and of each to come."""
        self._tell = tell
        for message in self.warnings:
            tell(message)
