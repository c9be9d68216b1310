"""Sleep stages against YASA's own and against a person's scoring, and what staging costs."""

import time
import warnings
from collections import defaultdict
from itertools import pairwise

import numpy as np
from scipy.signal import welch

from benchmarks.support import SHARED_DATA, Figure
from neurocli.api.files import read
from neurocli.api.sleep import sleep_of
from neurocli.stages.base import run_stage
from neurocli.stages.sleep.live import LiveSleep

DREAMS = SHARED_DATA / "sleep" / "dreams"
RATES = {1: 100, 7: 200}
CODES = ("N3", "N3", "N2", "N1", "REM", "W")


def stages(records):
    return [record["stage"] or "unusable" for record in records if record["type"] == "sleep_epoch"]


def scored(excerpt):
    """The commonest stage of the six 5 s codes in each epoch."""
    codes = np.loadtxt(DREAMS / f"Hypnogram_excerpt{excerpt}.txt", int, skiprows=1).clip(1).reshape(-1, 6)
    return [CODES[np.bincount(epoch).argmax()] for epoch in codes]


def yasas(excerpt):
    import mne
    import yasa

    volts = np.loadtxt(DREAMS / f"excerpt{excerpt}.txt", skiprows=1)[None] / 1e6
    raw = mne.io.RawArray(volts, mne.create_info(["C"], RATES[excerpt], "eeg"), verbose=False)
    with warnings.catch_warnings(action="ignore"), mne.use_log_level("error"):
        return [stage.replace("WAKE", "W") for stage in yasa.SleepStaging(raw, "C").predict().hypno]


def by_band_ratios(excerpt):
    """NeuroSkill's published thresholds, in their order. They give none for N2 or REM, so the rest is N2."""
    rate = RATES[excerpt]
    epochs = np.loadtxt(DREAMS / f"excerpt{excerpt}.txt", skiprows=1).reshape(-1, 30 * rate)
    hz, spectra = welch(epochs, rate, nperseg=2 * rate)
    hz, spectra = hz[(kept := (hz >= 0.5) & (hz < 50))], spectra[:, kept]
    for power in spectra:
        delta, theta, alpha, beta = (
            power[(hz >= a) & (hz < b)].sum() for a, b in pairwise((0, 4, 8, 13, 30))
        )
        edge = hz[np.searchsorted(power.cumsum(), 0.95 * power.sum())]
        rules = {
            "W": alpha > theta and beta > 0.8 * alpha,
            "N1": theta > alpha and edge < 15,
            "N3": delta > theta + alpha and delta > 2 * theta,
        }
        yield next((stage for stage, holds in rules.items() if holds), "N2")


def whole_night():
    random = np.random.default_rng(0)
    yield {"type": "header", "streams": {"eeg": {"rate": 256, "channels": ["TP9", "AF7", "AF8", "TP10"]}}}
    block = random.normal(0, 20, (4, 2560))
    yield from ({"type": "eeg", "t": t, "data": block} for t in range(0, 8 * 3600, 10))


def measure():
    from sklearn.metrics import cohen_kappa_score

    found = defaultdict(list)
    for excerpt, rate in RATES.items():
        records = list(read(DREAMS / f"excerpt{excerpt}.txt", rate=rate))
        causal = list(run_stage(LiveSleep(in_session=True), records))
        found["person"] += scored(excerpt)
        found["YASA"] += yasas(excerpt)
        found["sleep"] += stages(sleep_of(records, ""))
        found["sleep --live"] += stages(causal)
        found["sleep from stored features"] += stages(
            sleep_of([{**r, "via": "standard"} for r in causal], "")
        )
        found["band ratios"] += by_band_ratios(excerpt)
    person = found.pop("person")
    for name, given in found.items():
        kappa, same = cohen_kappa_score(person, given), np.mean(np.array(given) == found["YASA"])
        yield Figure(f"{name}: kappa against the human scoring", f"{kappa:.2f} (n = {len(given)})")
        if name != "YASA":
            target = ("95%", bool(same >= 0.95)) if name == "sleep" else ()
            yield Figure(f"{name}: epochs with YASA's stage", f"{same:.1%}", *target)
    for name, stage in (
        ("sleep", lambda r: sleep_of(r, "")),
        ("sleep --live", lambda r: run_stage(LiveSleep(), r)),
    ):
        began = time.process_time()
        list(stage(whole_night()))
        yield Figure(
            f"{name}: CPU for 8 h of 4 × 256 Hz, without reading", f"{time.process_time() - began:.1f} s"
        )
