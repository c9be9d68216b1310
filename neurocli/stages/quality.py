"""The `quality` stage: whether each electrode gives EEG, by its signal and by the device's own word."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from neurocli.dsp.artifacts import NO_LOSS, artifacts_in, densities
from neurocli.dsp.faults import FLAT, MISSING, RAILED, amplitude_warning, faults_in
from neurocli.dsp.montage import in_region
from neurocli.dsp.quality import Level, levels
from neurocli.errors import NeuroError, UsageError
from neurocli.formats.options import microvolts_per_unit
from neurocli.records.notices import warn
from neurocli.records.samples import Array
from neurocli.records.types import MIN_EEG_RATE, Record, Stamp, is_number, stamp_of, unchecked
from neurocli.records.types import Quality as QualityRecord
from neurocli.stages.base import PASS, Stage, duration
from neurocli.stages.blanking import Blanker
from neurocli.stages.lowpassed import muscle_losses
from neurocli.stages.windows import Window, Windower, stacked

MIN_WINDOW, MAX_WINDOW = 0.5, 30.0
HISTORY_SECONDS = 10.0
CONTACT_FRESH_SECONDS = 5.0
GOOD_CONTACT = 0.5
NOTABLE_MAINS = 0.05
MOST_ARTIFACTS = 0.8  # calibration needs a fifth of its windows clean
MOSTLY_HUM = 0.8
_LONGEST_SHARE_WINDOW = (
    2.0  # one twitch spoils so many longer windows that their share says little of contact
)
STALLED = "stalled"
STATES = ("good", "noisy", FLAT, RAILED)
"""From best to worst."""
_STATE_FOR = {None: "good", FLAT: FLAT, MISSING: FLAT, STALLED: FLAT, RAILED: RAILED}

Verdict = dict[str, Any]


@dataclass
class Quality(Stage):
    """Say whether each electrode is good, noisy, flat or railed, with its mains and artefact shares.

    The window may be 0.5 to 30 s. A channel that an earlier stage marked as bad is never good. If a headset
    gives no EEG, its own reports of contact are passed on.

    Examples:
      neuro stream --for 5s | neuro quality
      neuro quality sample.jsonl --hop 2 | jq -c '.channels | map_values(.state)'
      neuro quality sample.jsonl | neuro when 'quality < 0.75' --for 2s
    """

    window: float = duration("2s", "How much EEG each record looks at.")
    hop: float = duration("0.5s", "The time from one record to the next.")
    pass_all: bool = PASS

    writes = ("quality",)
    agent_may_set = "window hop pass"

    def __post_init__(self) -> None:
        window, hop = self.window, self.hop
        if not MIN_WINDOW <= window <= MAX_WINDOW or hop <= 0:
            raise UsageError(
                "bad-window",
                f"cannot judge with a window of {window:g} s and a hop of {hop:g} s",
                f"Use a window of {MIN_WINDOW:g} to {MAX_WINDOW:g} s and a hop above 0.",
            )
        self._judge: _Judge | None = None
        self._contacts = _Contacts()
        self._produced = False

    def start(self, header: Record) -> Record:
        eeg = header["streams"].get("eeg")
        self._judge, self._contacts = None, _Contacts()
        if eeg and eeg["rate"] >= MIN_EEG_RATE and eeg["channels"]:
            hop = max(1, round(self.hop * eeg["rate"]))
            self._windower = Windower(eeg, round(self.window * eeg["rate"]), hop)
            self._judge, self._blanker = _Judge(header, hop), Blanker(eeg)
        return header

    def consumes(self, record: Record) -> bool:
        return super().consumes(record) or record["type"] == "quality"

    def feed(self, record: Record) -> Iterator[Record]:
        kind, judge = record["type"], self._judge
        stalled = kind == "state" and record.get("state") == STALLED
        if kind == "quality" and record.get("vendor"):
            self._contacts.add(record)
        if judge is None:
            if kind == "quality":  # a source that reports contact and has no EEG
                self._produced = True
                yield record
            elif stalled and (names := self._contacts.names()):
                yield self._record(stamp_of(record), {name: _faulty(STALLED) for name in names}, None)
        elif kind == "stim":
            self._blanker.note(record)
        elif kind == "eeg":
            for window, own in judge.verdicts(map(self._blanker.clean, self._windower.feed(record))):
                self._produced = True
                channels = self._contacts.merged(own, window.stamp["t"])
                yield self._record(window.stamp, channels, judge.mains_hz)
        elif stalled or (kind == "gap" and record.get("stream", "eeg") == "eeg"):
            self._windower.reset()
            if stalled:
                yield self._record(stamp_of(record), {name: _faulty(STALLED) for name in judge.names}, None)

    def finish(self) -> Iterator[Record]:
        if self._judge is None and not self._produced:
            raise NeuroError(
                "no-eeg",
                f"quality needs EEG at {MIN_EEG_RATE} Hz or more, or a device's contact values; the input has neither",
                "See what a file holds with: neuro inspect FILE",
            )
        if not self._produced:
            warn(f"the input ended before one {self.window:g} s window was full, so nothing was judged")
        return iter(())

    def _record(self, stamp: Stamp, channels: dict[str, Verdict], mains_hz: int | None) -> QualityRecord:
        good = sum(verdict["state"] == "good" for verdict in channels.values())
        return {
            "type": "quality",
            **stamp,
            "quality": good / len(channels),
            "window": self.window,
            "mains_hz": mains_hz,
            "channels": unchecked(channels),
        }


def _verdict(state: str, reason: str | None, rms: float | None = None, mains: float | None = None) -> Verdict:
    return {
        "state": state,
        "reason": reason,
        "rms": rms,
        "mains": mains,
        "artifact_share": None,
        "contact": None,
    }


def _state_for(reason: str | None) -> str:
    """No signal counts as flat. An earlier stage may give a reason that is none of ours."""
    return _STATE_FOR.get(reason, "noisy")


def _faulty(reason: object) -> Verdict:
    return _verdict(_state_for(str(reason)), str(reason))


class _Judge:
    """Judges each window by itself. Only the artefact share, what follows from it, and the mains look further back."""

    def __init__(self, header: Record, hop: int) -> None:
        eeg, self._losses = header["streams"]["eeg"], muscle_losses(header)
        self.names: list[str] = eeg["channels"]
        self._rear = in_region(self.names, "back or all")  # at the front, blinks can spoil as many windows
        self.mains_hz: int | None = None
        self._rate = eeg["rate"]
        self._scale = microvolts_per_unit(eeg)
        self._limits = eeg.get("range") if self._scale == 1 else None
        self._hop = hop
        self._last_n: int | None = None
        self._spoiled: deque[list[str]] = deque(maxlen=math.ceil(HISTORY_SECONDS * self._rate / hop))
        self._counts = dict.fromkeys(self.names, 0)
        self._hum: dict[int, deque[float]] = defaultdict(lambda: deque(maxlen=self._spoiled.maxlen))

    def verdicts(self, windows: Iterable[Window]) -> Iterator[tuple[Window, dict[str, Verdict]]]:
        for some, samples in stacked(windows):
            x = samples if self._scale == 1 else samples * self._scale
            if self._last_n is None and (text := amplitude_warning(x[0])):
                warn(text)
            each = [
                {self.names[row]: why for row, why in found.items()} | window.bad
                for window, found in zip(some, faults_in(x, self._limits), strict=True)
            ]
            for faults, run in groupby(range(len(some)), each.__getitem__):
                places = list(run)
                part = slice(places[0], places[-1] + 1)
                yield from self._judged(some[part], x[part], faults)

    def _judged(
        self, windows: list[Window], x: Array, faults: dict[str, str]
    ) -> Iterator[tuple[Window, dict[str, Verdict]]]:
        names = tuple(name for name in self.names if name not in faults)
        x = x.compress([name in names for name in self.names], 1) if faults else x
        known = densities(x, self._rate) if names and self._losses == NO_LOSS else None
        marks = artifacts_in(x, self._rate, names, self._losses, known)
        sizes = levels(x, self._rate, known) if names else [[]] * len(x)
        for window, found, spoiled in zip(windows, sizes, marks, strict=True):
            measured = dict(zip(names, self._measure(found), strict=True)) if names else {}
            verdicts = {name: measured.get(name) or _faulty(faults[name]) for name in self.names}
            self._note(window.stamp["n"], [names[row] for row in spoiled])
            for name, count in self._counts.items():
                verdicts[name]["artifact_share"] = round(count / len(self._spoiled) * 1000) / 1000
            self._mark_loose(window, verdicts)
            yield window, verdicts

    def _mark_loose(self, window: Window, verdicts: dict[str, Verdict]) -> None:
        """A loose electrode is mostly hum, and has an artefact in nearly every window, though each could pass."""
        longest = math.ceil(_LONGEST_SHARE_WINDOW * self._rate)
        if len(self._spoiled) != self._spoiled.maxlen or max(window.samples.shape[1], self._hop) > longest:
            return
        for verdict in (verdicts[name] for name in self._rear):
            is_spoiled = verdict["artifact_share"] > MOST_ARTIFACTS and (verdict["mains"] or 0) > MOSTLY_HUM
            if is_spoiled and verdict["state"] == "good":
                verdict.update(state="noisy", reason="muscle or poor contact")

    def _note(self, n: int, spoiled: list[str]) -> None:
        past, follows = self._spoiled, self._last_n == n - self._hop
        while past and (len(past) == past.maxlen or not follows):
            for name in past.popleft():
                self._counts[name] -= 1
        for name in spoiled:
            self._counts[name] += 1
        past.append(spoiled)
        self._last_n = n

    def _measure(self, found: list[Level]) -> Iterator[Verdict]:
        shares = {hz: [level.mains_share(hz) for level in found] for hz in found[0].mains}
        hz = self._likelier_mains(shares)
        for row, level in enumerate(found):
            why = level.problem()
            yield _verdict(
                _state_for(why), why, round(level.rms, 2), round(shares[hz][row], 3) if hz else None
            )

    def _likelier_mains(self, shares: dict[int, list[float]]) -> int | None:
        """Also names it in `mains_hz`, if it stands out from the other."""
        for each, own in shares.items():
            self._hum[each].append(sum(own) / len(own))
        typical = {hz: sum(past) / len(past) for hz, past in self._hum.items()}
        hz = max(typical, key=typical.__getitem__, default=None)
        rival = max((share for other, share in typical.items() if other != hz), default=0.0)
        self.mains_hz = hz if hz and typical[hz] > rival + NOTABLE_MAINS else None
        return hz


class _Contacts:
    """The device's recent reports. A window takes the newest that is not after it."""

    def __init__(self) -> None:
        self._reports: deque[Record] = deque(maxlen=4096)

    def add(self, record: Record) -> None:
        if is_number(record.get("t")) and isinstance(record.get("channels"), dict):
            self._reports.append(record)

    def names(self) -> list[str]:
        return list(self._reports[-1]["channels"]) if self._reports else []

    def merged(self, verdicts: dict[str, Verdict], t: float) -> dict[str, Verdict]:
        reports = self._reports
        while len(reports) > 1 and reports[1]["t"] <= t:
            reports.popleft()
        if not reports or not 0 <= t - reports[0]["t"] <= CONTACT_FRESH_SECONDS:
            return verdicts
        return {name: _with_contact(own, reports[0]["channels"].get(name)) for name, own in verdicts.items()}


def _with_contact(own: Verdict, reported: object) -> Verdict:
    if not isinstance(reported, dict):
        return own
    contact = reported.get("contact") if is_number(reported.get("contact")) else None
    state = reported.get("state")
    if state not in STATES:
        state = "noisy" if contact is not None and contact < GOOD_CONTACT else "good"
    if STATES.index(state) > STATES.index(own["state"]):
        own = own | {"state": state, "reason": "the device reports poor contact"}
    return own | {"contact": contact}
