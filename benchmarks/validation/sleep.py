"""Sleep stages against YASA's own and against a person's scoring."""

import warnings
from collections import defaultdict
from functools import cache
from importlib.metadata import version
from itertools import pairwise

import numpy as np
from scipy.signal import welch
from sklearn.metrics import cohen_kappa_score

from benchmarks.support import Figure
from benchmarks.validation.recordings import DREAMS, EXCERPT_RATES
from benchmarks.validation.writing import blocks, table
from neurocli.api.files import read
from neurocli.api.sleep import sleep_of
from neurocli.stages.base import run_stage
from neurocli.stages.sleep.live import LiveSleep

RATES = {excerpt: EXCERPT_RATES[excerpt] for excerpt in (1, 7)}
YASA = f"YASA {version('yasa')} itself"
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


@cache
def staged():
    found = defaultdict(list)
    for excerpt, rate in RATES.items():
        records = list(read(DREAMS / f"excerpt{excerpt}.txt", rate=rate))
        causal = list(run_stage(LiveSleep(in_session=True), records))
        found["person"] += scored(excerpt)
        found[YASA] += yasas(excerpt)
        found["`sleep`"] += stages(sleep_of(records, ""))
        found["`sleep --live`"] += stages(causal)
        found["`sleep`, from stored features"] += stages(
            sleep_of([{**r, "via": "standard"} for r in causal], "")
        )
        found["NeuroSkill's rule on band ratios, with N2 where none applies"] += by_band_ratios(excerpt)
    return found


def section() -> str:
    found = dict(staged())
    person = found.pop("person")
    rows = [
        [name, f"{np.mean(np.array(given) == found[YASA]):.1%}", f"{cohen_kappa_score(person, given):.2f}"]
        for name, given in found.items()
    ]
    return blocks(
        "## Sleep",
        f"""The model is YASA's, and nothing was tuned on these {len(person)} epochs of one central channel, from DREAMS
        excerpts 1 and 7. The human scoring is in 20 s epochs, by Rechtschaffen and Kales; each 30 s takes its
        commonest stage, with S3 and S4 as N3. [This evidence is thin](history.md#sleep).""",
        table(["Staged by", "Epochs with YASA's stage", "Cohen's kappa against the human scoring"], rows),
    )


def figures():
    agreement = np.mean(np.array(staged()["`sleep`"]) == staged()[YASA])
    yield Figure("sleep: epochs with YASA's stage", f"{agreement:.1%}", "95%", bool(agreement >= 0.95))
