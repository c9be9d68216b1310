"""How often gestures act by chance, and how many deliberate ones are found, at default settings."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy.signal.windows import tukey

from benchmarks.support import SHARED_DATA
from neurocli.api import files
from neurocli.stages.base import run_stage
from neurocli.stages.gestures import Gestures

COHORTS = SHARED_DATA.parent / "cohorts"
OPENBCI = SHARED_DATA / "gestures/OpenBCI_GUI-v6-blinks-jawClench-alpha.txt"
OPENBCI_CLENCHES = [(8.3, 9.5), (11.6, 12.7), (82.0, 82.8), (84.4, 85.3)]
SCALES, GAPS = (1.0, 1.3, 1.5, 2.0), (0.3, 0.4, 0.5, 0.6)
BEFORE_BLINK, AFTER_BLINK = 0.1, 0.6  # the stretch that is copied, around a blink's onset
_CHUNK = 4096


def _gestures(records):
    return [record for record in run_stage(Gestures(), records) if record["type"] == "gesture"]


@dataclass
class Eeg:
    info: dict
    samples: np.ndarray

    @classmethod
    def read(cls, path: Path) -> "Eeg":
        header, *records = files.read(path)
        chunks = [np.array(record["data"], float) for record in records if record["type"] == "eeg"]
        return cls(header["streams"]["eeg"], np.hstack(chunks))

    @property
    def rate(self):
        return self.info["rate"]

    @property
    def seconds(self):
        return self.samples.shape[1] / self.rate

    @cached_property
    def gestures(self):
        """With times counted from the first sample."""
        chunks = (
            {"type": "eeg", "t": n / self.rate, "n": n, "data": self.samples[:, n : n + _CHUNK]}
            for n in range(0, self.samples.shape[1], _CHUNK)
        )
        return _gestures([{"type": "header", "streams": {"eeg": self.info}}, *chunks])


def _read_all(folder, *patterns):
    return [Eeg.read(path) for pattern in patterns for path in sorted(folder.glob(pattern))]


def _table(heads, rows):
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (heads, ["---"] * len(heads), *rows))


def _share(count, total):
    return f"{count} of {total} ({count / total:.0%})"


def _by_chance(name, tuned, recordings):
    hours = sum(eeg.seconds for eeg in recordings) / 3600
    counts = Counter(g[key] for eeg in recordings for g in eeg.gestures for key in ("gesture", "action"))
    counts["wink"] = counts["wink_left"] + counts["wink_right"]
    rates = [f"{counts[key] / hours:.1f}" for key in ("double_blink", "confirm", "wink", "yes", "clench")]
    ended = sum(any(g["action"] == "cancel" for g in eeg.gestures) for eeg in recordings)
    return [name, tuned, f"{hours * 60:.0f}", *rates, f"{ended} of {len(recordings)}"]


def _lone_blinks(eeg):
    """The middle half by size of the blinks with no other gesture within a second, with their drift removed."""
    times = np.array([g["t"] for g in eeg.gestures])
    length, edge = round((BEFORE_BLINK + AFTER_BLINK) * eeg.rate), round(0.04 * eeg.rate)
    blinks = []
    for g in eeg.gestures:
        first = round((g["onset"] - BEFORE_BLINK) * eeg.rate)
        x = eeg.samples[:, first : first + length]
        if g["gesture"] == "blink" and np.sum(abs(times - g["t"]) < 1) == 1 and x.shape[1] == length:
            drift = np.linspace(x[:, :edge].mean(1), x[:, -edge:].mean(1), length).T
            blinks.append((x - drift) * tukey(length, 0.2))
    blinks.sort(key=np.std)
    return blinks[len(blinks) // 4 : len(blinks) - len(blinks) // 4]


def _quiet_moments(eeg):
    """At least 15 s apart, from 20 s on, with no gesture in the 2.5 s before or the 1.5 s after."""
    moments = []
    for t in np.arange(20, eeg.seconds - 3, 0.25):
        is_quiet = not any(g["t"] > t - 2.5 and g["onset"] < t + 1.5 for g in eeg.gestures)
        if is_quiet and (not moments or t - moments[-1] >= 15):
            moments.append(t)
    return moments


def spliced(eeg, scale, averaged):
    """The recording with pairs of its own blinks added, and when each pair begins."""
    blinks, samples, chance = _lone_blinks(eeg), eeg.samples.copy(), np.random.default_rng(0)
    moments = _quiet_moments(eeg) if len(blinks) >= 2 else []
    if averaged and moments:
        blinks = [np.median(blinks, axis=0)] * 2
    for index, t in enumerate(moments):
        pair = chance.choice(len(blinks), 2, replace=False)
        for onset, which in zip((t, t + GAPS[index % len(GAPS)]), pair, strict=True):
            first = round((onset - BEFORE_BLINK) * eeg.rate)
            samples[:, first : first + blinks[which].shape[1]] += scale * blinks[which]
    return replace(eeg, samples=samples), moments


def _confirmed(recordings, scale, averaged):
    count = total = 0
    for eeg, moments in (spliced(each, scale, averaged) for each in recordings):
        onsets = [g["onset"] for g in eeg.gestures if g["action"] == "confirm"]
        count += sum(any(abs(onset - t) < 0.3 for onset in onsets) for t in moments)
        total += len(moments)
    return _share(count, total)


def _confirms_by_timing(recordings):
    """Per hour, if the blinks that were found had come as a headset's own detections, which have no size."""
    count = 0
    for eeg in recordings:
        ticks = {round(32 * g["t"]) for g in eeg.gestures if "blink" in g["gesture"]}
        face = (
            {"type": "face", "t": tick / 32, "eyes": "blink" if tick in ticks else "neutral"}
            for tick in range(round(32 * eeg.seconds))
        )
        header = {"type": "header", "streams": {}, "vendor_streams": ["face"]}
        count += sum(g["action"] == "confirm" for g in _gestures([header, *face]))
    return 3600 * count / sum(eeg.seconds for eeg in recordings)


def _hum(recordings):
    kept = total = added = 0
    for index, eeg in enumerate(recordings):
        t = np.arange(eeg.samples.shape[1]) / eeg.rate
        hum = 100 * np.sin(2 * np.pi * (49.95, 60.03)[index % 2] * t)
        humming = replace(eeg, samples=eeg.samples + hum).gestures
        same = sum(
            any(
                (g["gesture"], g["action"]) == (h["gesture"], h["action"]) and abs(g["t"] - h["t"]) < 0.1
                for h in humming
            )
            for g in eeg.gestures
        )
        kept, total, added = kept + same, total + len(eeg.gestures), added + max(0, len(humming) - same)
    return f"{kept} of {total} gestures are unchanged, and {added} are new"


def _blink_f1():
    records = list(files.read(SHARED_DATA / "gestures/ear_eog_raw.fif"))
    blinks = np.array([g["t"] for g in _gestures(records) if "blink" in g["gesture"]])
    labels, unmatched = (
        [record for record in records if record["type"] == "label"],
        np.ones(len(blinks), bool),
    )
    for label in labels:
        in_time = unmatched & (blinks >= label["t"]) & (blinks <= label["t"] + label["duration"] + 0.1)
        unmatched[np.flatnonzero(in_time)[:1]] = False
    found = (~unmatched).sum()
    f1 = 2 * found / (len(blinks) + len(labels))
    return f"F1 {f1:.2f}: {found} of {len(labels)} found, and {unmatched.sum()} extra"


def _clenches():
    gestures = Eeg.read(OPENBCI).gestures
    times = [g["t"] for g in gestures if g["gesture"] == "clench"]
    delays = [t - begin for t in times for begin, end in OPENBCI_CLENCHES if begin <= t <= end]
    return (
        f"{len(delays)} of {len(OPENBCI_CLENCHES)} found, {min(delays):.2f}–{max(delays):.2f} s after their labelled"
        f" onsets, and {len(times) - len(delays)} extra. They last about a second, and"
        f" {sum(g['action'] == 'cancel' for g in gestures)} of them also counted as held"
    )


def _head_moves():
    records = list(files.read(SHARED_DATA / "gestures/museMonitor_2021-10-21--16-15-42.zip"))
    moves = [g for g in _gestures(records) if g["from"] == "motion"]
    acted = Counter(g["gesture"].partition("_")[0] for g in moves if g["action"])
    made = Counter(g["gesture"].partition("_")[0] for g in moves)
    return "; ".join(f"{acted[name]} of {count} {name}s had an action" for name, count in made.items())


def section() -> str:
    screen = _read_all(COHORTS, "muse-screen/*.edf")
    tuning, held_out = screen[::2], screen[1::2]
    rest = _read_all(SHARED_DATA, "eyes/eegmmidb/*.edf", "arithmetic/*.edf")
    chance = _table(
        [
            "Recordings",
            "Used for tuning",
            "Minutes",
            "Double blinks",
            "`confirm`",
            "Winks",
            "`yes`",
            "Clenches",
            "With a `cancel`",
        ],
        [
            _by_chance("A Muse at a screen, every other person", "Yes", tuning),
            _by_chance("A Muse at a screen, the other people", "Once", held_out),
            _by_chance("A Muse at a screen, all", "Yes", screen),
            _by_chance(
                "A Muse with strong hum, eyes open and closed", "No", _read_all(COHORTS, "muse-eyes/*.edf")
            ),
            _by_chance("A Muse in evoked-response runs", "No", _read_all(COHORTS, "muse-evoked/*.edf")),
            _by_chance("A Muse, relaxing and concentrating", "No", _read_all(COHORTS, "muse-states/*.edf")),
            _by_chance("Laboratory caps, rest and arithmetic", "For gestures, not actions", rest),
            _by_chance(
                "Laboratory caps, with artefacts removed by their authors",
                "No",
                _read_all(COHORTS, "arithmetic/*.edf"),
            ),
        ],
    )
    firm = _table(
        ["Added blinks", "Size", "`confirm`, people used for tuning", "`confirm`, the others (used once)"],
        [
            [kind, f"{scale:g} ×", *(_confirmed(people, scale, averaged) for people in (tuning, held_out))]
            for kind, averaged in (("The person's median blink, twice", True), ("Two single blinks", False))
            for scale in SCALES
        ],
    )
    others = _table(
        ["Check", "Used for tuning", "Result"],
        [
            ["Blinks in 30 min of one frontal channel, against its authors' annotations", "Yes", _blink_f1()],
            ["Model-labelled clenches in OpenBCI's Cyton sample", "Yes", _clenches()],
            ["100 µV of hum at 49.95 or 60.03 Hz, added to the Muses at a screen", "No", _hum(screen)],
            [
                "Their blinks, fed in as a headset's own detections, which have no size",
                "Half",
                f"{_confirms_by_timing(tuning):.1f} `confirm` an hour in the people used for tuning,"
                f" and {_confirms_by_timing(held_out):.1f} in the others",
            ],
            ["Head moves in 5 min of an unlabelled Muse recording", "Yes", _head_moves()],
        ],
    )
    return f"""## Gestures

[Gestures](measuring.md#gestures) says what each one takes. Each recording is played through the stage from its start.

### Actions by chance

Nobody in these recordings was asked to gesture, so every action is a false one. The figures are per hour, except
that the last column counts the recordings in which a practice would have been ended. The thresholds were chosen on
every other person at a screen. Those for `confirm` were tightened once after the other people had been measured, so
the other sets are the cleaner test.

{chance}

### Deliberate double blinks

None of the recordings has labelled double blinks, so they are spliced in. Two of a person's own middle-sized blinks are
scaled and added {GAPS[0]:g}–{GAPS[-1]:g} s apart, in quiet stretches of the same recording at a screen. Single blinks
bring their own noise and muscle, scaled with them. Blinks of the ordinary size, 1 ×, are not meant to confirm.

{firm}

### Other checks

A blink matches an annotation if its record comes between the closure's start and 100 ms after its end.

{others}

Deliberate winks, head moves, bites of over 1.2 s and Emotiv's own detections have been tried only on generated signals.

The recordings at a screen are by the NeuroTechX eeg-notebooks contributors, and the evoked runs by Barachant,
Banville and NeuroTechX contributors (both BSD-3-Clause). Those with hum are from GitHub user 6661647a77616e, those
of relaxing and concentrating from Bird et al. 2018, and the one with head moves from GitHub user blue-sky-sea. The
laboratory recordings are by Schalk et al. 2004 and Zyma et al. 2019 (PhysioNet, ODC-By 1.0). The annotated blinks
are the pyblinker authors' (BSD-3-Clause), and the Cyton sample is OpenBCI's (MIT).
"""
