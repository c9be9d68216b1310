"""Sends as muselsl does (Unix timestamps, four streams) beside a marker stream on LSL's clock.

Run it only confined. The first EEG channel counts samples, in mV, and a marker names the sample it lies on.
Twelve samples are lost every two seconds, and the second channel is NaN at every hundredth.
"""

import math
import time

import pylsl

RATE = 256


def outlet(kind, rate, labels, unit):
    info = pylsl.StreamInfo("Muse", kind, len(labels), rate, "float32", "Muse00:55")
    info.set_channel_labels(labels)
    info.set_channel_units(unit)
    return pylsl.StreamOutlet(info)


eeg = outlet("EEG", RATE, ["TP9", "EEG af7", "Right AUX"], "millivolts")
acc, gyro = outlet("ACC", 64, list("XYZ"), "g"), outlet("GYRO", 64, list("XYZ"), "dps")
ppg = outlet("PPG", 64, ["PPG1", "PPG2", "PPG3"], "mmHg")
words = pylsl.StreamOutlet(pylsl.StreamInfo("it's a task", "Markers", 1, 0, "string", "task"))
codes = pylsl.StreamOutlet(pylsl.StreamInfo("codes", "Markers", 1, 0, "int32", "codes"))
readings = [(pylsl.local_clock(), time.time(), pylsl.local_clock()) for _ in range(9)]
lsl_zero, unix_zero, _ = min(readings, key=lambda reading: reading[2] - reading[0])
print(f'{{"type": "ready", "zero": {unix_zero}}}', flush=True)
for first in range(0, 300 * RATE, 12):
    indices = range(first, first + 12)
    stamps = [unix_zero + n / RATE for n in indices]
    time.sleep(max(0, stamps[-1] + 0.02 - time.time()))
    if first % 516 != 504:
        eeg.push_chunk([[n, 1 if n % 100 else math.nan, 2] for n in indices], stamps)
    for sibling, value in ((acc, 1), (gyro, 2), (ppg, 3)):
        sibling.push_chunk([[value] * 3] * 3, stamps[3::4])
    if first % 60 == 0:
        words.push_sample([f"µ {first}"], lsl_zero + first / RATE)
        codes.push_sample([first], lsl_zero + first / RATE)
