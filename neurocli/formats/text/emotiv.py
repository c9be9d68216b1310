"""EmotivPRO's CSV export."""

import re
from collections.abc import Iterator
from statistics import fmean
from typing import Any

import numpy as np

from neurocli.formats.channels import electrode
from neurocli.formats.options import ReadOptions
from neurocli.formats.text.layout import Layout, Stream, VendorMetrics, axes, motion, named
from neurocli.formats.text.table import Block, Table

_COUNTS_FROM = 100  # no head is moved at this many g


def emotiv_pro(table: Table, options: ReadOptions) -> Layout | None:
    if not table.names and _take_listed_names(table):
        return _first_version(table)
    time = table.first("timestamp")
    if time is None or not table.find(r"(EEG|MOT|POW|PM)\..+"):
        return None
    eeg = [column for column in table.find(r"EEG\..+|\w+") if electrode(table.name(column))]
    streams = {
        "eeg": named(
            table,
            eeg,
            rate=_stated_rate(table, "eeg"),
            usual_rates=(128.0, 256.0),
            counter=table.first(r"(EEG\.)?Counter"),
            sparse=True,
        ),
        "motion": _motion(table),
    }
    hardware = table.find(r"(EEG\.)?MarkerHardware")
    layout = Layout("emotivpro", streams, time, table.find("MarkerValueInt") + hardware, hardware)
    scores = table.find(r"PM\.\w+\.Scaled|PM\.LongTermExcitement")
    powers = table.find(r"POW\.\w+\.(Theta|Alpha|BetaL|BetaH|Gamma)")
    if not eeg:
        table.warn("this file has no raw EEG; to get that, tick EEG when exporting from EmotivPRO")
        if scores or powers:
            active = table.find(r"PM\.\w+\.IsActive")
            layout.metrics = VendorMetrics(
                scores + powers + active,
                lambda block: _rows(table, block, scores, powers, active),
                tuple(_score_key(table, column) for column in scores),
            )
    return layout


def _take_listed_names(table: Table) -> bool:
    """The first versions have no row of names, but list them in the title line."""
    listed = re.search(r"\blabels: *(COUNTER [^,;\n]+)", table.preamble)
    if listed and len(names := listed[1].split()) == table.width:
        table.names = names
    return bool(table.names)


def _first_version(table: Table) -> Layout:
    columns = [column for column, name in enumerate(table.names) if electrode(name)]
    eeg = named(table, columns, rate=_stated_rate(table, "eeg"), counter=0)
    markers = table.find("MARKER(_HARDWARE)?")
    return Layout("emotivpro", {"eeg": eeg}, None, markers, markers)


def _stated_rate(table: Table, kind: str) -> float | None:
    match = re.search(rf"\b{kind}_(\d{{1,5}})\b", table.preamble)
    if kind == "eeg":
        match = match or re.search(r"sampling(?: rate)?: *(\d{1,5})\b", table.preamble)
    return float(match[1]) or None if match else None


def _motion(table: Table) -> Stream:
    acc = axes(table, "acc", r"MOT\.Acc")
    turns = {f"q{i}": column for i in range(4) if (column := table.first(rf"MOT\.Q{i}")) is not None}
    stream = motion(
        acc | axes(table, "gyro", r"MOT\.Gyro") | turns | axes(table, "mag", r"MOT\.Mag"),
        rate=_stated_rate(table, "mot"),
        usual_rates=(32.0, 64.0, 128.0),
        counter=table.first(r"MOT\.CounterMems"),
        sparse=True,
    )
    if acc and (np.abs(table.head(acc.values()).matrix(list(acc.values()))) > _COUNTS_FROM).any():
        stream.unit, stream.units = "counts", ["counts"] * len(stream.columns)
    return stream


def _score_key(table: Table, column: int) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", table.name(column).split(".")[1]).lower()


def _rows(
    table: Table, block: Block, scores: list[int], powers: list[int], active: list[int]
) -> Iterator[tuple[int, dict[str, Any]]]:
    places = [table.name(column).split(".")[1:] for column in powers]
    filled = np.isfinite(block.matrix(powers + scores + active).T)
    for row in np.flatnonzero(filled.any(axis=1)):
        fields: dict[str, Any] = {"vendor": "emotiv"}
        if filled[row, len(powers) :].any():  # the scores come together: a blank among them is a lost one
            for column in scores:
                score = float(block.numbers[column][row])
                fields[_score_key(table, column)] = score if score >= 0 else None
        channels: dict[str, dict[str, float]] = {}
        for index in np.flatnonzero(filled[row, : len(powers)]):
            place, name = places[index]
            bands = channels.setdefault(electrode(place) or place, {})
            band = "beta" if name.lower().startswith("beta") else name.lower()
            bands[band] = bands.get(band, 0.0) + float(block.numbers[powers[index]][row])
        if channels:
            fields |= _band_fields(_mean_powers(list(channels.values())))
            fields["channels"] = {name: _band_fields(bands) for name, bands in channels.items()}
        yield int(row), fields


def _mean_powers(channels: list[dict[str, float]]) -> dict[str, float]:
    names = dict.fromkeys(band for bands in channels for band in bands)
    return {band: fmean(bands[band] for bands in channels if band in bands) for band in names}


def _band_fields(powers: dict[str, float]) -> dict[str, Any]:
    """Shares are of the four bands that Emotiv gives: it has no delta."""
    total = sum(powers.values())
    absolute = {f"{band}_abs": float(f"{power:.6g}") for band, power in powers.items()}
    if total <= 0:
        return {**dict.fromkeys(powers), **absolute, "missing": dict.fromkeys(powers, "no signal")}
    return {band: float(f"{power / total:.6g}") for band, power in powers.items()} | absolute
