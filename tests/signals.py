"""Small generated streams, and ways to look at them."""

import numpy as np

from neurocli.api import files
from neurocli.sources.spec import parse_source

RATE = 128


def header(channels=("O1", "O2"), rate=RATE, **info):
    return {"type": "header", "streams": {"eeg": {"rate": rate, "channels": list(channels), **info}}}


def noise(seconds, channels=2):
    return np.random.default_rng(0).normal(0, 10, (channels, round(seconds * RATE))).round(2)


def chunks(samples, size=RATE, start=0.0):
    return [
        {"type": "eeg", "t": start + n / RATE, "data": samples[:, n : n + size].tolist()}
        for n in range(0, samples.shape[1], size)
    ]


def joined(records, stream="eeg"):
    return np.concatenate([np.array(r["data"], float) for r in records if r["type"] == stream], axis=1)


def replayed(source, seconds=None, chunk=None, speed=None, loop=False, **options):
    return list(files.replay(parse_source(str(source), options, speed, loop), seconds, chunk))
