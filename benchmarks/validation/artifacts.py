"""Which windows are marked as blinks or muscle, and which recordings `quality` calls good."""

from statistics import fmean

import numpy as np

from benchmarks.support import SHARED_DATA
from benchmarks.validation import recordings as rec
from benchmarks.validation.writing import blocks, span, table
from neurocli.dsp import mains
from neurocli.dsp.artifacts import BLINK, MUSCLE, find_artifacts
from neurocli.stages.base import run_stage
from neurocli.stages.quality import Quality

WINDOWS = (2, 0.5, 1, 4)
OPENBCI = SHARED_DATA / "gestures" / "OpenBCI_GUI-v6-blinks-jawClench-alpha.txt"
CLENCHES, BLINK_RUNS = (8.9, 12.1, 82.4, 84.8), (5.2, 16, 80.3)  # model-labelled


def _marks(x, rate, names, seconds, middles=None):
    """Of the windows with these middles, else of one every 0.5 s."""
    length = round(seconds * rate)
    if middles is None:
        middles = np.arange(seconds / 2, x.shape[1] / rate, 0.5)
    firsts = [first for t in middles if 0 <= (first := round(t * rate - length / 2)) <= x.shape[1] - length]
    return [find_artifacts(mains.removed(x[:, n : n + length], rate)[0], rate, names) for n in firsts]


def _share(*given):
    return fmean(map(bool, _marks(*given)))


def _at_o1():
    loaded = [rec.load(path) for path in sorted(rec.EEGMMIDB.glob("*.edf"))]
    rows = [rec.samples(each)[[each[0]["streams"]["eeg"]["channels"].index("O1")]] for each in loaded]

    def shares(name, seconds):
        return span([_share(x, 160, (name,), seconds) for x in rows], ".0%")

    yield ["O1 in eegmmidb, eyes open and closed", *(shares("O1", seconds) for seconds in WINDOWS)]
    yield ["The same, with no channel name", *(shares("ch1", seconds) for seconds in WINDOWS)]


def _deep_sleep():
    nights = []
    for number in (1, 7):
        records, codes = rec.excerpt(number)
        middles = (np.flatnonzero(codes <= rec.STAGE_3) + 0.5) * rec.CODE_SECONDS
        nights.append((rec.samples(records), rec.EXCERPT_RATES[number], middles))
    shares = [
        [_share(x, rate, ("AF7",), seconds, middles) for x, rate, middles in nights] for seconds in WINDOWS
    ]
    return ["Deep sleep in DREAMS, named AF7", *(span(each, ".0%") for each in shares)]


def _closures():
    records = rec.load(SHARED_DATA / "gestures" / "ear_eog_raw.fif")
    x, eeg, start = rec.samples(records), records[0]["streams"]["eeg"], rec.start_of(records)
    middles = [label["t"] - start + label["duration"] / 2 for label in rec.of_type(records, "label")]
    shares = (_share(x, eeg["rate"], tuple(eeg["channels"]), seconds, middles) for seconds in WINDOWS)
    return ["Centred on an eye closure in pyblinker's sample", *(f"{share:.0%}" for share in shares)]


def _openbci():
    records = rec.load(OPENBCI)
    x, eeg = rec.samples(records), records[0]["streams"]["eeg"]
    for what, middles, row, kind in (
        ("clench", CLENCHES, 2, MUSCLE),
        ("run of blinks", BLINK_RUNS, 0, BLINK),
    ):
        found = (_marks(x, eeg["rate"], tuple(eeg["channels"]), seconds, middles) for seconds in WINDOWS)
        counts = (f"{sum(marks.get(row) == kind for marks in each)} of {len(each)}" for each in found)
        yield [f"Centred on a model-labelled {what} in OpenBCI's", *counts]


def _good(paths):
    """The median recording's share of windows with three quarters of the channels good."""
    judged = (rec.of_type(run_stage(Quality(), rec.load(path)), "quality") for path in paths)
    return f"{np.median([fmean(window['quality'] >= 0.75 for window in each) for each in judged]):.0%}"


def section() -> str:
    return blocks(
        "## Blinks and muscle",
        """The table gives the windows that are [marked](measuring.md#quality), by their length. The
        thresholds were set on these recordings. The first three rows should be low, and the others high.""",
        table(
            ["Windows", f"{WINDOWS[0]} s (default)", *(f"{seconds} s" for seconds in WINDOWS[1:])],
            [*_at_o1(), _deep_sleep(), _closures(), *_openbci()],
        ),
        f"""In the median recording, `quality` calls three quarters of the channels good in
        {_good(rec.EEGMMIDB.glob("*.edf"))} of windows in eegmmidb, {_good(rec.cohort("muse-screen"))} in `muse-screen`
        and {_good(rec.cohort("muse-eyes"))} in `muse-eyes`, and in {_good([rec.UNWORN])} for a Muse that nobody
        wears.""",
    )
