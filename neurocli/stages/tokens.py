"""Band power as integers from a fixed vocabulary, for sequence models."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from neurocli.dsp import spectrum
from neurocli.errors import UsageError
from neurocli.records.samples import Array
from neurocli.records.types import Record
from neurocli.stages.spectra import SpectrumStage

# Gamma ends below the mains, as in eeg-mcp's tokenizer, whose vocabulary this is.
BANDS = {**spectrum.BANDS, "gamma": (30.0, 45.0)}
MAX_LEVELS = 65536
_SEGMENT_SECONDS = 1.0


class Tokens(SpectrumStage):
    command = "tokens"

    def __init__(
        self,
        window: float = 1.0,
        hop: float = 0.5,
        levels: int = 8,
        decibels: tuple[float, float] = (-20.0, 20.0),
        bands: Sequence[str] | None = None,
        pick: Sequence[str] | None = None,
        flat: bool = False,
    ) -> None:
        super().__init__(window, hop, _SEGMENT_SECONDS, pick)
        if not 2 <= levels <= MAX_LEVELS:
            raise UsageError("usage", f"--levels cannot be {levels}", f"Use 2 to {MAX_LEVELS}.")
        if not -math.inf < decibels[0] < decibels[1] < math.inf:
            raise UsageError("usage", "--floor must be below --ceiling", "Give both in dB, like -20 and 20.")
        self._levels, self._decibels, self._asked, self._flat = levels, decibels, bands, flat

    def prepare(self) -> dict[str, object]:
        bands = self._bands()
        f = self.frequencies
        self._within = [(f >= low) & (f <= high) for low, high in bands.values()]
        slots = len(self.names) * len(bands)
        self._first_tokens = np.arange(slots).reshape(len(self.names), -1) * self._levels
        return {
            "vocabulary": slots * self._levels,
            "channels": self.names,
            "bands": list(bands),
            "edges": [list(edges) for edges in bands.values()],
            "levels": self._levels,
            "db_floor": self._decibels[0],
            "db_ceiling": self._decibels[1],
            "layout": "(channel * bands + band) * levels + level",
            "flat": self._flat,
        }

    def _bands(self) -> dict[str, tuple[float, float]]:
        possible = [name for name, (_, high) in BANDS.items() if high <= self.rate / 2]
        chosen = self._asked or possible or list(BANDS)
        for name in chosen:
            if name not in possible:
                too_high = f"{name} reaches above the Nyquist frequency, {self.rate / 2:g} Hz"
                raise UsageError(
                    "bad-band",
                    too_high if name in BANDS else f"there is no band {name!r}",
                    f"Use any of: {', '.join(possible)}." if possible else "Use EEG at 8 Hz or more.",
                )
        return {name: BANDS[name] for name in chosen}

    def use(self, power: Array, bad: dict[str, str], stamp: Record) -> Iterator[Record]:
        areas = [_trapezoid(power[:, within], self.frequencies[1]) for within in self._within]
        decibels = 10 * np.log10(np.maximum(np.stack(areas, axis=1), 1e-300))
        floor, ceiling = self._decibels
        levels = np.clip(np.floor((decibels - floor) / (ceiling - floor) * self._levels), 0, self._levels - 1)
        rows = zip(self.names, (self._first_tokens + levels.astype(int)).tolist(), strict=True)
        grouped = [[None] * len(row) if name in bad else row for name, row in rows]
        tokens = [token for row in grouped for token in row] if self._flat else grouped
        yield {"type": "tokens", **stamp, "tokens": tokens, **({"bad": bad} if bad else {})}


def _trapezoid(rows: Array, step: float) -> Array:
    area: Array = (rows[:, 1:] + rows[:, :-1]).sum(1) * step / 2
    return area
