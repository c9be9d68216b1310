"""EmotivPRO's CSV export."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from neurocli.formats.channels import electrode
from neurocli.formats.options import ReadOptions
from neurocli.formats.text.layout import Layout, Stream, VendorMetrics, axes, motion, named
from neurocli.formats.text.table import Block, Table

_COUNTS_FROM = 100  # no head is moved at this many g


def emotiv_pro(table: Table, options: ReadOptions) -> Layout | None:
    time = table.first("timestamp")
    if time is None or not table.find(r"(EEG|MOT|POW|PM)\..+"):
        return None
    eeg = [column for column in table.find(r"EEG\..+") if electrode(table.name(column))]
    streams = {
        "eeg": named(
            table,
            eeg,
            rate=_stated_rate(table, "eeg"),
            usual_rates=(128.0, 256.0),
            counter=table.first(r"EEG\.Counter"),
            sparse=True,
        ),
        "motion": _motion(table),
    }
    hardware = table.find(r"EEG\.MarkerHardware")
    layout = Layout("emotivpro", streams, time, table.find("MarkerValueInt") + hardware, hardware)
    scores = table.find(r"PM\.\w+\.Scaled|PM\.LongTermExcitement")
    powers = table.find(r"POW\.\w+\.(Theta|Alpha|BetaL|BetaH|Gamma)")
    if not eeg:
        table.warn("this file has no raw EEG; to get that, tick EEG when exporting from EmotivPRO")
        if scores or powers:
            layout.metrics = VendorMetrics(scores + powers, lambda block: _rows(table, block, scores, powers))
    return layout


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


def _rows(
    table: Table, block: Block, scores: list[int], powers: list[int]
) -> Iterator[tuple[int, dict[str, Any]]]:
    columns = scores + powers
    parts = [table.name(column).split(".") for column in columns]
    values = block.matrix(columns).T
    for row in np.flatnonzero(np.isfinite(values).any(axis=1)):
        fields: dict[str, Any] = {"vendor": "emotiv"}
        channels: dict[str, dict[str, float]] = {}
        for index in np.flatnonzero(np.isfinite(values[row])):
            name, value = parts[index], float(values[row, index])
            if index < len(scores):
                fields["pm_" + re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name[1]).lower()] = value
            else:
                channels.setdefault(electrode(name[1]) or name[1], {})[f"pow_{name[2].lower()}"] = value
        for key in dict.fromkeys(key for bands in channels.values() for key in bands):
            each = [bands[key] for bands in channels.values() if key in bands]
            fields[key] = round(sum(each) / len(each), 6)
        yield int(row), {**fields, "channels": channels} if channels else fields
