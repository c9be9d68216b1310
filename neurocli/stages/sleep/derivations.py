"""Which channels of a montage to stage from. The model learnt on C4 against the opposite mastoid."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from neurocli.dsp.montage import site
from neurocli.errors import NeuroError, UsageError, suggest
from neurocli.formats.channels import electrode
from neurocli.formats.options import voltage_unit
from neurocli.records.types import Record

SLOWEST_RATE = 80
"""As in YASA, the rate must be above this."""
_CANDIDATES = 4
_ROWS = ("C", "FCC", "CCP", "FC", "CP", "F", "AF", "Fp", "P", "T", "FT", "PO", "O", "TP")
_NUMBERS = (4, 3, 0, 2, 1)
_LEFT_EAR, _RIGHT_EAR = ("M1", "A1", "TP9"), ("M2", "A2", "TP10")
_CHIN = re.compile(r"chin|mental|^emg[\s._-]*\d?$|^emg1-emg2$", re.IGNORECASE)


@dataclass(frozen=True)
class Derivation:
    stream: str
    channels: tuple[str, ...]
    """One channel, or a second to subtract from it."""

    @property
    def name(self) -> str:
        return "-".join(self.channels)


def is_central(name: str) -> bool:
    return (site(name) or ("",))[0] == "C"


def can_be_staged(header: Record) -> bool:
    return "eeg" in header["streams"] and header["streams"]["eeg"]["rate"] > SLOWEST_RATE


def eeg_derivations(header: Record, wanted: str | None = None) -> list[Derivation]:
    """The best few, best first, so that one loose electrode does not cost the night."""
    if not can_be_staged(header):
        raise _no_eeg(header)
    if wanted:
        return [_named(header, wanted, ("eeg",))]
    names = header["streams"]["eeg"]["channels"]
    ranked = sorted(names, key=_rank)
    referenced = [pair for name in ranked[:2] for pair in _against_an_ear(name, names)]
    choices = [*referenced, *((name,) for name in ranked)]
    return [Derivation("eeg", channels) for channels in choices[: _CANDIDATES + len(referenced)]]


def _rank(name: str) -> tuple[int, int]:
    if name in (*_LEFT_EAR, *_RIGHT_EAR):
        return len(_ROWS) + 1, 0
    row, number = site(name) or ("", 0)
    return (
        _ROWS.index(row) if row in _ROWS else len(_ROWS),
        _NUMBERS.index(number) if number in _NUMBERS else number,
    )


def _against_an_ear(name: str, names: Sequence[str]) -> Iterator[tuple[str, ...]]:
    place = site(name)
    if place and "-" not in name and name not in (*_LEFT_EAR, *_RIGHT_EAR):
        ears = [ear for ear in (_RIGHT_EAR if place[1] % 2 else _LEFT_EAR) if ear in names]
        yield from ((name, ear) for ear in ears[:1])


def other_derivations(header: Record, eog: str | None, emg: str | None) -> dict[str, Derivation]:
    """The EOG and the chin's EMG: those named, else the first of each that the recording has."""
    found = {}
    for kind, stream, wanted in (("eog", "eog", eog), ("emg", "aux", emg)):
        if wanted:
            found[kind] = _named(header, wanted, (stream, "eeg", "eog", "aux"))
        elif names := [n for n in _voltages(header, stream) if kind == "eog" or _CHIN.search(n)]:
            found[kind] = Derivation(stream, (names[0],))
    return found


def _voltages(header: Record, stream: str) -> list[str]:
    info = header["streams"].get(stream)
    if not info or info["rate"] <= SLOWEST_RATE:
        return []
    if stream == "eeg":
        return list(info["channels"])
    units = info.get("units") or [info.get("unit", "uV")] * len(info["channels"])
    return [name for name, unit in zip(info["channels"], units, strict=False) if voltage_unit(unit) == "uV"]


def _named(header: Record, wanted: str, streams: Sequence[str]) -> Derivation:
    """A channel, or `A-B` for the difference of two."""
    for stream in streams:
        names = {name.casefold(): name for name in _voltages(header, stream)}
        for parts in ([wanted], wanted.split("-", 1)):
            keys = [(electrode(part) or part).strip().casefold() for part in parts]
            if all(key in names for key in keys):
                return Derivation(stream, tuple(names[key] for key in keys))
    choices = dict.fromkeys(name for stream in streams for name in _voltages(header, stream))
    raise UsageError(
        "no-channel", f"there is no channel {wanted!r} to stage from", suggest(wanted, choices, "Channels")
    )


def _no_eeg(header: Record) -> NeuroError:
    if eeg := header["streams"].get("eeg"):
        return NeuroError(
            "rate-too-low",
            f"sleep staging needs EEG sampled above {SLOWEST_RATE} Hz, and this is at {eeg['rate']:g} Hz",
            "Use the recording from before it was decimated, or check --rate.",
        )
    has = ", ".join(header["streams"]) or "no signal"
    return NeuroError(
        "no-eeg", f"sleep staging needs EEG, and this has {has}", "See it with: neuro inspect FILE"
    )
