"""One window, with everything that metrics share computed at most once."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from neurocli.dsp import montage, spectrum
from neurocli.records.samples import Array
from neurocli.stages.metrics.metric import Metric, MissingError

TINY = 1e-30
_NAME_THEM = "(name numbered electrodes with --channels)"


class BodySource(Protocol):
    def value(self, key: str, t: float) -> float: ...


class Layout:
    """What stays the same from one window of a stream to the next."""

    def __init__(self, names: Sequence[str], rate: float, length: int) -> None:
        self.names, self.rate = list(names), rate
        self.segment = spectrum.segment_length(length, rate)
        self.frequencies = spectrum.frequencies(self.segment, rate)
        self.regions = {region: montage.in_region(names, region) for region in montage.REGIONS}
        self.pairs = montage.mirror_pairs(names)
        self.frontal_pair = montage.frontal_pair(names)
        self.memory: dict[str, Any] = {}
        """For a metric that compares a window with earlier ones."""
        self._bins: dict[tuple[float, float], slice] = {}

    def bins(self, low: float, high: float) -> slice:
        """The spectrum from `low` up to, but without, `high`."""
        if (low, high) not in self._bins:
            self._bins[low, high] = slice(*np.searchsorted(self.frequencies, (low, high)).tolist())
        return self._bins[low, high]


class Frame:
    """`x` has a row for each of `names`: the channels with no fault. `artifacts` says which are spoiled."""

    def __init__(
        self,
        layout: Layout,
        t: float,
        x: Array,
        faults: Mapping[str, str],
        artifacts: Mapping[str, str],
        body: BodySource,
    ) -> None:
        self.layout, self.t, self.x, self.faults, self.artifacts, self.body = (
            layout,
            t,
            x,
            faults,
            artifacts,
            body,
        )
        self.rate = layout.rate
        self.names = [name for name in layout.names if name not in faults]
        self.used_spoiled = False
        """Set when a choice of channels had to fall back on spoiled ones."""
        self._row = {name: row for row, name in enumerate(self.names)}
        self._rows: dict[str, tuple[list[int], bool]] = {}
        self._values: dict[str, tuple[Any, bool]] = {}

    def value(self, metric: Metric) -> Any:
        if metric.key not in self._values:
            before, self.used_spoiled = self.used_spoiled, False
            self._values[metric.key] = metric.compute(self), self.used_spoiled
            self.used_spoiled = before
        value, spoiled = self._values[metric.key]
        self.used_spoiled |= spoiled
        return value

    @cached_property
    def psd(self) -> Array:
        return spectrum.welch(self.x, self.rate, self.layout.segment)

    @cached_property
    def power(self) -> Array:
        """Bands × channels, in µV²."""
        power: Array = (self.psd @ spectrum.band_weights(self.layout.segment, self.rate)).T + TINY
        return power

    @cached_property
    def total(self) -> Array:
        total: Array = self.power.sum(0)
        return total

    @cached_property
    def shares(self) -> Array:
        return self.power / self.total

    @cached_property
    def log_power(self) -> Array:
        log_power: Array = np.log(self.power)
        return log_power

    @cached_property
    def distribution(self) -> Array:
        """The spectrum from 1 to 50 Hz, scaled to sum to 1."""
        part = self.psd[:, self.layout.bins(1, 50)] + TINY
        distribution: Array = part / part.sum(1, keepdims=True)
        return distribution

    def power_in(self, low: float, high: float) -> Array:
        power: Array = (
            self.psd[:, self.layout.bins(low, high)].sum(1) * (self.rate / self.layout.segment) + TINY
        )
        return power

    def rows(self, region: str) -> list[int]:
        """The region's clean channels; failing that, its spoiled ones."""
        if region not in self._rows:
            wanted = self.layout.regions[region]
            if not wanted:
                raise MissingError(f"it needs {montage.REGIONS[region].description} {_NAME_THEM}")
            groups, spoiled = self._best([(name,) for name in wanted])
            self._rows[region] = [row for (row,) in groups], spoiled
        rows, spoiled = self._rows[region]
        self.used_spoiled |= spoiled
        return rows

    def mean(self, values: Array, region: str) -> float:
        rows, listed = self.rows(region), values.tolist()
        return float(sum(listed[row] for row in rows) / len(rows))

    def pairs(self, frontal: bool = False) -> tuple[list[int], list[int]]:
        """Rows of the left electrodes, and of their twins on the right."""
        pair = self.layout.frontal_pair
        wanted = ([pair] if pair else []) if frontal else self.layout.pairs
        if not wanted:
            raise MissingError(f"it needs a {'frontal ' if frontal else ''}left and right pair {_NAME_THEM}")
        groups, spoiled = self._best(wanted)
        self.used_spoiled |= spoiled
        return [left for left, _ in groups], [right for _, right in groups]

    def _best(self, groups: Sequence[tuple[str, ...]]) -> tuple[list[list[int]], bool]:
        usable = [group for group in groups if self.faults.keys().isdisjoint(group)]
        if not usable:
            reasons = {str(self.faults[name]) for group in groups for name in group if name in self.faults}
            raise MissingError(", ".join(sorted(reasons)))
        clean = [group for group in usable if self.artifacts.keys().isdisjoint(group)]
        return [[self._row[name] for name in group] for group in clean or usable], not clean
