"""Channels that carry no signal: flat, railed, or with samples missing."""

from collections.abc import Sequence

import numpy as np

from neurocli.records.samples import Array

FLAT_SPAN_UV = 0.5
RAIL_SHARE = 0.02
RAIL_MARGIN = 0.001
CLIP_SHARE = 0.05
CLIP_SPAN_UV = 200.0

FLAT = "flat"
RAILED = "railed"
MISSING = "samples missing"


def channel_faults(x: Array, limits: Sequence[float] | float | None) -> dict[int, str]:
    """Why each unusable row of `x` (channels × samples, µV) is so. `limits` is the device's range."""
    low, high = x.min(1), x.max(1)
    span = high - low
    faults = dict.fromkeys(np.flatnonzero(span < FLAT_SPAN_UV).tolist(), FLAT)
    wide = np.flatnonzero(span > CLIP_SPAN_UV)
    if wide.size:
        faults.update(dict.fromkeys(wide[_clipped(x[wide], low[wide], high[wide])].tolist(), RAILED))
    if limits:
        bottom, top = limits if isinstance(limits, Sequence) else (-limits, limits)
        margin = RAIL_MARGIN * (top - bottom)
        for row in np.flatnonzero((low <= bottom + margin) | (high >= top - margin)).tolist():
            at_rail = np.count_nonzero((x[row] <= bottom + margin) | (x[row] >= top - margin))
            if at_rail >= max(3, RAIL_SHARE * x.shape[1]):
                faults[row] = RAILED
    faults.update(dict.fromkeys(np.flatnonzero(np.isnan(span)).tolist(), MISSING))
    return faults


def _clipped(x: Array, low: Array, high: Array) -> Array:
    """Rows that dwell on their own extreme value, as an amplifier does at a limit nobody declared."""
    extreme = (x == low[:, None]) | (x == high[:, None])
    dwelling = extreme[:, 1:] & (x[:, 1:] == x[:, :-1])
    clipped: Array = dwelling.sum(1) >= CLIP_SHARE * x.shape[1]
    return clipped


def amplitude_warning(x: Array) -> str | None:
    """Names the likely unit if `x`, taken for µV, is far from the size of any EEG."""
    spreads = [np.std(row[np.isfinite(row)]) for row in x if np.isfinite(row).sum() > 1]
    moving = [spread for spread in spreads if spread > 0]
    if not moving:
        return None
    typical = float(np.median(moving))
    if 0.3 <= typical <= 5000:
        return None
    likely = "volts" if typical < 1e-3 else "millivolts" if typical < 0.3 else "nanovolts or raw counts"
    return f"the EEG varies by about {typical:.2g} µV, which is implausible: the values may be in {likely}"
