"""Sleep stages and a night's figures, from a file, a stream or the history."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from neurocli.api import files
from neurocli.errors import NeuroError
from neurocli.records.types import Record
from neurocli.stages.sleep.derivations import eeg_derivations
from neurocli.stages.sleep.hypnogram import hypnograms
from neurocli.stages.sleep.model import forest
from neurocli.stages.sleep.night import Choice, Measurements, measure

Progress = Callable[..., None]
"""Is told `(done, total, note)`."""
_BEST_CHANNELS = Choice()


def sleep(
    ref: str | None = None,
    *,
    subject: str | None = None,
    reading: Mapping[str, str] | None = None,
    choice: Choice = _BEST_CHANNELS,
    progress: Progress | None = None,
) -> list[Record]:
    """Each night's `sleep_epoch` records, then its `sleep` summary."""
    forest()
    return sleep_of(files.read(Path(str(ref)), **(reading or {})), str(ref), choice)


def sleep_of(records: Iterable[Record], name: str, choice: Choice = _BEST_CHANNELS) -> list[Record]:
    """The same, for a stream that ends."""
    return _staged(measure(records, choice), name)


def _staged(found: Measurements, name: str) -> list[Record]:
    if not found.epochs:
        raise NeuroError(
            "too-short",
            f"{name} has no 30 s of EEG, which is the least that can be staged",
            "Stages are reliable only on hours of signal, best a whole night.",
        )
    return list(hypnograms(found, name))


def session_epochs(session: str | None = None) -> Iterator[Record]:
    """A running session's own causal estimate, which knows the night so far."""
    from neurocli.api.streams import subscribe

    for record in subscribe("sleep_epoch", session=session):
        if record["type"] == "header":
            eeg_derivations(record)  # raises if no epoch will ever come
        yield record
