"""The coherence of people who never met, and the error that bridging a pulse leaves in its phase."""

import numpy as np
from scipy.signal import butter, hilbert, sosfiltfilt

import neurocli
from benchmarks.validation.recordings import COHORTS
from benchmarks.validation.writing import blocks, span, table
from neurocli.dsp.forecast import bridged

SECONDS, HUM_UV = 55, 30


def signals():
    """The header's `eeg` and the samples of ten people at rest."""
    for path in sorted((COHORTS / "arithmetic").glob("*_rest.edf"))[:10]:
        header, *records = neurocli.read(path)
        info = header["streams"]["eeg"]
        x = np.concatenate([record["data"] for record in records if record["type"] == "eeg"], axis=1)
        yield info, x[:, : round(SECONDS * info["rate"])]


def summary(pair, hum):
    people = {
        name: {"type": "header", "streams": {"eeg": info}} for name, (info, _) in zip("ab", pair, strict=True)
    }
    records = [{"type": "header", "streams": {}, "people": people}]
    for second in range(SECONDS):
        for name, (info, x) in zip("ab", pair, strict=True):
            n = np.arange(second * info["rate"], (second + 1) * info["rate"]).astype(int)
            data = x[:, n] + hum * np.sin(2 * np.pi * 50.02 * n / info["rate"])
            records.append(
                {"type": "merged", "person": name, "of": "eeg", "t": second, "data": data.tolist()}
            )
    return neurocli.run("metrics --only alpha --summary", records)[-1]


def bridging_error(info, x, seconds):
    """In degrees, at the onsets of a hole each second."""
    rate, signal = info["rate"], x[next(i for i, name in enumerate(info["channels"]) if "O1" in name)]
    onsets, holes = (np.arange(3, SECONDS - 3) * rate).astype(int), np.zeros(len(signal), bool)
    for onset in onsets:
        holes[onset - 2 : onset + round(seconds * rate) + 2] = True
    sections = butter(2, (8, 12), "bandpass", fs=rate, output="sos")
    filled = bridged(signal, holes, ~holes, min(128, round(rate / 4)))
    true, found = (hilbert(sosfiltfilt(sections, one))[onsets] for one in (signal, filled))
    return np.abs(np.angle(found / true, deg=True)).mean()


def section() -> str:
    people = list(signals())
    strangers = list(zip(people[::2], people[1::2], strict=True))
    cases = {
        "Two people who never met": [summary(pair, 0) for pair in strangers],
        f"The same, with {HUM_UV} µV of shared hum": [summary(pair, HUM_UV) for pair in strangers],
        "A person and their own copy": [summary((pair[0], pair[0]), 0) for pair in strangers],
    }
    keys = ("coherence", "coherence_shifted", "coherence_theta", "coherence_beta")
    errors = {ms: [bridging_error(*one, ms / 1000) for one in people] for ms in (10, 50, 100)}
    return blocks(
        "## Two people",
        f"""The first ten people of the arithmetic cohort, at rest, are [merged](sources.md#two-people) in five pairs
        for {SECONDS} s. Each figure is the range of the pairs' means. Nothing was tuned on them.""",
        table(
            ["Pair", *(f"`{key}`" for key in keys)],
            [
                [case, *(span([one[key] for one in found], ".2f") for key in keys)]
                for case, found in cases.items()
            ],
        ),
        "## Recorded pulses",
        """In the same people, a hole is cut each second and [bridged](loops.md#phase-locking). The error is
        the mean distance of the alpha phase at O1, at the hole's start, from that of the whole signal.
        Nothing was tuned on them.""",
        table(
            ["Blanking", "Error, with its range over people"],
            [[f"{ms} ms", f"{np.mean(found):.1f}° ({span(found, '.1f')})"] for ms, found in errors.items()],
        ),
    )
