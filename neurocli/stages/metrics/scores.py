"""Scores from 0 to 1. Each is a ratio put through a logistic curve, not a reading of a mind.

The midpoint of `stress` is that of people at rest (Zyma et al. 2019, ODC-By 1.0).
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from neurocli.dsp.ratios import CALIBRATED_STEEPNESS, RATIOS, WORK, BandRatio, logistic, logit
from neurocli.dsp.slices import POWERS, CleanSlices
from neurocli.records.samples import Array
from neurocli.stages.metrics.frame import Block, Frame, Layout, Metric, MissingError
from neurocli.stages.metrics.readings import ARTIFACT, Readings, can_be_held

NOT_CALIBRATED = "its electrodes had no clean signal in the calibration: run neuro calibrate"
_USUAL_HR, _USUAL_RMSSD = 78.0, 35.0


def _metric(ratio: BandRatio) -> Metric:
    exponent = "" if ratio.steepness == 1 else f"^{ratio.steepness:g}"
    return Metric(
        ratio.key,
        None,
        f"s / (s + 1), with s = (r / {ratio.usual:g}){exponent} and r = {ratio.ratio}",
        "score",
        "0–1",
        ratio.source,
        per_channel=not ratio.needs,
        region="all" if ratio.needs else next(iter(ratio.terms)),
        needs=ratio.needs,
        min_window=1.0,
        band=(20.0, 30.0),
        contrast=ratio.contrast,
    )


def _stress(frame: Frame) -> float:
    try:
        rate, variability = (frame.body.value(key, frame.t) for key in ("hr", "rmssd"))
    except MissingError as missing:
        raise MissingError(f"the heart is not measured: {missing}") from None
    return logistic(3 * math.log(rate / _USUAL_HR) - 0.5 * math.log(max(variability, 1.0) / _USUAL_RMSSD))


STRESS = Metric(
    "stress",
    None,
    f"s / (s + 1), with s = (hr / {_USUAL_HR:g})³ / √(rmssd / {_USUAL_RMSSD:g}); exercise raises it too",
    "score",
    "0–1",
    "after Kim 2018",
    per_channel=False,
    single=_stress,
    needs="30 s of ECG or PPG, or a headset's own stress",
    streams=("ecg", "ppg"),
    slow="heart",
    contrast=WORK,
)
METRICS = [*map(_metric, RATIOS.values()), STRESS]


@dataclass(frozen=True)
class Midpoints:
    """What a baseline says is usual for one person: the scores are 0.5 there."""

    log_powers: Mapping[str, Sequence[float]]
    """The mean of each of `POWERS`, for each channel that had clean signal."""
    stress: float | None
    """As log-odds."""

    def stress_of(self, uncalibrated: float) -> float:
        return uncalibrated if self.stress is None else logistic(logit(uncalibrated) - self.stress)


class BandScores:
    """The scores that come from the EEG of one stream."""

    def __init__(
        self,
        keys: Sequence[str],
        layout: Layout,
        window: float,
        losses: tuple[float, ...],
        midpoints: Midpoints | None,
    ) -> None:
        self._layout, self._rest = layout, None
        if midpoints:
            unknown = [math.nan] * len(POWERS)
            self._rest = np.array([midpoints.log_powers.get(name, unknown) for name in layout.names]).T
        self._ratios = [RATIOS[key] for key in keys]
        self._slices = CleanSlices(len(layout.names), layout.rate, window, losses)
        self._terms = [
            (ratio, region, [ratio.steepness * exponents.get(name, 0) for name in POWERS])
            for ratio in self._ratios
            for region, exponents in ratio.terms.items()
        ]
        self._exponents = np.array([exponents for _, _, exponents in self._terms])
        self._usual = [ratio.steepness * math.log(ratio.usual) for ratio in self._ratios]
        self._per_channel = [index for index, term in enumerate(self._terms) if not term[0].needs]
        self._keys = [self._terms[index][0].key for index in self._per_channel]
        self._channel_usual = np.array(
            [RATIOS[key].steepness * math.log(RATIOS[key].usual) for key in self._keys]
        ).reshape(-1, 1)
        self.log_powers: Array = np.empty(0)

    def reset(self) -> None:
        self._slices.reset()

    def is_due(self, n: int) -> bool:
        return self._slices.is_due(n)

    def bridged(self, frame: Frame) -> list[str]:
        """The scores whose electrodes are spoiled just now, and which thus rest on the seconds before."""
        hit = set()
        for region in {region for _, region, _ in self._terms}:
            in_use = [name for name in self._layout.regions[region] if name not in frame.left_out]
            count = sum(name in frame.artifacts for name in in_use)
            if count and not can_be_held(count, len(in_use)):
                hit.add(region)
        return [ratio.key for ratio in self._ratios if not hit.isdisjoint(ratio.terms)]

    def read(self, n: int, frame: Frame) -> Readings:
        """Takes in the window that ends at sample `n`, if that has anything new."""
        layout = self._layout
        if self._slices.is_due(n):
            ago = self._slices.wanted(n, frame.block.x.shape[2])
            self._slices.add(n, ago, frame.block.once(self._measured, ago)[frame.index])
            self.log_powers = self._slices.log_powers()
        terms = self._exponents @ self.log_powers
        plain = self._overall(terms, self._usual, frame, ARTIFACT)
        if self._rest is None:
            readings, table = plain, terms[self._per_channel] - self._channel_usual
        else:
            terms = CALIBRATED_STEEPNESS * (terms - self._exponents @ self._rest)
            readings = self._overall(terms, [0.0] * len(self._ratios), frame, NOT_CALIBRATED)
            readings.missing |= plain.missing
            readings.uncalibrated, table = plain.overall, terms[self._per_channel]
        readings.keys = self._keys
        readings.spoiled = [key for key, why in readings.missing.items() if why == ARTIFACT]
        columns = (0.5 + 0.5 * np.tanh(table / 2)).T.tolist() if self._keys else ()
        for row, (name, values) in enumerate(zip(layout.names, columns, strict=False)):
            if math.isnan(values[0]) or name in frame.left_out:
                is_clean = name not in frame.left_out and math.isfinite(self.log_powers[0, row])
                readings.channel_missing[name] = dict.fromkeys(
                    self._keys, NOT_CALIBRATED if is_clean else ARTIFACT
                )
            else:
                readings.rows[name] = values
        return readings

    def _measured(self, block: Block, ago: range) -> Array:
        return self._slices.measured(block.x, ago, [self._layout.row[name] for name in block.names])

    def _rows_in_use(self, frame: Frame) -> list[list[int] | str]:
        """For each term, or else why it has none."""
        rows: list[list[int] | str] = []
        for _, region, _ in self._terms:
            try:
                rows.append([self._layout.row[name] for name in frame.in_use(region)])
            except MissingError as missing:
                rows.append(str(missing))
        return rows

    def _overall(self, terms: Array, midpoints: list[float], frame: Frame, why_none: str) -> Readings:
        log_odds = {ratio.key: -midpoint for ratio, midpoint in zip(self._ratios, midpoints, strict=True)}
        readings, in_use = Readings(), frame.chosen(self._rows_in_use)
        for (ratio, _, _), rows, values in zip(self._terms, in_use, terms.tolist(), strict=True):
            if isinstance(rows, str):
                readings.missing[ratio.key] = rows
            elif known := [values[row] for row in rows if not math.isnan(values[row])]:
                log_odds[ratio.key] += sum(known) / len(known)
            else:
                readings.missing[ratio.key] = why_none
        readings.overall = {
            key: None if key in readings.missing else logistic(value) for key, value in log_odds.items()
        }
        return readings
