"""The phase error of `neuro phase` on public recordings, beside the endpoint-corrected Hilbert transform."""

from shlex import quote

import edfio
import numpy as np
from meegkit.phase import ECHT
from scipy.signal import butter, hilbert, sosfiltfilt

from benchmarks.support import shell
from benchmarks.validation.recordings import DREAMS, EEGMMIDB, EXCERPT_RATES
from benchmarks.validation.writing import blocks, span, table
from neurocli.stages.phase import Phase

EYES_CLOSED = [EEGMMIDB / f"S00{person}R02.edf" for person in (1, 2, 3)]
RATE, BAND, SPAN = 160, (8, 12), (5, 59)
LEAD = Phase.lead


def score(x, times):
    """The mean absolute error from the peak in degrees, and the triggers a second."""
    analytic = hilbert(sosfiltfilt(butter(2, BAND, "bandpass", fs=RATE, output="sos"), x))
    times = np.array([t for t in times if SPAN[0] <= t <= SPAN[1]])
    errors = np.angle(np.interp(times * RATE, np.arange(len(x)), analytic), deg=True)
    return np.abs(errors).mean(), len(times) / (SPAN[1] - SPAN[0])


def own_times(sh, path, options, gated):
    options += " --channel O1" + ("" if gated else " --min-amplitude 0")
    triggers = sh.records(f"neuro phase {quote(str(path))} {options}", "trigger")
    return [trigger["n"] / RATE + trigger["at"] - trigger["t"] for trigger in triggers]


def echt_times(x, gated):
    """Untuned: the last second's endpoint phase, carried forward at the middle of the band."""
    windows = np.lib.stride_tricks.sliding_window_view(x, RATE).T
    ends = ECHT(*BAND, RATE).fit_transform(windows - windows.mean(0))[-1]
    amplitudes, hz, times = np.abs(ends), np.mean(BAND), [0.0]
    waits = (-np.angle(ends) / (2 * np.pi) - hz * LEAD) % 1 / hz
    for i in np.flatnonzero(waits < 1.5 / RATE):
        at = (i + RATE - 1) / RATE + LEAD + waits[i]
        is_strong = amplitudes[i] >= np.median(amplitudes[max(0, i - 40 * RATE) : i + 1])
        if at - times[-1] > 0.7 / BAND[1] and (is_strong or not gated):
            times.append(at)
    return times


def slow_wave_scores(sh):
    nights = [
        sh.records(
            f"neuro phase --evaluate {quote(str(DREAMS / f'excerpt{number}.txt'))}"
            f" --rate {EXCERPT_RATES[number]} --band 0.5-2",
            "phase_score",
        )[0]
        for number in (1, 7)
    ]
    return [
        [(night[kind]["mean_abs_error"], night[kind]["per_second"]) for night in nights]
        for kind in ("gated", "ungated")
    ]


def row(what, tuned, gated, ungated):
    (errors, rates), (all_errors, _) = np.array(gated).T, np.array(ungated).T
    mean = f"{errors.mean():.1f}° ({span(errors, '.1f')})"
    return [what, tuned, mean, span(rates, ".1f"), f"{all_errors.mean():.1f}°"]


def section() -> str:
    people = {path: edfio.read_edf(path).get_signal("O1..").data for path in EYES_CLOSED}
    both = (True, False)
    with shell() as sh:
        default, short = (
            [[score(x, own_times(sh, path, options, gated)) for path, x in people.items()] for gated in both]
            for options in ("", "--lead 20ms")
        )
        slow = slow_wave_scores(sh)
    echt = [[score(x, echt_times(x, gated)) for x in people.values()] for gated in both]
    return blocks(
        "## Phase",
        """The error is the mean distance of a trigger from the peak, [as found in
        hindsight](loops.md#phase-locking), with its range over people; chance is 90°.
        Alpha is at O1 in the three people of eegmmidb, with eyes closed.
        Slow waves (0.5–2 Hz) are from DREAMS excerpts 1 and 7, whatever the stage.""",
        table(
            ["Forecast", "Used for tuning", "Error", "Triggers a second", "With `--min-amplitude 0`"],
            [
                row(f"Alpha, at the default lead of {LEAD * 1000:g} ms", "Yes", *default),
                row("Alpha, `--lead 20ms`", "Yes", *short),
                row("Alpha, by meegkit's ecHT at the default lead", "No", *echt),
                row("Slow waves", "No", *slow),
            ],
        ),
        """The endpoint-corrected Hilbert transform (ecHT; Schreglmann et al. 2021) is untuned: one-second windows,
        carried forward at 10 Hz. Our forecast has the advantage of aiming at the very filter that scores it.""",
    )
