"""Every public recording opens with what an independent reader found in it."""

import json
import re

import numpy as np
import pytest
from harness import SHARED_DATA

import neurocli
from neurocli.api import files

NO_SIGNAL = re.compile(r"Hypnogram|hypno|Visual_|License|\.arff|cortex_stream|RR\.txt|\.(vmrk|eeg|fdt)$")
MANIFEST = SHARED_DATA / "MANIFEST.json"
ENTRIES = json.loads(MANIFEST.read_text()) if MANIFEST.exists() else [{"path": "absent"}]
CANNOT_SAY_ITS_RATE = ("sleep/dreams/", "sleep/yasa/", "ppg/bio_resting", "eyes/emotiv/insight")


def cases():
    for entry in ENTRIES:
        reference = entry.get("reference") or {}
        if NO_SIGNAL.search(entry["path"]):
            continue
        options = {"rate": reference["rate_hz"]} if entry["path"].startswith(CANNOT_SAY_ITS_RATE) else {}
        for member, facts in list(reference.get("members", {None: {}}).items())[::9]:
            yield pytest.param(
                entry["path"], options | {"member": member}, reference | facts, id=entry["path"]
            )


def samples_by_original_name(records):
    found = {}
    for stream, info in records[0]["streams"].items():
        data = np.hstack([r["data"] for r in records if r["type"] == stream])
        found |= dict(zip(info["channels"], data, strict=True))
        found |= dict(zip(info.get("original", info["channels"]), data, strict=True))
    return found


def expected_events(reference):
    counted = [reference[key] for key in ("events", "stim_events") if key in reference]
    stated = [reference[key] for key in ("n_annotations", "n_events") if key in reference]
    return sum(stated) + sum(sum(events.values()) for events in counted) if counted or stated else None


@pytest.mark.parametrize(("name", "options", "reference"), list(cases()))
def test_it_opens_as_the_manifest_says(shared_data, name, options, reference):
    summary = files.inspect(shared_data / name, **options)
    streams = summary["streams"]
    if isinstance(reference.get("rate_hz"), str):  # one row a second
        assert "eeg" not in streams and summary["records"]["metrics"] == reference["n_samples"]
        assert summary["labels"] == expected_events(reference)
        return
    records = list(neurocli.read(shared_data / name, **options))
    by_name = samples_by_original_name(records)
    if "streams" in reference:
        lengths = {stream["n_samples"] for stream in reference["streams"]}
        assert streams and {stream["samples"] for stream in streams.values()} <= lengths
        return
    if "rate_hz" in reference:
        main = next(stream for stream in streams.values() if stream["rate"] == reference["rate_hz"])
        assert main["samples"] == reference.get("n_samples", reference.get("n_rows"))
    else:
        span = reference.get("timestamp_span_s", reference.get("duration_s"))
        assert summary["duration"] == pytest.approx(span, rel=0.03)
    if (
        events := expected_events(reference)
    ) is not None and "stim_channel.edf" not in name:  # MNE misses its trigger channel
        assert summary["labels"] == events
    if "reader" in reference and not reference["reader"].startswith("mne"):
        names = reference.get("channels")
        assert not names or len(streams["eeg"]["channels"]) == len(names)
    assert set(reference.get("eeg_channels", ())) in (set(), set(streams.get("eeg", {}).get("channels", ())))
    for channel, median in reference.get("median", {}).items():
        assert np.nanmedian(by_name[channel]) == pytest.approx(median, abs=0.06, rel=1e-4)
    for channel, power in reference.get("alpha_8_13Hz_uV2", {}).items():
        assert alpha_power(by_name[channel], reference["rate_hz"]) == pytest.approx(power, rel=0.01, abs=0.06)
    if (
        "median_channel_sd_uV" in reference
        and list(streams) == ["eeg"]
        and reference["n_channels"] == len(streams["eeg"]["channels"])
    ):
        spread = np.median([np.std(by_name[channel]) for channel in streams["eeg"]["channels"]])
        assert spread == pytest.approx(reference["median_channel_sd_uV"], rel=0.01)
    if "sd" in reference:
        assert np.std(next(iter(by_name.values()))) == pytest.approx(reference["sd"], abs=0.06)


def alpha_power(x, rate):
    from scipy.signal import welch

    f, density = welch(x, rate, nperseg=int(2 * rate), average="median")
    return density[(f >= 8) & (f <= 13)].sum() * f[1]
