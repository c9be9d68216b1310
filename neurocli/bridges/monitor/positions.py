"""Where the head map draws each electrode: seen from above, nose up, with the scalp's rim at radius 1."""

import math
from collections.abc import Sequence

from neurocli.dsp.montage import site

_RING = 0.8  # through Fpz, T7, Oz and T8
_ON_RING = 4  # the column of the numbers 7 and 8
_ROWS_FRONT_TO_BACK = "Fp AFp AF AFF F FFC/FFT FC/FT FCC/FTT C/T CCP/TTP CP/TP CPP/TPP P PPO PO POO O OI I"
_STEPS_FORWARD = {
    row: 4 - place / 2 for place, rows in enumerate(_ROWS_FRONT_TO_BACK.split()) for row in rows.split("/")
}
_EARS = {"A1": (-1.12, 0.0), "A2": (1.12, 0.0), "M1": (-1.0, -0.5), "M2": (1.0, -0.5)}


def positions(names: Sequence[str]) -> dict[str, tuple[float, float]]:
    """x to the right and y forward. A name that is not 10-20, or whose place is taken, is left out."""
    by_place: dict[tuple[float, float], str] = {}
    for name in names:
        if place := _EARS.get(name) or _position(name):
            by_place.setdefault((round(place[0], 3), round(place[1], 3)), name)
    return {name: place for place, name in by_place.items()}


def _position(name: str) -> tuple[float, float] | None:
    if not (found := site(name)) or found[0] not in _STEPS_FORWARD or found[1] > 10:
        return None
    steps, number = _STEPS_FORWARD[found[0]], found[1]
    midline = steps * _RING / 4
    if not number:
        return 0.0, midline
    side, column = -1 if number % 2 else 1, (number + 1) // 2 - 0.5 * name.endswith("h")
    angle = math.radians(18 * max(-4, min(4, steps)))
    if abs(steps) >= 4 or column >= _ON_RING:
        radius = max(abs(midline), _RING * max(column, _ON_RING) / _ON_RING)
        return side * radius * math.cos(angle), radius * math.sin(angle)
    share = column / _ON_RING
    return side * share * _RING * math.cos(angle), midline + share**2 * (_RING * math.sin(angle) - midline)
