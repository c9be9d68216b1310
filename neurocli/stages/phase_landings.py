"""How far from their aim a recording's pulses fell, judged in hindsight."""

import math
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from neurocli.dsp.forecast import Band, bridged, hindsight_phase
from neurocli.errors import NeuroError
from neurocli.records.samples import Array
from neurocli.records.types import (
    Record,
    is_number,
)
from neurocli.stages.blanking import MARGIN, blanks
from neurocli.stages.phase_tracker import Stretch
from neurocli.stages.windows import Position

BINS = 18
EDGE_WIDTHS = 2  # within this many 1/bandwidth of a break, hindsight is no better than a forecast
_AIM = re.compile(r"(.+) {0}-{0} Hz at {0}°".format(r"([0-9]+\.?[0-9]*)"))  # a trigger's `why`
_MOST_ORDER = 128


def error_summary(errors: Array, seconds: float) -> Record:
    """`errors` are in radians. The result is in degrees, where positive is late."""
    turns = np.exp(1j * errors)
    degrees = np.degrees(np.angle(turns))
    figures = dict.fromkeys(("mean_abs_error", "circular_mean", "circular_sd"))
    if len(errors):
        mean = turns.mean()
        spread = np.sqrt(abs(2 * np.log(np.clip(abs(mean), 1e-12, 1))))
        measured = np.abs(degrees).mean(), np.degrees(np.angle(mean)), np.degrees(spread)
        figures = {key: round(float(value), 2) for key, value in zip(figures, measured, strict=True)}
    return {
        "triggers": len(errors),
        "per_second": round(len(errors) / seconds, 3),
        **figures,
        "histogram": np.histogram(degrees, BINS, (-180, 180))[0].tolist(),
    }


def aim_of(record: Record) -> dict[str, Any]:
    """The `channel`, `band` and `at` of the `phase` that asked for a pulse, if one did."""
    found = _AIM.fullmatch(str(record.get("why"))) if record["type"] == "stim" else None
    if not found:
        return {}
    return {"channel": found[1], "band": (float(found[2]), float(found[3])), "at": float(found[4])}


class Landings:
    """Where a recording's own pulses fell. A sham's stretch is bridged as a real one's, so that the two compare."""

    def __init__(self) -> None:
        self.pulses: list[Record] = []
        self.follows_aims = True
        self._runs: list[tuple[float, list[tuple[float, int, Array, Array]]]] = []
        self._next_n: int | None = None
        self._end = -math.inf

    def interrupt(self) -> None:
        self._next_n = None

    def add(self, position: Position, samples: Array, stretches: Iterable[Stretch]) -> None:
        """A chunk that `position` has just passed, and its good parts."""
        n, good = position.next_n - len(samples), np.zeros(len(samples), bool)
        for stretch in stretches:
            good[stretch.n - n : stretch.n - n + len(stretch.samples)] = True
        t = position.time_of(n)
        if n != self._next_n or abs(t - self._end) > 0.25:
            self._runs.append((position.rate, []))
        self._runs[-1][1].append((t, n, samples.copy(), good))
        self._next_n, self._end = position.next_n, position.time_of(position.next_n)

    def score(self, band: Band, degrees: float) -> Record:
        """The fields of a `phase_score`."""
        given = [one for one in self.pulses if one.get("sham") or one.get("ok")]
        onsets = np.array([one["onset"] if is_number(one.get("onset")) else one["t"] for one in given])
        aims = [aim_of(one).get("at", degrees) if self.follows_aims else degrees for one in given]
        blank = max((one["blanking"] for one in given if blanks(one)), default=0.0)
        phases, seconds = np.full(len(given), np.nan), 0.0
        for rate, chunks in self._runs:
            found, length = self._phases(rate, chunks, onsets, blank, band)
            phases, seconds = np.where(np.isnan(found), phases, found), seconds + length
        errors, is_sham = phases - np.radians(aims), np.array([bool(one.get("sham")) for one in given], bool)
        if np.isnan(errors).all():
            raise NeuroError(
                "no-triggers",
                f"none of the {len(given)} pulses has good signal on both sides of it",
                "Look at the channel with: neuro quality FILE",
            )
        kinds = {
            kind: {**error_summary(own[~np.isnan(own)], seconds), "left_out": int(np.isnan(own).sum())}
            for kind, own in (("real", errors[~is_sham]), ("sham", errors[is_sham]))
        }
        return {
            "seconds": round(seconds, 3),
            **kinds,
            "refused": len(self.pulses) - len(given),
            "bridged": blank,
        }

    @staticmethod
    def _phases(
        rate: float, chunks: list[tuple[float, int, Array, Array]], onsets: Array, blank: float, band: Band
    ) -> tuple[Array, float]:
        """At each onset, or NaN where this unbroken run cannot say; and the seconds that it could say it for."""
        x, good = (np.concatenate([chunk[part] for chunk in chunks]) for part in (2, 3))
        times = np.concatenate([t + np.arange(len(samples)) / rate for t, _, samples, _ in chunks])
        places = np.interp(onsets, times, np.arange(len(x)), left=np.nan, right=np.nan)
        holes, phases = np.zeros(len(x), bool), np.full(len(onsets), np.nan)
        for place in places[~np.isnan(places)] if blank else ():
            holes[max(0, math.ceil(place) - MARGIN) : math.ceil(place + blank * rate) + MARGIN] = True
        if not (good & ~holes).any():
            return phases, 0.0
        if holes.any():
            order = min(_MOST_ORDER, round(2 * rate / band[0]))
            x = bridged(np.nan_to_num(x - np.median(x[good])), holes, good, order)
        edge, seconds = max(EDGE_WIDTHS * rate / (band[1] - band[0]), 8), 0.0
        ends = np.flatnonzero(np.diff(good | holes, prepend=False, append=False))
        for first, stop in ends.reshape(-1, 2):
            if stop - first > 2 * edge:
                inner = (places >= first + edge) & (places < stop - edge)
                phases[inner] = hindsight_phase(x[first:stop], rate, band, places[inner] - first)
                seconds += (stop - first - 2 * edge) / rate
        return phases, float(seconds)
