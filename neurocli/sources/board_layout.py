"""Which rows of which BrainFlow buffer make each stream, and what a model must be told to fill them.

The Athena's counters were read off a real headset's packets in OpenMuse
(github.com/DominiqueMakowski/OpenMuse).
"""

from dataclasses import dataclass
from typing import Any

from neurocli.errors import NeuroError, UsageError
from neurocli.formats.channels import normalise, renamed
from neurocli.formats.options import ReadOptions
from neurocli.records.types import StreamInfo, make_stream
from neurocli.sources import boards

_SLACK_SECONDS = 2.0
_WRAP_MARGIN = 0.25  # of a wrap: a link may be slow by up to the rest of one
MAIN, AUXILIARY, ANCILLARY = 0, 1, 2  # BrainFlow's presets
_MAIN_ROWS = {"eeg": "eeg_channels", "ecg": "ecg_channels", "aux": "emg_channels", "ppg": "ppg_channels"}
_RANGE_UV = {"cyton": 187_500.0, "ganglion": 15_686.0, "muse-s-athena": 725.0, "muse": 1000.0}
_OPENBCI_MOTION_RATE = 25  # between its readings, the driver repeats the last
_MUSE_PPG = {"muse-2": "p50", "muse-s": "p61"}
_MUSE_WITHOUT_PPG = ("p20", "p21")
_MUSE_WITH_AUX = {None: "p20", "p50": "p50", "p61": "p60"}  # for each preset that would be sent without it
_MUSE_WITHOUT_AUX = ("p21", "p51", "p61")
_GANGLION_MOTION = "n"


# Lost samples, read from a board's packet counter.


@dataclass(frozen=True)
class Counter:
    """It rises by `step` with each packet of `samples`, modulo `period`."""

    period: int
    step: int = 1
    samples: int = 1


class LossCount:
    def __init__(self, counter: Counter, rate: float) -> None:
        self._counter, self._rate = counter, rate
        self._value: float | None = None
        self._stamp = 0.0
        self._accounted_until = 0.0

    def breaks(self, values: list[float], stamps: list[float]) -> list[tuple[int, int]]:
        """Each place in a chunk before which samples are missing, and how many."""
        found = []
        period, step = self._counter.period, self._counter.step
        if self._value is None:
            self._value, self._stamp = values[0], stamps[0]
        previous = self._value
        for index, value in enumerate(values):
            if (rise := (value - previous) % period) > step:
                before = stamps[index - 1] if index else self._stamp
                if lost := self._lost(rise, stamps[index] - before, stamps[-1]):
                    found.append((index, lost))
            previous = value
        self._value, self._stamp = previous, stamps[-1]
        return found

    def _lost(self, rise: float, silence: float, now: float) -> int:
        counter = self._counter
        lost = (int(rise) // counter.step - 1) * counter.samples
        wrap = counter.period // counter.step * counter.samples
        if (unexplained := (silence * self._rate - lost) / wrap + _WRAP_MARGIN) >= 1:
            lost += wrap * int(unexplained)
        return lost if self._had_time(lost / self._rate, now) else 0

    def _had_time(self, seconds: float, now: float) -> bool:
        """A counter that restarts or is garbled must not push the data clock into the future."""
        until = max(self._accounted_until, self._stamp - _SLACK_SECONDS) + seconds
        if until > now:
            return False
        self._accounted_until = until
        return True


_COUNTERS = {
    ("synthetic", MAIN): Counter(256),
    ("cyton", MAIN): Counter(256),
    ("cyton-daisy", MAIN): Counter(256, step=2),
    ("ganglion", MAIN): Counter(100, samples=2),  # the hundreds tell the compression
    ("unicorn", MAIN): Counter(2**32),
    **{(muse, MAIN): Counter(2**16, samples=12) for muse in ("muse-2", "muse-s", "muse-2016")},
    **{(muse, AUXILIARY): Counter(2**16, samples=3) for muse in ("muse-2", "muse-s", "muse-2016")},
    **{(muse, ANCILLARY): Counter(2**16, samples=6) for muse in _MUSE_PPG},
    # The lowest byte counts each sensor's blocks.
    ("muse-s-athena", MAIN): Counter(256, samples=2),
    ("muse-s-athena", AUXILIARY): Counter(256, samples=3),
    ("muse-s-athena", ANCILLARY): Counter(256),
}


@dataclass(frozen=True)
class Tap:
    """A stream: these `rows` of a preset, at one sample in `every`."""

    stream: str
    info: StreamInfo
    rows: list[int]
    preset: int = MAIN
    every: int = 1


class Layout:
    """`taps` begins with the main stream."""

    def __init__(self, board_id: int, presets: set[int], options: dict[str, str]) -> None:
        """`presets` are those that can deliver, which for a played board are those given a file."""
        name = boards.find_board(str(board_id))[0]
        self.model = name.removesuffix("-bled").removesuffix("-native")
        self._board_id, self._options = board_id, options
        self._named = ReadOptions.parse({key: options[key] for key in options.keys() & {"channels"}})
        main = self._main_tap()
        others = [tap for tap in (self._ppg_tap(), self._motion_tap()) if tap and tap.preset in presets]
        self.taps = [main, *self._chosen(main, [tap for tap in others if tap.stream != main.stream])]

    def rows(self, preset: int = MAIN) -> dict[str, Any]:
        return boards.describe(self._board_id, preset)

    def counter(self, preset: int) -> Counter | None:
        if self.model == "muse-s-athena" and preset != AUXILIARY and self._options.get("other_info"):
            return None  # another preset has blocks of other sizes
        return _COUNTERS.get((self.model, preset))

    def setting(self) -> str | None:
        """What to send through `config_board` before streaming."""
        streams = {tap.stream for tap in self.taps}
        if self.model in _MUSE_PPG and not self._options.get("other_info"):
            preset = _MUSE_PPG[self.model] if "ppg" in streams else None
            has_aux = self.rows()["other_channels"][0] in self.taps[0].rows
            return _MUSE_WITH_AUX[preset] if has_aux else preset
        return _GANGLION_MOTION if self.model == "ganglion" and "motion" in streams else None

    def _chosen(self, main: Tap, others: list[Tap]) -> list[Tap]:
        if "streams" not in self._options:
            return [] if self.model == "synthetic" else others  # its pulse and motion would only mislead
        offered = [main.stream, *(tap.stream for tap in others)]
        wanted = [name.strip() for name in self._options["streams"].split(",")]
        if unknown := [name for name in wanted if name not in offered]:
            raise UsageError(
                "bad-option",
                f"{self.model} has no stream {unknown[0]!r} here",
                f"Choose among them like this: -o streams={','.join(offered)}",
            )
        return [tap for tap in others if tap.stream in wanted]

    def _main_tap(self) -> Tap:
        rows = self.rows()
        stream = next((kind for kind, key in _MAIN_ROWS.items() if rows.get(key)), None)
        if stream is None:
            raise NeuroError(
                "no-signal", f"{self.model} gives no EEG, ECG, EMG or PPG", "Pick another from: neuro devices"
            )
        picks = rows[_MAIN_ROWS[stream]]
        names = self._given_names(len(picks)) or boards.eeg_names(rows) or _numbered("ch", picks)
        if self._named.renames:
            inputs = self._aux_inputs()
            names, moved = renamed(normalise(names), list(inputs), self._named.renames)
            picks = [*picks, *(list(inputs.values())[place] for place in moved)]
            if moved and (preset := self._options.get("other_info", "")).endswith(_MUSE_WITHOUT_AUX):
                raise UsageError(
                    "bad-option",
                    f"with other_info={preset}, a Muse does not send its auxiliary input",
                    "Leave other_info out, or choose p20, p50 or p60.",
                )
        limit = next((limit for part, limit in _RANGE_UV.items() if self.model.startswith(part)), None)
        unit = "counts" if stream == "ppg" else "uV"
        info = make_stream(rows["sampling_rate"], normalise(names), unit, [-limit, limit] if limit else None)
        return Tap(stream, info, picks)

    def _aux_inputs(self) -> dict[str, int]:
        """The row of each. Only a Muse's other channels are voltages like its EEG."""
        rows = self.rows().get("other_channels", []) if self.model.startswith("muse") else []
        return dict(zip(["Right AUX"] if len(rows) == 1 else _numbered("AUX", rows), rows, strict=True))

    def _given_names(self, count: int) -> tuple[str, ...] | None:
        if (names := self._named.channels) and len(names) != count:
            raise UsageError(
                "bad-option",
                f"{self.model} has {count} channels, and --channels names {len(names)}",
                "Name every one, in the order of the board's pins.",
            )
        return names

    def _ppg_tap(self) -> Tap | None:
        if self.model == "synthetic":
            preset, picks = MAIN, self.rows()["ppg_channels"]
            names = _numbered("ppg", picks)
        elif self.model == "muse-s-athena":
            preset, picks = ANCILLARY, self.rows(ANCILLARY)["optical_channels"]
            names = _numbered("optics", picks)
        elif self.model in _MUSE_PPG and not self._options.get("other_info", "").endswith(_MUSE_WITHOUT_PPG):
            preset, picks, names = ANCILLARY, self.rows(ANCILLARY)["ppg_channels"], ["ambient", "ir", "red"]
        else:
            return None
        return Tap("ppg", make_stream(self.rows(preset)["sampling_rate"], names, "counts"), picks, preset)

    def _motion_tap(self) -> Tap | None:
        if not self.model.startswith(("muse", "cyton", "ganglion", "synthetic")):
            return None  # the others' units are not documented
        preset = AUXILIARY if self.model.startswith("muse") else MAIN
        rows = self.rows(preset)
        picks = [*rows.get("accel_channels", []), *rows.get("gyro_channels", [])]
        if not picks:
            return None
        every = 1 if preset == AUXILIARY else rows["sampling_rate"] // _OPENBCI_MOTION_RATE
        names = [f"{sensor}_{axis}" for sensor in ("acc", "gyro") for axis in "xyz"][: len(picks)]
        units = (["g"] * 3 + ["deg/s"] * 3)[: len(picks)]
        rate = rows["sampling_rate"] / every
        info = make_stream(int(rate) if rate.is_integer() else rate, names, ", ".join(dict.fromkeys(units)))
        info["units"] = units
        return Tap("motion", info, picks, preset, every)


def _numbered(prefix: str, rows: list[int]) -> list[str]:
    return [f"{prefix}{i + 1}" for i in range(len(rows))]
