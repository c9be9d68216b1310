"""The power spectrum of each window, or the mean of the clean ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from neurocli.dsp import mains
from neurocli.dsp.artifacts import NO_LOSS, find_artifacts
from neurocli.errors import UsageError
from neurocli.formats.options import microvolts_per_unit
from neurocli.records.blocks import as_lasted, block_ends, ended_by
from neurocli.records.notices import warn
from neurocli.records.samples import Array
from neurocli.records.types import MIN_EEG_RATE, Label, Record, Stamp, is_a, is_number, unchecked
from neurocli.records.types import Psd as PsdRecord
from neurocli.stages.base import PASS, PICK, Option, duration
from neurocli.stages.choices import above_nyquist, parse_band
from neurocli.stages.lowpassed import muscle_losses
from neurocli.stages.spectra import SpectrumStage

_MOST_LABELS = 200


class _Mean:
    """Sums of the clean windows, then of those with a blink or muscle."""

    def __init__(self, channels: int, frequencies: int) -> None:
        self.totals, self.counts = np.zeros((2, channels, frequencies)), np.zeros((2, channels), int)
        self.windows = 0
        self.stamp: Stamp = {"t": 0.0}


@dataclass
class Psd(SpectrumStage):
    """Measure the power spectrum of each channel, in µV²/Hz. A bad channel gives null.

    It uses Welch's method, with half-overlapping Hann segments. Averages leave out windows with a blink or
    muscle; a channel that has one in every window is averaged anyway, and named in `artifacts`. A label with
    no duration lasts until the next, and one that arrives late counts from its arrival.

    Examples:
      neuro psd sample.jsonl --summary --band 1-45 --text
      neuro psd sample.jsonl --by label --band 1-45 --text
      neuro stream --for 5s | neuro psd --pick TP9 | jq -c --unbuffered '.power // empty'
    """

    window: float = duration("2s", "How much EEG each spectrum looks at.")
    hop: float = duration("1s", "The time from one spectrum to the next.")
    segment: float = duration("2s", "Welch's segments: 2s resolves 0.5 Hz.")
    band: tuple[float, float] | None = Option(None, "Only these frequencies, in Hz.", "LO-HI", parse_band)
    pick: Sequence[str] | None = PICK
    summary: bool = Option(False, "One mean spectrum, at the end or on Ctrl-C.")
    by: str | None = Option(
        None, "One mean spectrum for each label, of the windows that lie within it.", "label"
    )
    pass_all: bool = PASS

    command = "psd"
    writes = ("psd",)
    agent_may_set = "window hop segment band pick summary by pass"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.by not in (None, "label"):
            raise UsageError("usage", f"--by cannot be {self.by!r}", "Use --by label.")
        self.summary = self.summary or bool(self.by)
        self._means: dict[str | None, _Mean] = {}
        self._labels: list[Record] = []
        self._texts: set[str] = set()

    def start(self, header: Record) -> Record:
        described = super().start(header)
        self._scale = microvolts_per_unit(header["streams"]["eeg"])
        self._losses = muscle_losses(header) if self.summary else NO_LOSS
        return described

    def prepare(self) -> dict[str, object]:
        low, high = self.band or (0.0, self.rate / 2)
        if high > self.rate / 2:
            raise above_nyquist(high, self.rate)
        self._kept = (self.frequencies >= low) & (self.frequencies <= high)
        if not self._kept.any():
            raise UsageError(
                "bad-band",
                f"{low:g}-{high:g} Hz lies between two frequencies, which are {1 / self.segment:g} Hz apart",
                "Widen --band, or lengthen --window and --segment.",
            )
        self._artifacts: dict[str, str] = {}
        self._spoiled = np.zeros(len(self.names), int)
        self._reasons: dict[str, str] = {}
        return {"band": [low, high], "unit": "uV^2/Hz"}

    def look_at(self, samples: Array, bad: dict[str, str]) -> None:
        names = tuple(name for name in self.names if name not in bad)
        if self.summary and names and self.rate >= MIN_EEG_RATE:
            x, _ = mains.removed(samples[[name in names for name in self.names]] * self._scale, self.rate)
            found = {
                names[row]: kind for row, kind in find_artifacts(x, self.rate, names, self._losses).items()
            }
            self._spoiled = np.array([name in found for name in self.names], int)
            self._artifacts |= found

    def use(self, power: Array, bad: dict[str, str], stamp: Stamp) -> Iterator[Record]:
        if not self.summary:
            yield self._record(power[:, self._kept], bad, stamp)
            return
        self._reasons |= bad
        rows = self._spoiled, np.arange(len(self.names))
        for label in self._labels_over(stamp["t"]) if self.by else [None]:
            if label not in self._means:
                if len(self._means) >= _MOST_LABELS:
                    raise UsageError("too-large", f"there are over {_MOST_LABELS} labels", "Leave out --by.")
                self._means[label] = _Mean(*power[:, self._kept].shape)
            mean = self._means[label]
            mean.totals[rows] += power[:, self._kept]
            mean.counts[rows] += [name not in bad for name in self.names]
            mean.windows, mean.stamp = mean.windows + 1, stamp

    def feed(self, record: Record) -> Iterator[Record]:
        if self.by and is_a(record, Label) and is_number(t := record.get("t")):
            self._labels.append({**record, "t": t})
            if len(self._texts) < _MOST_LABELS:
                self._texts.add(str(record.get("text")))
        return super().feed(record)

    def _labels_over(self, t: float) -> set[str | None]:
        """Those that cover the whole of the window whose last sample is at `t`. Those that are over are dropped."""
        labels = as_lasted(sorted(self._labels, key=lambda label: label["t"]))
        self._labels = [label for label, end in zip(labels, block_ends(labels), strict=True) if end > t]
        first = t - self.window + 1.5 / self.rate
        return {
            str(label.get("text")) for label in self._labels if label["t"] <= first and not ended_by(label)
        }

    def flush(self) -> Iterator[Record]:
        means, self._means = self._means, {}
        if self._produced:
            self._labels = []
        if self.by and self._produced and not means:
            warn(f"no {self.window:g} s window lies within a label, so there is no spectrum")
        elif means and (brief := sorted(self._texts - means.keys())):
            warn(f"no {self.window:g} s window lies within {', '.join(map(repr, brief[:8]))}: left out")
        if means:
            self._texts = set()
        for label in sorted(means, key=str):
            mean = means[label]
            # What spoils every window is no passing artefact, and may be just what is being looked for.
            rows = (mean.counts[0] == 0).astype(int), np.arange(len(self.names))
            counts = dict(zip(self.names, mean.counts[rows].tolist(), strict=True))
            bad = {name: self._reasons[name] for name, count in counts.items() if not count}
            power = mean.totals[rows] / np.maximum(mean.counts[rows], 1)[:, None]
            record = {**self._record(power, bad, mean.stamp), "windows": mean.windows, "counts": counts}
            spoiled = zip(self.names, rows[0], strict=True)
            artifacts = {name: self._artifacts[name] for name, always in spoiled if always and counts[name]}
            yield (
                record
                | ({"artifacts": artifacts} if artifacts else {})
                | ({"label": label} if self.by else {})
            )

    interrupted = flush

    def _record(self, power: Array, bad: dict[str, str], stamp: Stamp) -> PsdRecord:
        good = [name not in bad for name in self.names]
        rows = zip(self.names, power.tolist(), strict=True)
        return {
            "type": "psd",
            **stamp,
            "freqs": self.frequencies[self._kept].tolist(),
            "power": power[good].mean(0).tolist() if any(good) else None,
            "channels": {name: None if name in bad else row for name, row in rows},
            **unchecked({"bad": bad} if bad else {}),
        }
