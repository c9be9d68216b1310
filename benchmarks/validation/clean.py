"""Real blinks added to clean real EEG: what `clean` and meegkit's ASR leave of the error in band power."""

import numpy as np
from scipy import signal

from benchmarks.validation import recordings as rec
from benchmarks.validation.writing import blocks, span, table
from neurocli.dsp.artifacts import find_artifacts
from neurocli.dsp.mains import removed
from neurocli.records.types import make_header
from neurocli.stages.base import run_stage
from neurocli.stages.clean import Clean

BANDS = ((1, 4), (4, 8), (8, 13), (13, 30), (30, 45))
BLINK_SECONDS, EVERY_SECONDS = 1.2, 4
_TENS = {"T3": "T7", "T4": "T8", "T5": "P7", "T6": "P8"}


def _load(path):
    records = rec.load(path)
    info = records[0]["streams"]["eeg"]
    return rec.samples(records), info["rate"], [_TENS.get(name, name) for name in info["channels"]]


def _blinks(x, rate, lead):
    """Each lone blink on every channel, below 15 Hz, with its ends brought to zero. `lead` is where it is positive."""
    slow = signal.sosfiltfilt(signal.butter(4, 15, fs=rate, output="sos"), x)
    trace = signal.sosfiltfilt(signal.butter(2, (1, 8), "bandpass", fs=rate, output="sos"), lead)
    peaks, _ = signal.find_peaks(trace, (60, 400), distance=rate, width=(0.06 * rate, 0.3 * rate))
    length = round(BLINK_SECONDS * rate)
    parts = [slow[:, n - length // 3 :][:, :length] for n in peaks if length < n < x.shape[1] - length]
    parts = [part - np.linspace(part[:, 0], part[:, -1], length, axis=1) for part in parts]
    return [part * signal.windows.tukey(length, 0.4) for part in parts if np.ptp(part) < 800]


def _cap(half):
    """The authors removed the artefacts of `arithmetic`. The blinks are those of eegmmidb, at the same sites."""
    donors = [_load(path) for path in sorted(rec.EEGMMIDB.glob("*R01.edf"))]
    for path in rec.cohort("arithmetic", "*_rest")[half::2]:
        x, rate, names = _load(path)
        others = [
            signal.resample_poly(y[[sites.index(name) for name in names]], round(rate), round(at), axis=1)
            for y, at, sites in donors
        ]
        yield x, rate, names, [b for y in others for b in _blinks(y, rate, y[names.index("Fp1")])]


def _muse(half):
    """Each person's own blinks, on the two-second stretches of theirs that have no mark, joined by fades."""
    for path in rec.cohort("muse-screen")[half::2]:
        x, rate, names = _load(path)
        length, fade = round(2 * rate), round(rate / 4)
        parts = [signal.detrend(x[:, n : n + length]) for n in range(0, x.shape[1] - length, length)]
        parts = [
            part
            for part, plain in ((part, removed(part, rate)[0]) for part in parts)
            if not find_artifacts(plain, rate, tuple(names)) and np.ptp(plain, axis=1).max() < 100
        ]
        blinks = _blinks(x, rate, -(x[0] + x[3]) / 2)
        if len(parts) >= 35 and len(blinks) >= 5:
            joined = np.zeros((len(x), len(parts) * (length - fade) + fade))
            taper = np.sqrt(signal.windows.tukey(length, 2 * fade / length))
            for index, part in enumerate(parts):
                joined[:, index * (length - fade) :][:, :length] += removed(part, rate)[0] * taper
            yield joined, rate, names, blinks


def _ours(x, rate, names, **options):
    header = make_header("added blinks", "jsonl", {"eeg": {"rate": rate, "channels": names, "unit": "uV"}})
    return rec.samples(run_stage(Clean(**options), [header, {"type": "eeg", "t": 0.0, "n": 0, "data": x}]))


def _meegkit(x, rate, _names, cutoff):
    """As in its example: high-passed, fitted to the first minute, and applied a second at a time."""
    from meegkit.asr import ASR

    x = signal.sosfilt(signal.butter(2, 0.3, "highpass", fs=rate, output="sos"), x - x[:, :1])
    asr, step = ASR(sfreq=rate, cutoff=cutoff), round(rate)
    asr.fit(x[:, : 60 * step])
    return np.hstack([asr.transform(x[:, n : n + step]) for n in range(0, x.shape[1], step)]).real


def _powers(x, rate):
    """Bands × channels × windows of 2 s."""
    hz, _, power = signal.spectrogram(x, rate, "hann", round(2 * rate), round(rate))
    return np.array([power[:, (hz >= low) & (hz < high)].sum(1) for low, high in BANDS])


def scores(people, methods):
    """For each method and person: the share of the error left by window, and over the whole; and alpha's change."""
    found = {name: [] for name in methods}
    for x, rate, names, blinks in people:
        random, spoiled = np.random.default_rng(0), x.copy()
        for t in np.arange(1, x.shape[1] / rate - EVERY_SECONDS, EVERY_SECONDS):
            blink = blinks[random.integers(len(blinks))]
            spoiled[:, round((t + random.uniform(0, 2)) * rate) :][:, : blink.shape[1]] += blink
        truth = _powers(x, rate)

        def errors(y, truth=truth, rate=rate):
            power = _powers(y, rate)
            return np.array([abs(np.log(a)).mean() for a in (power / truth, power.sum(2) / truth.sum(2))])

        for name, method in methods.items():
            alpha = _powers(method(x, rate, names), rate)[2].sum() / truth[2].sum() - 1
            found[name].append([*errors(method(spoiled, rate, names)) / errors(spoiled), abs(alpha)])
    return {name: np.array(rows) for name, rows in found.items()}


def section() -> str:
    methods = {
        "`clean`": _ours,
        "meegkit, cutoff 5 (its default)": lambda *given: _meegkit(*given, 5),
        "meegkit, cutoff 20": lambda *given: _meegkit(*given, 20),
    }
    rows = [
        [f"{what}, {len(found)} people", name]
        + [f"{np.median(column):.0%} ({span(column, '.0%')})" for column in found.T[:2]]
        + [f"{np.median(found[:, 2]):.1%} ({found[:, 2].max():.1%})"]
        for what, people in (("Cap of 19 channels", _cap(1)), ("Muse", _muse(1)))
        for name, found in scores(people, methods).items()
    ]
    return blocks(
        "## Repair of blinks",
        f"""A real blink is added about every {EVERY_SECONDS} s, from the start, so nothing has a clean minute to
        learn from. On the cap, the EEG is the rest of `arithmetic` and the blinks are from eegmmidb. On the Muse,
        both are each person's own in `muse-screen`, the EEG being their unmarked stretches joined; people with
        under a minute of those, or under five blinks, are left out. A blink is cut from its recording, so it brings
        some of that EEG along. The error is the mean absolute log ratio to the true power, over five bands and all
        channels: of each 2 s window, and of the whole recording. The table gives the share of it that is left, as
        the median person and the range. Alpha's change is on the EEG with nothing added.
        [`clean`](measuring.md#filters) was tuned on every other person, and these are the rest. They are not quite
        unseen: an earlier design changed alpha by up to 11% in them, which is why alpha is now guarded.""",
        table(["EEG", "Method", "Left, by window", "Left, whole", "Change in clean alpha (largest)"], rows),
    )
