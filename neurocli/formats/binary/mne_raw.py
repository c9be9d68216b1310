"""Any file that MNE opens."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import mne
import numpy as np

from neurocli.errors import NeuroError
from neurocli.formats import channels
from neurocli.formats.recording import Recording
from neurocli.formats.timeline import interleave
from neurocli.records.types import SAMPLE_TYPES, Chunk, Record, make_header, make_label, make_stream

_BLOCK_VALUES = 500_000
_STREAM_OF_TYPE = {"eeg": "eeg", "ecog": "eeg", "seeg": "eeg", "dbs": "eeg", "ecg": "ecg", "eog": "eog"}


class MneRecording(Recording):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        with self._reading():
            self._raw = raw = mne.io.read_raw(path, preload=False)
        self.format = path.suffix.lstrip(".").lower()
        self._rate = float(raw.info["sfreq"])
        self._length = int(raw.n_times)
        self.duration = self._length / self._rate
        date = raw.info["meas_date"]
        self.start = date.timestamp() + float(raw.first_time) if date else 0.0
        self._picks: dict[str, list[int]] = {}
        for index, (name, kind) in enumerate(zip(raw.ch_names, raw.get_channel_types(), strict=True)):
            stream = _STREAM_OF_TYPE.get(kind, "aux")
            if stream in ("eeg", "aux") and (named := channels.stream_by_name(name)) not in (None, "eeg"):
                stream = named if named in SAMPLE_TYPES else "aux"
            self._picks.setdefault(stream, []).append(index)
        streams = {}
        for stream, picks in self._picks.items():
            names = [raw.ch_names[index] for index in picks]
            unit = "uV" if all(map(self._in_volts, picks)) else "a.u."
            streams[stream] = make_stream(self._rate, channels.normalise(names), unit)
            streams[stream]["original"] = names
        self.header = make_header(str(path), f"mne {mne.__version__}", streams)

    def _in_volts(self, index: int) -> bool:
        channel = self._raw.info["chs"][index]
        constants = mne.io.constants.FIFF
        return bool(channel["unit"] == constants.FIFF_UNIT_V and channel["kind"] != constants.FIFFV_STIM_CH)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """MNE logs to stdout, and raises whatever a damaged file happens to trip."""
        with warnings.catch_warnings(), mne.use_log_level("ERROR"):
            warnings.simplefilter("ignore")
            try:
                yield
            except Exception as error:
                reason = (str(error).strip().splitlines() or [type(error).__name__])[0]
                raise NeuroError(
                    "bad-file",
                    f"cannot read {self._path}: {reason}",
                    "Check that it is a whole recording in a format that docs/sources.md lists.",
                ) from error

    def records(self, offset: float = 0.0) -> Iterator[Record]:
        first = int(offset * self._rate)
        chunks = {stream: self._chunks(stream, first) for stream in self._picks}
        return interleave(chunks, self.header["streams"], self._labels())

    def _chunks(self, stream: str, first: int) -> Iterator[Record]:
        picks = self._picks[stream]
        scale = np.array([[1e6 if self._in_volts(index) else 1.0] for index in picks])
        block = max(1, _BLOCK_VALUES // len(self._raw.ch_names))
        for n in range(first, self._length, block):
            with self._reading():
                data = self._raw.get_data(picks, n, min(n + block, self._length))
            # Rounding takes out the noise of the trip through volts, which doubles the length of the JSON.
            yield Chunk(type=stream, t=self.start + n / self._rate, n=n, data=np.round(data * scale, 9))

    def _labels(self) -> list[Record]:
        notes: Any = self._raw.annotations
        zero = self.start - float(self._raw.first_time)
        return [
            make_label(zero + float(onset), str(text), "file", float(duration))
            for onset, duration, text in zip(notes.onset, notes.duration, notes.description, strict=True)
        ]
