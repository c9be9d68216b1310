"""An example plugin. Copy it into the plugins folder of neuro's home, and run: neuro line-length"""

import numpy as np

from neurocli.stages.plugins import Option, Plugin, Window


class LineLength(Plugin):
    """How far the trace travels, in µV a second."""

    window = 1.0
    relative = Option(False, "Divide by each channel's standard deviation.")

    def measure(self, window: Window) -> dict[str, object]:
        length = np.abs(np.diff(window.samples)).mean(axis=1) * window.rate
        if self.relative:
            length /= window.samples.std(axis=1)
        return {"line_length": length}
