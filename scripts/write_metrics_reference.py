"""Writes docs/metric-list.md from the registry. Run it with: make docs"""

from itertools import groupby

from glossary import DOCS, table

from neurocli.stages.metrics import registry
from neurocli.stages.metrics.eeg import RESEARCH_NOTICE

PAGE = DOCS / "metric-list.md"
INTRODUCTION = """\
# Every metric

<!-- Written by `make docs` from the registry in neurocli/stages/metrics. Edit that, not this page. -->

`neuro metrics --list` shows the same. [Measuring](measuring.md#metrics) explains windows, artefacts and nulls. A
group's name works in `--only`, as does `bands`.

An overall value is the mean over its electrodes, without those in `left_out`. An electrode is left out if it is noisy
from the start or for three quarters of 10 s, or has had a fault for 3 s; blinks never count. It returns after 5 s of
good signal, or once it is bad under 30% of the time. An artefact on any electrode in use spoils the value. With eight
or more electrodes, while under half are affected, each of those counts with its last clean reading instead.

**Needs** names the electrodes of the overall value, and the shortest window. **Checked** is the independent
implementation that a test compares the metric with on real recordings, and the relative tolerance.
**Source** says where a measure comes from; "after" means that the formula is ours. The citations were not
checked against the papers.
"""
NOTES = {
    "spectrum": """\
The spectrum is Welch's, from half-overlapping Hann segments of 2 s (or the window, if shorter), each without its mean.
A band excludes its upper edge, and ends at the Nyquist frequency. Hum at 50 and 60 Hz and their second and third
harmonics is always fitted and subtracted first, so `gamma` lacks about the last hertz below 50 Hz.

You may add 16 [bands of your own](measuring.md#bands-of-your-own). Such a band's share is of the power in 1–50 Hz plus
any part of the band outside that. `--band` overrides a band of the same name in the settings. The history keeps only
their overall values, and decoders do not learn from them.""",
    "scores": """\
Ratios on a scale of 0 to 1, not readings of a mind. See [how they move](validation.md#scores). Without calibration, an
ordinary person at a screen is near 0.5. Each electrode contributes its newest 4 s of clean signal (or one window, if
longer) from the last 10 s. Without ECG or PPG, `stress` is the headset's own, and `stress_from` names the vendor.""",
    "body": """\
These do not depend on `--window`. The heart is read from the clearest channel of the ECG, or else the PPG. An interval
is doubtful if a beat has an unusual shape, comes early or was missed. A value is null if over 25% of the time is
doubtful (20% for variability), or the signal has been absent for 3 s; after that, it starts afresh.

Tilt needs `acc_x`, `acc_y` and `acc_z` in g, mg or m/s². A Muse is recognised by having at least half of its
electrodes among TP9, AF7, AF8 and TP10. For other sensors, records have `"pose_from": "rest"`, upright is the median of
the first 120 still seconds, and y is assumed to point left (or x forward, if y is vertical). The two kinds of angle are
never pooled.""",
    "research": f"Only with `--research`. {RESEARCH_NOTICE} Several of these findings have not been replicated.",
}


def verdict(metric) -> str:
    return f"{'Passed' if metric['passed'] else 'Not shown to hold'}: {metric['contrast']}"


def row(metric) -> tuple[object, ...]:
    needs = metric["needs"] + (f"; {metric['min_window']:g} s" if metric["min_window"] else "")
    checked = verdict(metric) if metric["contrast"] else metric["checked"]
    return (
        f"`{metric['name']}`",
        metric["formula"],
        metric["unit"],
        metric["range"],
        needs,
        metric["source"],
        checked,
    )


def reference() -> str:
    page = INTRODUCTION
    for group, metrics in groupby(registry.describe(with_research=True), lambda metric: metric["group"]):
        page += f"\n## {group}\n\n" + (f"{NOTES[group]}\n\n" if group in NOTES else "")
        page += table(("Key", "Formula", "Unit", "Range", "Needs", "Source", "Checked"), map(row, metrics))
    return page


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
