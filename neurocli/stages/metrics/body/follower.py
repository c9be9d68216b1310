"""Follows the PPG, ECG and motion streams, to answer for any time that the windows reach."""

import math
from collections.abc import Callable, Sequence

from neurocli.dsp import heart, pose
from neurocli.dsp.beats import Beats
from neurocli.records.types import Record
from neurocli.stages.metrics.body import head
from neurocli.stages.metrics.body.catalogue import METRICS
from neurocli.stages.metrics.body.pulse import RATE, SPECTRUM, VARIABILITY, Demand, Pulse
from neurocli.stages.metrics.body.track import Track
from neurocli.stages.metrics.metric import MissingError

LAG = 1.0
"""Streams other than the clock are read this far behind it, since their chunks come at other times."""
_GIVE_UP_SECONDS = 5.0
_KINDS = {"ecg": ("ECG", SPECTRUM.most), "ppg": ("PPG", SPECTRUM.most), "motion": ("motion", head.SPAN)}
_RHYTHM: dict[str, tuple[Callable[[Beats], float], Demand]] = {
    "hr": (heart.heart_rate, RATE),
    "rmssd": (heart.rmssd, VARIABILITY),
    "sdnn": (heart.sdnn, VARIABILITY),
    "pnn50": (heart.pnn50, VARIABILITY),
    "stress_index": (heart.stress_index, VARIABILITY),
    "respiratory_rate": (heart.breathing_rate, VARIABILITY),
    "lf_hf_ratio": (heart.lf_hf_ratio, SPECTRUM),
}


class Body:
    def __init__(self, streams: Record, clock: str, keys: Sequence[str]) -> None:
        """`clock` is the stream whose windows set the times asked for; `keys` are the metrics wanted."""
        wanted = {stream for metric in METRICS if metric.key in keys for stream in metric.streams}
        self._tracks = {
            name: Track(label, streams[name], span, 0.0 if name == clock else LAG)
            for name, (label, span) in _KINDS.items()
            if name in wanted and name in streams
        }
        self._clock = clock
        self._others = [track for name, track in self._tracks.items() if name != clock]
        self._pulses = {name: Pulse(track) for name, track in self._tracks.items() if name != "motion"}
        self._head = head.Head(self._tracks["motion"]) if "motion" in self._tracks else None
        self._clock_began, self._clock_at = math.inf, -math.inf

    @staticmethod
    def clock_stream(streams: Record) -> str | None:
        """The stream that keeps time when there is no EEG."""
        return next((name for name in _KINDS if name in streams), None)

    def feed(self, chunk: Record) -> None:
        """Takes a chunk of any stream."""
        if chunk["type"] == self._clock:
            self._clock_began, self._clock_at = min(self._clock_began, chunk["t"]), chunk["t"]
        if track := self._tracks.get(chunk["type"]):
            track.feed(chunk)

    def reset(self, stream: str) -> None:
        """There is a gap in that stream."""
        if track := self._tracks.get(stream):
            track.mark_gap()

    def has_reached(self, t: float) -> bool:
        """Whether every sample has come that `value` would use for times up to `t`."""
        # A stream that has long been silent must not hold up the windows.
        least = self._clock_at - _GIVE_UP_SECONDS
        return not any(
            least < (self._clock_began - LAG if track.end is None else track.end) < t - LAG
            for track in self._others
        )

    def value(self, key: str, t: float) -> float:
        for track in self._tracks.values():
            track.asked = t
        if key in _RHYTHM:
            return self._rhythm(key, t)
        if key in ("perfusion_index", "spo2_estimate"):
            if (ppg := self._pulses.get("ppg")) is None:
                raise MissingError("it needs PPG")
            return ppg.perfusion(t) if key == "perfusion_index" else ppg.saturation(t)
        if self._head is None:
            raise MissingError("it needs motion")
        if key == "stillness":
            return self._head.stillness(t)
        return (pose.pitch if key == "head_pitch" else pose.roll)(self._head.gravity(t))

    def _rhythm(self, key: str, t: float) -> float:
        measure, demand = _RHYTHM[key]
        reasons = []
        for pulse in self._pulses.values():
            try:
                value = measure(pulse.beats(t, demand))
            except MissingError as missing:
                reasons.append(str(missing))
                continue
            if math.isfinite(value):
                return value
            reasons.append(
                "no breathing rate stands out" if key == "respiratory_rate" else "the rhythm does not vary"
            )
        raise MissingError("; ".join(dict.fromkeys(reasons)) or "it needs PPG or ECG")
