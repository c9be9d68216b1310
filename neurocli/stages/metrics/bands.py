"""Bands of one's own, from `--band` or the settings. An edge is in Hz, or counts from the alpha peak."""

import keyword
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from neurocli import config
from neurocli.errors import NeuroError, UsageError
from neurocli.records.formulas import own_bands
from neurocli.records.samples import Array
from neurocli.records.types import Metrics, OwnBand, Record
from neurocli.stages.base import parse_pairs
from neurocli.stages.baseline import load_baseline
from neurocli.stages.metrics import registry
from neurocli.stages.metrics.eeg import band_metrics
from neurocli.stages.metrics.frame import Block, Metric, MissingError

MOST_BANDS = 16
_TOTAL = (1.0, 50.0)
_PEAKS = (7.5, 12.5)
_HZ = r"\d{1,4}(?:\.\d{1,3})?"
_EDGE = rf"(iaf(?:[+-]{_HZ})?|{_HZ})"
_TAKEN = {
    *Metrics.__annotations__,
    *("type", "file", "subject", "task", "run", "ses", "artifact", "missing", "clean", "good", "iaf"),
    *("true", "false", "null", "p", "z", "state", "text", "decoder", "gesture", "stage"),
    *keyword.kwlist,
}


@dataclass(frozen=True)
class Band:
    name: str
    low: str
    high: str
    """Each like `12`, `iaf` or `iaf+2`."""

    @property
    def follows_peak(self) -> bool:
        return "iaf" in self.low + self.high

    @property
    def definition(self) -> str:
        return f"{self.low}{'..' if self.follows_peak else '-'}{self.high}"

    def edges(self, peak: float) -> tuple[float, float]:
        """In Hz, for a person with that alpha peak."""
        low, high = (
            round(peak * edge.startswith("iaf") + float(edge.removeprefix("iaf") or 0), 3)
            for edge in (self.low, self.high)
        )
        return low, high

    def described(self, peak: float) -> OwnBand:
        low, high = self.edges(peak)
        return {"low": low, "high": high, "definition": self.definition}

    def metrics(self, peak: float = 10.0) -> list[Metric]:
        """Its share and its power."""
        low, high = self.edges(peak)
        share, power = band_metrics(self.name, low, high)
        outside = [
            part for part in ((low, min(high, _TOTAL[0])), (max(low, _TOTAL[1]), high)) if part[0] < part[1]
        ]

        def of_total(block: Block) -> Array:
            """What lies outside the built-in bands joins the total, so that a share is never over 1."""
            return block.power_in(low, high) / sum((block.power_in(*part) for part in outside), block.total)

        formula = f"power in {self.definition} Hz"
        return [
            replace(share, compute=of_total, formula=f"{formula} / power in 1–50 Hz", range="0–1"),
            replace(power, formula=formula),
        ]

    def nulls(self, why: str) -> list[Metric]:
        """Its metrics for a stream on which it cannot be measured."""

        def missing(_: Block) -> Array:
            raise MissingError(why)

        return [replace(metric, compute=missing, band=None) for metric in self.metrics()]


def is_taken(name: str) -> bool:
    """Whether a metric, a group or a field of a record has that name."""
    return name in _TAKEN or registry.is_built_in(name)


def parse_band(name: str, text: str) -> Band:
    """`text` is like `12-15` or `iaf..iaf+2`."""
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,23}", name) or name.endswith("_abs"):
        hint = "Use up to 24 small letters, digits and '_', with a letter first and no '_abs' last."
        raise UsageError("bad-band", f"{name!r} cannot be the name of a band", hint)
    if is_taken(name):
        raise UsageError(
            "bad-band", f"the name {name!r} is taken", f"Call the band something like my_{name}."
        )
    plain = text.lower().replace(" ", "").removesuffix("hz")
    if match := re.fullmatch(rf"{_EDGE}\.\.{_EDGE}", plain) or re.fullmatch(f"({_HZ})[-–]({_HZ})", plain):
        band = Band(name, *(re.sub(_HZ, lambda hz: f"{float(hz[0]):g}", edge) for edge in match.groups()))
        if any(0 <= low < high for low, high in map(band.edges, _PEAKS)):
            return band
    hint = "Write it in Hz, low edge first, like smr=12-15 or upper=iaf..iaf+2."
    raise UsageError("bad-band", f"{text!r} is not a band", hint)


def parse_bands(given: Sequence[str]) -> list[Band]:
    """Those of `--band`."""
    if bare := [text for text in given if "=" not in text]:
        hint = "Write it like --band smr=12-15. To filter the signal, use: neuro filter --band 1-40"
        raise UsageError("bad-band", f"--band takes NAME=LOW-HIGH, not {bare[0]!r}", hint)
    return _few([parse_band(*pair) for pair in parse_pairs(given, "--band").items()])


def set_bands() -> list[Band]:
    """Those under `[bands]` in the settings."""
    given = config.setting("bands") or {}
    try:
        return _few([parse_band(name, str(text)) for name, text in given.items()])
    except UsageError as error:
        raise NeuroError(
            "bad-config", f"under [bands] in {config.settings_path()}, {error.message}", error.hint
        ) from error


def _few(bands: list[Band]) -> list[Band]:
    if len(bands) > MOST_BANDS:
        raise UsageError("bad-band", f"{len(bands)} bands are too many", f"Give up to {MOST_BANDS}.")
    return bands


def metrics_of(bands: Sequence[Band]) -> list[Metric]:
    """For their names and descriptions: the edges are those of a usual alpha peak."""
    return [metric for band in bands for metric in band.metrics()]


def bands_in(record: Record) -> list[Band]:
    """A record's own bands, at the very edges that it was measured with."""
    return [Band(name, str(own["low"]), str(own["high"])) for name, own in own_bands(record).items()]


def alpha_peak(header: Record, subject: str | None) -> float:
    """The `iaf` of whoever the stream is of."""
    baseline = load_baseline(header, subject)
    if baseline and (peak := baseline.stored.get("alpha_peak")):
        return float(peak)
    whose = config.subject(subject or header.get("subject"))
    why = "the calibration found none" if baseline else "there is no calibration with these electrodes"
    raise NeuroError(
        "no-alpha-peak",
        f"iaf is the alpha peak of a calibration, and {f'for {whose} ' * bool(whose)}{why}",
        f"Run: neuro calibrate{f' --subject {whose}' * bool(whose)}. Or give the edges in Hz.",
    )
