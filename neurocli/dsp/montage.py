"""Where on the head each channel is, going by its 10-20 name."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

_SITE = re.compile(r"([A-Za-z]+?)(z|\d+)h?")
_OLD_NAMES = {"T3": "T7", "T4": "T8", "T5": "P7", "T6": "P8"}
_FRONT = ("Fp", "AFp", "AF", "AFF", "F")
_BACK = ("O", "OI", "I", "POO", "PO", "PPO", "P")
_BEHIND_THE_EARS = ("TP",)
_MIDDLE = ("C", "FCC", "CCP")
_OTHERS = ("FC", "FFC", "FT", "FFT", "FTT", "T", "TTP", "TPP", "CP", "CPP")
_FRONT_TO_BACK = (
    *("Fp", "AFp", "AF", "AFF", "F", "FFC FFT", "FC FT", "FCC FTT", "C T", "CCP TTP", "CP TP", "CPP TPP"),
    *("P", "PPO", "PO", "POO", "O", "OI", "I"),
)


@dataclass(frozen=True)
class Region:
    description: str
    choices: tuple[tuple[str, ...], ...]
    """Rows of electrodes, best first. The first choice that the montage has any of is taken."""
    else_all: bool = False


REGIONS = {
    "all": Region("any EEG", (), else_all=True),
    "front": Region("frontal EEG (Fp, AF, F)", (_FRONT,)),
    "back": Region("posterior EEG (O, PO, P; else TP)", (_BACK, _BEHIND_THE_EARS)),
    "motor": Region("central EEG (C; else FC, CP; else T, TP)", (_MIDDLE, ("FC", "CP"), ("T", "TP"))),
    "front or all": Region("frontal EEG, else any", (_FRONT,), else_all=True),
    "back or all": Region("posterior EEG, else any", (_BACK, _BEHIND_THE_EARS), else_all=True),
    "midfront or back": Region("F, else posterior EEG, else any", (("F",), _BACK, _BEHIND_THE_EARS), True),
    "middle or all": Region("central EEG, else any", (_MIDDLE,), else_all=True),
}
FRONTAL_PAIR = "F3 and F4, else the nearest frontal pair (AF7 and AF8 on a Muse)"
_FRONTAL_PAIRS = (("F", 3), ("AF", 7), ("AF", 3), ("F", 7), ("F", 5), ("F", 1), ("Fp", 1))


def site(name: str) -> tuple[str, int] | None:
    """The row and number (0 on the midline; odd on the left) of a channel or of a derivation's first pole."""
    electrode = name.partition("-")[0]
    match = _SITE.fullmatch(_OLD_NAMES.get(electrode, electrode))
    if not match or match[1] not in (*_FRONT, *_BACK, *_BEHIND_THE_EARS, *_MIDDLE, *_OTHERS):
        return None
    return match[1], 0 if match[2] == "z" else int(match[2])


def place_words(name: str) -> str:
    """Where its wearer would feel for it, like `behind the left ear`. Empty if the name does not say."""
    if not (place := site(name)):
        return ""
    row, number = place
    side = "left" if number % 2 else "right" if number else "middle"
    if number >= 7 and row in ("TP", "T", "FT", "F"):
        return {"TP": f"behind the {side} ear", "T": f"above the {side} ear"}.get(row, f"{side} temple")
    if row in ("Fp", "AFp", "AF"):
        return f"forehead, {side}"
    return f"{'front' if row in _FRONT else 'back' if row in _BACK else 'top'} of head, {side}"


def position(name: str) -> tuple[float, float] | None:
    """Roughly where it is, seen from above: x to the right and y to the nose, on a head of radius 1."""
    if not (place := site(name)):
        return None
    row, number = place
    y = 0.8 - 0.1 * next(i for i, rows in enumerate(_FRONT_TO_BACK) if row in rows.split())
    # Columns run from the midline to 7 and 8, on the ring through Fp1, T7 and O1; 9 and 10 lie below that.
    out = (number + 1) // 2 / 4 if abs(y) < 0.75 else min(number, 1)
    angle, side = y * math.pi / 2, -1 if number % 2 else 1
    radius = max(0.8 * max(1, out), abs(y))
    share = min(1, out)
    return side * share * radius * math.cos(angle), y + share * (radius * math.sin(angle) - y)


def in_region(names: Sequence[str], region: str) -> list[str]:
    rows = {name: place[0] for name in names if (place := site(name))}
    for choice in REGIONS[region].choices:
        if found := [name for name, row in rows.items() if row in choice]:
            return found
    return list(names) if REGIONS[region].else_all else []


def mirror_pairs(names: Sequence[str]) -> list[tuple[str, str]]:
    """Each left electrode with its twin on the right."""
    by_site = {place: name for name in names if (place := site(name))}
    return [
        (name, by_site[row, number + 1])
        for (row, number), name in by_site.items()
        if number % 2 and (row, number + 1) in by_site
    ]


def frontal_pair(names: Sequence[str]) -> tuple[str, str] | None:
    """F3 and F4, or the nearest pair that the montage has."""
    pairs = {site(left): (left, right) for left, right in mirror_pairs(names)}
    return next((pairs[place] for place in _FRONTAL_PAIRS if place in pairs), None)


def regions_of(names: Sequence[str]) -> dict[str, list[str]]:
    """The channels of each of `REGIONS`, and the `left` and `right` of the frontal pair."""
    pair = list(frontal_pair(names) or ())
    return {**{region: in_region(names, region) for region in REGIONS}, "left": pair[:1], "right": pair[1:]}
