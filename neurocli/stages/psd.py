"""The power spectrum of each window, or the mean of them all."""

from collections.abc import Iterator, Sequence

import numpy as np

from neurocli.errors import UsageError
from neurocli.records.samples import Array
from neurocli.records.types import Record
from neurocli.stages.choices import above_nyquist
from neurocli.stages.spectra import SpectrumStage


class Psd(SpectrumStage):
    command = "psd"

    def __init__(
        self,
        window: float = 2.0,
        hop: float = 1.0,
        segment: float = 2.0,
        band: tuple[float, float] | None = None,
        pick: Sequence[str] | None = None,
        summary: bool = False,
    ) -> None:
        super().__init__(window, hop, segment, pick)
        self._band, self._summary = band, summary
        self._windows = 0

    def prepare(self) -> dict[str, object]:
        low, high = self._band or (0.0, self.rate / 2)
        if high > self.rate / 2:
            raise above_nyquist(high, self.rate)
        self._kept = (self.frequencies >= low) & (self.frequencies <= high)
        if not self._kept.any():
            raise UsageError(
                "bad-band",
                f"{low:g}-{high:g} Hz lies between two frequencies, which are {1 / self.segment:g} Hz apart",
                "Widen --band, or lengthen --window and --segment.",
            )
        self._total = np.zeros((len(self.names), self._kept.sum()))
        self._counts = np.zeros(len(self.names), int)
        self._reasons: dict[str, str] = {}
        return {"band": [low, high], "unit": "uV^2/Hz"}

    def use(self, power: Array, bad: dict[str, str], stamp: Record) -> Iterator[Record]:
        if not self._summary:
            yield self._record(power[:, self._kept], bad, stamp)
            return
        self._total += power[:, self._kept]
        self._counts += [name not in bad for name in self.names]
        self._reasons |= bad
        self._windows, self._stamp = self._windows + 1, stamp

    def flush(self) -> Iterator[Record]:
        windows, self._windows = self._windows, 0
        if windows:
            counts = dict(zip(self.names, self._counts.tolist(), strict=True))
            bad = {name: self._reasons[name] for name, count in counts.items() if not count}
            mean = self._total / np.maximum(self._counts, 1)[:, None]
            yield {**self._record(mean, bad, self._stamp), "windows": windows, "counts": counts}

    def _record(self, power: Array, bad: dict[str, str], stamp: Record) -> Record:
        good = [name not in bad for name in self.names]
        rows = zip(self.names, power.tolist(), strict=True)
        return {
            "type": "psd",
            **stamp,
            "freqs": self.frequencies[self._kept].tolist(),
            "power": power[good].mean(0).tolist() if any(good) else None,
            "channels": {name: None if name in bad else row for name, row in rows},
            **({"bad": bad} if bad else {}),
        }
