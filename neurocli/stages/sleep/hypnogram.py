"""Measured epochs as `sleep_epoch` records, with a `sleep` summary after each night."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from neurocli.dsp import faults
from neurocli.dsp.sleep_features import EPOCH_SECONDS
from neurocli.records.types import Record
from neurocli.stages.sleep.cutter import LONGEST_BREAK_SECONDS, TOO_LARGE, Measured
from neurocli.stages.sleep.derivations import is_central
from neurocli.stages.sleep.model import STAGES
from neurocli.stages.sleep.night import Measurements, aligned, main_reason
from neurocli.stages.sleep.scoring import night_probabilities, no_verdict, verdict

Night = list[tuple[str | None, Measured]]
_ASLEEP = STAGES[1:]
_SHORT_SECONDS = 3 * 3600


def hypnograms(found: Measurements, name: str) -> Iterator[Record]:
    for night in _nights(found.epochs["eeg"]):
        eeg = [epoch for _, epoch in night]
        channels, derivations = {"eeg": eeg}, {}
        for kind in ("eog", "emg"):
            epochs = aligned([epoch for _, epoch in found.epochs.get(kind, ())], [epoch.t for epoch in eeg])
            if any(epoch.features is not None for epoch in epochs):
                channels[kind], derivations[kind] = epochs, found.epochs[kind][0][0]
        origin = "raw" if found.raw else "stored"
        records: list[Record] = [
            {"type": "sleep_epoch", "t": epoch.t, "duration": EPOCH_SECONDS}
            | (no_verdict(epoch.reason) if epoch.features is None else verdict(shares))
            | {"derivation": derivation, "from": origin}
            for (derivation, epoch), shares in zip(night, night_probabilities(channels), strict=True)
        ]
        yield from records
        main = Counter(derivation for derivation, _ in night if derivation).most_common(1)[0][0]
        yield {
            **{"type": "sleep", "ref": name, "t": eeg[0].t, "from": origin, "derivation": main},
            **{kind: derivations.get(kind) for kind in ("eog", "emg")},
            **statistics([record["stage"] for record in records]),
            "warnings": [*dict.fromkeys(found.notes), *_cautions(eeg, main)],
        }


def _nights(epochs: Sequence[tuple[str, Measured]]) -> Iterator[Night]:
    """In order of time, with the breaks between sessions filled in, and no moment counted twice."""
    night: Night = []
    for derivation, epoch in sorted(epochs, key=lambda each: each[1].t):
        last = night[-1][1].t if night else epoch.t - EPOCH_SECONDS
        steps = round((epoch.t - last) / EPOCH_SECONDS)
        if epoch.t - last > LONGEST_BREAK_SECONDS + EPOCH_SECONDS:
            yield night
            night = []
        else:
            night += [
                (None, Measured(last + i * EPOCH_SECONDS, None, faults.MISSING)) for i in range(1, steps)
            ]
        if steps:
            night.append((derivation, epoch))
    yield night


def statistics(stages: Sequence[str | None]) -> dict[str, Any]:
    """Times are in seconds. An unusable epoch counts as neither sleep nor wake."""
    counts = Counter(stages)
    asleep = [i for i, stage in enumerate(stages) if stage in _ASLEEP]
    scored = len(stages) - counts[None]
    period = [stage for stage in stages[asleep[0] : asleep[-1] + 1] if stage] if asleep else []
    latencies = {
        stage: (stages.index(stage) - asleep[0]) * EPOCH_SECONDS if counts[stage] else None
        for stage in _ASLEEP
    }
    return {
        "epochs": len(stages),
        "duration": len(stages) * EPOCH_SECONDS,
        "unusable": counts[None] * EPOCH_SECONDS,
        "total_sleep": len(asleep) * EPOCH_SECONDS if scored else None,
        "efficiency": round(len(asleep) / scored, 4) if scored else None,
        "sleep_latency": asleep[0] * EPOCH_SECONDS if asleep else None,
        "rem_latency": latencies["REM"],
        "latencies": latencies,
        "waso": period.count("W") * EPOCH_SECONDS if asleep else None,
        "awakenings": sum(before != "W" and after == "W" for before, after in pairwise(period)),
        "seconds": {stage: counts[stage] * EPOCH_SECONDS for stage in STAGES},
        "shares": {stage: round(counts[stage] / len(asleep), 4) if asleep else None for stage in _ASLEEP},
    }


def _cautions(epochs: Sequence[Measured], derivation: str) -> Iterator[str]:
    if all(epoch.features is None for epoch in epochs):
        reason = main_reason(epochs)
        unit = (
            "; if the values are not in µV, say so with --unit" if reason in (faults.FLAT, TOO_LARGE) else ""
        )
        yield f"no epoch is usable ({reason}){unit}"
        return
    if len(epochs) * EPOCH_SECONDS < _SHORT_SECONDS:
        yield "the model learnt on whole nights, and is less reliable on so short a stretch"
    if not is_central(derivation):
        yield f"{derivation} is not a central derivation; stages from it are unvalidated"
