"""Band power as integers from a fixed vocabulary, for sequence models."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from neurocli.dsp import spectrum
from neurocli.errors import UsageError
from neurocli.records.samples import Array
from neurocli.records.types import Stamp, unchecked
from neurocli.records.types import Tokens as TokensRecord
from neurocli.stages.base import PASS, PICK, Option, duration, names
from neurocli.stages.spectra import SpectrumStage

# Gamma ends below the mains, as in eeg-mcp's tokenizer, whose vocabulary this is.
BANDS = {**spectrum.BANDS, "gamma": (30.0, 45.0)}
MAX_LEVELS = 65536


@dataclass
class Tokens(SpectrumStage):
    """Turn band power into integers for a sequence model. The header has the vocabulary.

    The layout is that of eeg-mcp: token = (channel × bands + band) × levels + level, where the level is the
    band's power in dB, in equal steps from --floor to --ceiling. A bad channel's tokens are null.

    The bands are delta (1-4 Hz), theta (4-8), alpha (8-13), beta (13-30) and gamma (30-45), integrated over a
    Welch spectrum with 1 s segments, so they differ a little from those of `metrics`. The default scale ends
    at 100 µV²: raise --ceiling to tell strong rhythms apart.

    Examples:
      neuro stream --for 5s | neuro tokens --bands theta,alpha --levels 16 --ceiling 40
      neuro filter sample.jsonl | neuro tokens --flat | jq 'select(.type == "tokens") | .tokens[]'
    """

    window: float = duration("1s", "How much EEG each record looks at.")
    hop: float = duration("0.5s", "The time from one record to the next.")
    levels: int = Option(8, "Steps of power for each channel and band.", "N", within=(2, MAX_LEVELS))
    floor: float = Option(-20.0, "Where the lowest step begins; 0 is 1 µV².", "DB")
    ceiling: float = Option(20.0, "Where the highest step ends.", "DB")
    bands: Sequence[str] | None = names("Only these bands, like theta,alpha.")
    pick: Sequence[str] | None = PICK
    flat: bool = Option(False, "One list a window, not one for each channel.")
    pass_all: bool = PASS

    command = "tokens"
    segment = 1.0
    writes = ("tokens",)
    agent_may_set = "window hop levels floor ceiling bands pick flat pass"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not -math.inf < self.floor < self.ceiling < math.inf:
            raise UsageError("usage", "--floor must be below --ceiling", "Give both in dB, like -20 and 20.")

    def prepare(self) -> dict[str, object]:
        bands = self._bands()
        f = self.frequencies
        self._within = [(f >= low) & (f <= high) for low, high in bands.values()]
        slots = len(self.names) * len(bands)
        self._first_tokens = np.arange(slots).reshape(len(self.names), -1) * self.levels
        return {
            "vocabulary": slots * self.levels,
            "channels": self.names,
            "bands": list(bands),
            "edges": [list(edges) for edges in bands.values()],
            "levels": self.levels,
            "db_floor": self.floor,
            "db_ceiling": self.ceiling,
            "layout": "(channel * bands + band) * levels + level",
            "flat": self.flat,
        }

    def _bands(self) -> dict[str, tuple[float, float]]:
        possible = [name for name, (_, high) in BANDS.items() if high <= self.rate / 2]
        chosen = self.bands or possible or list(BANDS)
        for name in chosen:
            if name not in possible:
                too_high = f"{name} reaches above the Nyquist frequency, {self.rate / 2:g} Hz"
                raise UsageError(
                    "bad-band",
                    too_high if name in BANDS else f"there is no band {name!r}",
                    f"Use any of: {', '.join(possible)}." if possible else "Use EEG at 8 Hz or more.",
                )
        return {name: BANDS[name] for name in chosen}

    def use(self, power: Array, bad: dict[str, str], stamp: Stamp) -> Iterator[TokensRecord]:
        areas = [_trapezoid(power[:, within], self.frequencies[1]) for within in self._within]
        decibels = 10 * np.log10(np.maximum(np.stack(areas, axis=1), 1e-300))
        floor, ceiling = self.floor, self.ceiling
        levels = np.clip(np.floor((decibels - floor) / (ceiling - floor) * self.levels), 0, self.levels - 1)
        rows = zip(self.names, (self._first_tokens + levels.astype(int)).tolist(), strict=True)
        grouped = [[None] * len(row) if name in bad else row for name, row in rows]
        tokens = [token for row in grouped for token in row] if self.flat else grouped
        yield {"type": "tokens", **stamp, "tokens": tokens, **unchecked({"bad": bad} if bad else {})}


def _trapezoid(rows: Array, step: float) -> Array:
    area: Array = (rows[:, 1:] + rows[:, :-1]).sum(1) * step / 2
    return area
