"""The same generated EEG, written as each program writes it."""

from datetime import datetime

import numpy as np

START = 1_700_000_000.0
MUSE = ("TP9", "AF7", "AF8", "TP10")
BANDS = ("Delta", "Theta", "Alpha", "Beta", "Gamma")
MARKED_ROW = 5


def eeg(count):
    """(4, count), in µV."""
    return np.random.default_rng(3).normal(0, 20, (count, 4)).round(3).T


def rows(count, line, mark=",", copies=1):
    cells = (mark.join(f"{value:.3f}" for value in [*row] * copies) for row in eeg(count).T)
    return "".join(line(i, text, 12 if i == MARKED_ROW else 0) + "\n" for i, text in enumerate(cells))


def local(seconds):
    return datetime.fromtimestamp(START + seconds).isoformat(" ", "milliseconds")


def muselsl(count):
    body = rows(count, lambda i, x, marker: f"{START + i / 256:.3f},{x},0.000,{marker}")
    return "timestamps,TP9,AF7,AF8,TP10,Right AUX,Marker0\n" + body


def mind_monitor(count, rate=256):
    """On TP9 alpha has 10 µV² and each other band 1; the other electrodes have poor contact."""
    names = [f"{kind}_{name}" for kind in (*BANDS, "RAW", "HSI") for name in MUSE]
    logs = ",".join("1.0" if band == "Alpha" else "0.0" for band in BANDS for _ in MUSE)

    def line(i, x, marker):
        event = f"{local(i / rate)}{',' * 29}12\n" if marker else ""
        return f"{event}{local(i / rate)},{logs},{x},1,4,4,4"

    return ",".join(["TimeStamp", *names, "Elements"]) + "\n" + rows(count, line)


def muse_lab(count):
    def line(i, x, marker):
        stamp = f"{START + i / 256:.6f}"
        return f"{stamp},{x},,,,{marker or ''}" + ("" if i % 4 else f"\n{stamp},,,,,nan,{9000 + i}.0,nan,")

    return "timestamps,eeg_1,eeg_2,eeg_3,eeg_4,ppg_1,ppg_2,ppg_3,note\n" + rows(count, line)


def openbci_new(count):
    head = "%OpenBCI Raw EXG Data\n%Number of channels = 4\n%Sample Rate = 200 Hz\n"
    names = ", ".join(
        ["Sample Index", *(f"EXG Channel {i}" for i in range(4)), "Timestamp", "Marker Channel"]
    )
    return f"{head}{names}\n" + rows(
        count, lambda i, x, m: f"{i % 256}, {x}, {START + i / 200:.3f}, {m}", ", "
    )


def openbci_old(count):
    def line(i, x, marker):
        return f"{i % 256}, {x}, {'0.000, 0.000, 0.000' if i % 10 else '0.040, 0.420, 0.900'}, {local(i / 200)[11:]}"

    return "%OpenBCI Raw EEG Data\n%Number of channels = 4\n%Sample Rate = 200.0 Hz\n" + rows(
        count, line, ", "
    )


def brainflow(count):
    filler = "\t".join(["0.000000"] * 13)
    return rows(
        count, lambda i, x, m: f"{i % 256:f}\t{x}\t{filler}\t{START + i / 250:f}\t{m:f}", "\t", copies=2
    )


def emotiv(count):
    head = "title:a, headset type:INSIGHT, sampling rate:eeg_128;mot_64, version:2.0\n"
    names = "Timestamp,EEG.Counter,EEG.AF3,EEG.T7,EEG.Pz,EEG.T8,EEG.Battery,MarkerValueInt,CQ.AF3,MOT.AccX\n"

    def line(i, x, marker):
        return f"{START + i / 128:f},{i % 128},{x},4,{marker or ''},4,{'' if i % 2 else '0.980000'}"

    return head + names + rows(count, line)


def plain(count):
    return "time,label,Fp1,Fp2,O1,O2\n" + rows(count, lambda i, x, m: f"{i / 250:.3f},{m or ''},{x}")


SAMPLES = {
    write.__name__: write
    for write in (muselsl, mind_monitor, muse_lab, openbci_new, openbci_old, brainflow, emotiv, plain)
}
