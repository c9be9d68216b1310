"""Plots as PNG, SVG or HTML, from records or from a reference."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from rich.text import Text

from neurocli.api import files
from neurocli.api.history import MeasuringProgress, file_behind, file_named, reading_for, stretch_of
from neurocli.api.plot_data import Material, View
from neurocli.api.plotting import Layout, gather
from neurocli.api.raw import labelled_signal, no_raw_signal
from neurocli.api.reports import slug
from neurocli.api.trend import over_days, trend_of
from neurocli.errors import NeuroError, UsageError, file_error, suggest
from neurocli.records.durations import format_duration
from neurocli.records.files import create_recording_file, replace_file, write_all
from neurocli.records.notices import Progress
from neurocli.records.results import Plot
from neurocli.records.types import Record
from neurocli.stages.base import run_stage
from neurocli.stages.epochs import Epochs
from neurocli.views.plots import calendar, canvas, decoders, results, signals, timeline
from neurocli.views.plots.canvas import Chart, image
from neurocli.views.plots.timeline import day_and_time
from neurocli.views.text import plain, size

OF_SIGNAL = ("traces", "spectrum", "spectrogram")
KINDS: dict[str, Callable[..., Chart]] = {
    "traces": signals.traces,
    "spectrum": signals.spectrum,
    "spectrogram": signals.spectrogram,
    "metrics": timeline.metrics,
    "erp": results.erp,
    "hypnogram": results.hypnogram,
    "comparison": results.comparison,
    "umap": results.umap,
    "trend": calendar.trend,
    "decoder": decoders.decoder,
}
_OF_PAIRS = ("comparison", "umap")
_KIND_OF_RESULT = {
    "umap_point": "umap",
    "comparison": "comparison",
    "erp": "erp",
    "psd": "spectrum",
    "sleep_epoch": "hypnogram",
    "trend": "trend",
    "decoder": "decoder",
}
DECODER = "decoder:"
"""Before a name, it makes a reference to a stored decoder."""
_PIPED = "the stream"
_FORMS = ("png", "svg", "html")


# The material for a kind of plot, from references.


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

    def decoder(self, reference: str) -> Material:
        from neurocli.api.training import show

        record = show(reference.removeprefix(DECODER), self.subject)
        sids = [origin["sid"] for origin in record["made_from"] if origin["sid"]]
        material = gather([record], Material(record["name"], self.view, sids))
        material.simulated = any(self._is_simulated(one["path"] or one["sid"]) for one in record["made_from"])
        return material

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


# Writing a finished picture or page, never over another file unless told to.


def check_free(path: Path, force: bool) -> None:
    """Before the long work, so that a slip costs no wait."""
    if os.path.isdir(path):  # noqa: PTH112 (never raises)
        raise file_error(path, IsADirectoryError(0, "Is a directory"), "write")
    if not os.path.isdir(path.parent):  # noqa: PTH112
        raise file_error(path, FileNotFoundError(0, "No such folder"), "write")
    if os.path.lexists(path) and not force:
        raise file_error(path, FileExistsError(0, "File exists"), "write")


def save(path: Path, data: bytes, force: bool = False) -> Path:
    if force and path.is_file():
        replace_file(path.resolve(), data)
        return path.absolute()
    fd = create_recording_file(path, force)
    try:
        write_all(fd, data)
    except OSError as error:
        if path.is_file():
            path.unlink()
        raise file_error(path, error, "write") from error
    finally:
        os.close(fd)
    return path.absolute()


def save_as_new(path: Path, data: bytes) -> Path:
    """Numbers the name if it is taken."""
    numbers = count(2)
    name = path
    while True:
        try:
            return save(name, data)
        except NeuroError as error:
            if error.code != "file-exists":
                raise
        name = path.with_stem(f"{path.stem}-{next(numbers)}")


def saved_line(records: list[Record]) -> Text:
    (record,) = records
    what = f" ({record['kind']} {record['type']}, {size(record['bytes'])})"
    return Text.assemble("Saved ", plain(record["path"], "bold"), plain(what, "dim"))


def write_plot(
    kind: str | None,
    source: str | Sequence[str] | Iterable[Record],
    path: str | os.PathLike[str] | None = None,
    *,
    view: View | None = None,
    title: str | None = None,
    force: bool = False,
    subject: str | None = None,
    reading: dict[str, str] | None = None,
    progress: Progress | None = None,
) -> Plot:
    """`source` is records, a reference, or a list of references. Without a `path`: a new PNG in this folder."""
    if kind is not None and kind not in KINDS:
        raise UsageError("usage", f"there is no kind of plot {kind!r}", suggest(kind, KINDS, "Kinds"))
    target = None if path is None else Path(path).expanduser()
    form = _form(target, force)
    materials = _materials(kind, source, Request(view or View(), subject, reading or {}, progress))
    kind = kind or _kind_of(materials[0])
    notes = [note for material in materials for note in material.notes]
    name = " and ".join(material.name for material in materials)
    simulated = any(material.simulated for material in materials)
    try:
        chart = KINDS[kind](*materials)
        heading = (
            title
            or chart.title + f": {canvas.short_name(name)}" * (name != _PIPED) + " (simulated)" * simulated
        )
        footnote = " ".join([*map(canvas.sentence, notes), *[canvas.SIMULATED] * simulated, canvas.NOTICE])
        data = (
            canvas.of_chart(chart, heading, footnote)
            if form == "html"
            else image(chart, form, heading, footnote)
        )
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        if kind not in _KIND_OF_RESULT.values():
            raise
        raise NeuroError(
            "bad-record",
            f"the records for this {kind} plot are not as neuro writes them",
            "See: neuro help records",
        ) from error
    default = Path(f"{kind}.png" if name == _PIPED else f"{kind}-{slug(canvas.short_name(name))}.png")
    saved = save(target, data, force) if target else save_as_new(default, data)
    return {
        "type": "plot",
        "kind": kind,
        "path": str(saved),
        "format": form,
        "bytes": len(data),
        "warnings": notes,
    }


def _form(target: Path | None, force: bool) -> str:
    if target is None:
        return "png"
    if (form := target.suffix.lower().removeprefix(".")) not in _FORMS:
        raise UsageError(
            "usage", f"cannot tell a format from the name {target.name!r}", "End it in .png, .svg or .html."
        )
    check_free(target, force)
    return form


def _materials(
    kind: str | None, source: str | Sequence[str] | Iterable[Record], request: Request
) -> list[Material]:
    given = [source] if isinstance(source, str) else source
    if not (isinstance(given, list | tuple) and all(isinstance(item, str) for item in given)):
        return [gather(given, Material(_PIPED, request.view), is_endless=True)]  # type: ignore[arg-type]
    references = [str(item) for item in given]
    if len(references) > (most := 2 if kind in (None, "spectrum", *_OF_PAIRS) else 1):
        raise UsageError(
            "usage",
            f"{kind or 'a plot'} takes at most {most} reference(s), not {len(references)}",
            "Quote one that has spaces.",
        )
    if kind == "decoder" or (kind is None and len(references) == 1 and references[0].startswith(DECODER)):
        if not references:
            raise UsageError(
                "usage", "a plot of a decoder needs its name", "See them with: neuro train --list"
            )
        return [request.decoder(references[0])]
    if kind in _OF_PAIRS or (kind is None and len(references) == 2):
        a, b = [*references, *["last~1", "last"][len(references) :]]
        return [request.of_pair(kind or "comparison", a, b)]
    if kind == "trend" or (kind is None and references and not (request.view.skip or request.view.seconds)):
        name = references[0] if references else "8w"
        if found := (trend_of if kind else over_days)(name, request.view.only, request.subject):
            return [gather(found, Material(name, request.view))]
    if kind == "hypnogram" and not references:
        records = request.sleep(None)
        return [request.of_results([records[-1]["ref"]], records)]
    return [request.material(kind, reference) for reference in references or ["last"]]


def _kind_of(material: Material) -> str:
    """What the last stage made, where it also passed on what it read."""
    for result, kind in _KIND_OF_RESULT.items():
        if result in material.results:
            return kind
    if material.spectra and not (material.signal and material.signal.spectra is material.spectra):
        return "spectrum"
    if material.courses or material.signal:
        return "metrics" if material.courses else "traces"
    raise NeuroError(
        "nothing-to-plot",
        f"{material.name} has nothing to plot",
        "A plot takes samples, or psd, metrics, erp, sleep_epoch, comparison, umap_point, trend or decoder records.",
    )
