"""The phase error of `neuro phase` on public recordings, beside the endpoint-corrected Hilbert transform."""

from shlex import quote

import edfio
import numpy as np
from meegkit.phase import ECHT
from scipy.signal import butter, hilbert, sosfiltfilt

from benchmarks.support import SHARED_DATA, Figure, shell

EYES_CLOSED = [SHARED_DATA / "eyes" / "eegmmidb" / f"S00{person}R02.edf" for person in (1, 2, 3)]
SLEEP = {"excerpt1.txt": 100, "excerpt7.txt": 200}
RATE, BAND, LEAD, SPAN = 160, (8, 12), 0.02, (5, 59)


def score(x, times):
    """The mean absolute error from the peak in degrees, and the triggers a second."""
    analytic = hilbert(sosfiltfilt(butter(2, BAND, "bandpass", fs=RATE, output="sos"), x))
    times = np.array([t for t in times if SPAN[0] <= t <= SPAN[1]])
    errors = np.angle(np.interp(times * RATE, np.arange(len(x)), analytic), deg=True)
    return np.abs(errors).mean(), len(times) / (SPAN[1] - SPAN[0])


def own_times(sh, path, gated):
    options = "--band 8-12 --channel O1 --lead 20ms" + ("" if gated else " --min-amplitude 0")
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


def figure(what, scores, target=None):
    errors, rates = np.array(scores).T
    each = ", ".join(f"{error:.1f}" for error in errors)
    measured = f"{errors.mean():.1f}° ({each}); {rates.min():.1f}–{rates.max():.1f} a second"
    if target is None:
        return Figure(what, measured)
    met = bool(errors.mean() <= target and rates.min() >= 1)
    return Figure(what, measured, f"{target}°, 1 a second", met)


def measure():
    people = {path: edfio.read_edf(path).get_signal("O1..").data for path in EYES_CLOSED}
    with shell() as sh:
        for kind, gated in (("gated", True), ("ungated", False)):
            own = [score(x, own_times(sh, path, gated)) for path, x in people.items()]
            yield figure(f"alpha phase error, {kind}", own, 18 if gated else None)
            yield figure(f"meegkit's ecHT, {kind}", [score(x, echt_times(x, gated)) for x in people.values()])
        nights = [
            sh.records(
                f"neuro phase --evaluate {quote(str(SHARED_DATA / 'sleep' / 'dreams' / name))} "
                f"--rate {rate} --band 0.5-2",
                "phase_score",
            )[0]
            for name, rate in SLEEP.items()
        ]
        for kind in ("gated", "ungated"):
            scores = [(night[kind]["mean_abs_error"], night[kind]["per_second"]) for night in nights]
            yield figure(f"slow-wave phase error, {kind}", scores)
