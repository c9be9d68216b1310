"""What a user's own stage is written against: `Plugin` and `Window`. See: neuro help plugins"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from neurocli.records.samples import Array
from neurocli.stages.base import (
    Option,
)

__all__ = ["Option", "Plugin", "Window"]


@dataclass(frozen=True)
class Window:
    """A stretch of one stream. Its rows are always the stream's channels, in the same order."""

    samples: Array
    """Channels × samples, in the stream's unit (µV for EEG). A bad channel's row is NaN."""
    channels: list[str]
    rate: float
    t: float
    """Of the newest sample."""
    bad: dict[str, str] = field(default_factory=dict)
    """Why a channel has no signal: it is flat, railed or incomplete."""
    artifacts: dict[str, str] = field(default_factory=dict)
    """The channels that a blink, muscle or the like spoils, and which it is."""

    @property
    def good(self) -> Array:
        """Whether each row has signal: `window.samples[window.good]` has no NaN."""
        return np.array([name not in self.bad for name in self.channels])


class Plugin:
    """A stage of your own. Define `measure` for values, or `transform` for samples. The docstring is its help."""

    stream: ClassVar[str] = "eeg"
    window: ClassVar[float] = 2.0
    hop: ClassVar[float] = 0.5
    outputs: ClassVar[Sequence[str] | None] = None
    """The channels that `transform` gives, if not the stream's own."""
    baseline: Window | None = None
    """For `measure` and `reset`: the eyes-open rest of `neuro calibrate`, if there is one for this signal."""

    def reset(self) -> None:
        """Called before the first window, and after each break in the signal."""

    def measure(self, window: Window) -> Mapping[str, Any]:
        """Values by name: each a number, text or None, or an array with a number for each channel."""
        raise NotImplementedError

    def transform(self, chunk: Window) -> Array:
        """What takes the place of these samples, as channels × samples. Each sample comes once, in order."""
        raise NotImplementedError
