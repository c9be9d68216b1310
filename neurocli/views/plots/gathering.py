"""The material for a kind of plot, from references."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from neurocli.api import files
from neurocli.api.history import MeasuringProgress, file_behind, file_named, reading_for, stretch_of
from neurocli.api.plotting.from_history import Layout
from neurocli.api.plotting.from_records import gather
from neurocli.api.plotting.material import Material, View
from neurocli.api.raw import labelled_signal, no_raw_signal
from neurocli.errors import NeuroError
from neurocli.records.durations import format_duration
from neurocli.records.notices import Progress
from neurocli.records.types import Record
from neurocli.stages.base import run_stage
from neurocli.stages.epochs import Epochs
from neurocli.views.plots.timeline import day_and_time

OF_SIGNAL = ("traces", "spectrum", "spectrogram")


@dataclass(frozen=True)
class Request:
    view: View = field(default_factory=View)
    subject: str | None = None
    reading: dict[str, str] = field(default_factory=dict)
    progress: Progress | None = None

    def telling(self, doing: str) -> MeasuringProgress:
        return lambda done, total: self.progress(done, total, doing) if self.progress else None

    def material(self, kind: str | None, reference: str) -> Material:
        if (path := file_named(reference)) and kind not in ("metrics", "hypnogram", "erp"):
            records = files.read(path, **reading_for(path, self.reading))
            return gather(
                records, Material(reference, self.view), lambda done: self.telling("reading")(done, None)
            )
        if kind == "hypnogram":
            return self.of_results([reference], self.sleep(reference))
        if kind == "erp":
            return self.of_results([reference], self._averages(reference))
        with stretch_of(reference, self.subject, self.reading, self.telling("measuring")) as stretch:
            layout = Layout(stretch)
            material = layout.material(self.view, day_and_time)
            if kind in OF_SIGNAL:
                layout.add_signal(material, self.reading, self.progress)
                if not material.signal:
                    raise no_raw_signal(reference, material.notes)
                if not (self.view.skip or self.view.seconds):
                    note_cover(material, stretch.duration)
        return material

    def of_pair(self, kind: str, a: str, b: str) -> Material:
        from neurocli.api.compare import compare
        from neurocli.api.umap import umap

        progress = self.telling("measuring")
        if kind == "umap":
            return self.of_results([a, b], umap(a, b, self.subject, reading=self.reading, progress=progress))
        return self.of_results([a, b], compare(a, b, self.subject, self.view.only, self.reading, progress))

    def sleep(self, reference: str | None) -> list[Record]:
        from neurocli.api.sleep import sleep

        return sleep(reference, subject=self.subject, reading=self.reading, progress=self.progress)

    def of_results(self, references: Sequence[str], records: Iterable[Record]) -> Material:
        material = gather(records, Material(" and ".join(references), self.view))
        material.simulated = any(map(self._is_simulated, references))
        return material

    def _is_simulated(self, reference: str) -> bool:
        with suppress(NeuroError):
            if path := file_behind(reference):
                return bool(next(files.read(path, **reading_for(path, self.reading))).get("simulated"))
            with stretch_of(reference, self.subject) as stretch:
                return any(session.kind == "simulated" for session in stretch.sessions)
        return False

    def _averages(self, reference: str) -> Iterator[Record]:
        """Around every label, as `epochs --average` makes them."""
        stage = Epochs(pick=self.view.pick or None, average=True)
        if path := file_named(reference):
            yield from run_stage(stage, files.read(path, **reading_for(path, self.reading)))
            return
        with stretch_of(reference, self.subject, self.reading, self.telling("measuring")) as stretch:
            yield from run_stage(stage, labelled_signal(stretch, self.reading))


def note_cover(material: Material, duration: float) -> None:
    if material.signal and material.signal.seconds < 0.9 * duration - 4:
        material.note(
            f"there is raw signal for {format_duration(material.signal.seconds)} of {format_duration(duration)}"
        )
