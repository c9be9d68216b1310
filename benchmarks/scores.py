"""How each score moves from eyes open to closed, and from rest to arithmetic, for each person."""

import zipfile
from shlex import quote
from statistics import fmean

from benchmarks.support import SHARED_DATA, Figure, shell
from neurocli.stages.metrics.scores import METRICS

INSIGHT = SHARED_DATA / "eyes" / "emotiv" / "insight_baseline.zip"


def file(path):
    return [quote(str(SHARED_DATA / path))]


def members(word):
    with zipfile.ZipFile(INSIGHT) as archive:
        names = sorted(name for name in archive.namelist() if word in name)
    return [f"{quote(str(INSIGHT))} --member {quote(name)} --rate 128" for name in names]


def contrasts():
    for person in ("S001", "S002", "S003"):
        yield f"open → closed, {person}", *(file(f"eyes/eegmmidb/{person}R0{run}.edf") for run in (1, 2))
    yield "open → closed, Muse", file("eyes/muse/B_01_EO.csv"), file("eyes/muse/B_01_EC.csv")
    yield "open → closed, Insight", members("Open"), members("Closed")
    for person in ("Subject00", "Subject01"):
        yield f"rest → arithmetic, {person}", *(file(f"arithmetic/{person}_{run}.edf") for run in (1, 2))


def windows(sh, inputs):
    command = "neuro metrics {} --only scores --no-baseline"
    return [record for given in inputs for record in sh.records(command.format(given), "metrics")]


def mean_and_share(records, key):
    values = [record[key] for record in records if record[key] is not None]
    return f"{fmean(values):.2f}" if values else "null", f"{len(values) / len(records):.0%}"


def measure():
    with shell() as sh:
        for what, *conditions in contrasts():
            both = [windows(sh, inputs) for inputs in conditions]
            for metric in METRICS:
                means, shares = zip(*(mean_and_share(records, metric.key) for records in both), strict=True)
                yield Figure(
                    f"{metric.key}, {what}", f"{' → '.join(means)} (of {' and '.join(shares)} of windows)"
                )
