"""Plots as PNG, SVG or HTML, from records or from a reference."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from neurocli.api.plotting.from_records import gather
from neurocli.api.plotting.material import Material, View
from neurocli.api.reports import slug
from neurocli.errors import NeuroError, UsageError, suggest
from neurocli.records.notices import Progress
from neurocli.records.types import Record
from neurocli.views.plots import metrics, page, results, signals
from neurocli.views.plots.canvas import Chart, image
from neurocli.views.plots.gathering import Request
from neurocli.views.plots.saving import check_free, save, save_as_new

KINDS: dict[str, Callable[..., Chart]] = {
    "traces": signals.traces,
    "spectrum": signals.spectrum,
    "spectrogram": signals.spectrogram,
    "metrics": metrics.metrics,
    "erp": results.erp,
    "hypnogram": results.hypnogram,
    "comparison": results.comparison,
    "umap": results.umap,
}
_OF_PAIRS = ("comparison", "umap")
_KIND_OF_RESULT = {"umap_point": "umap", "comparison": "comparison", "erp": "erp", "sleep_epoch": "hypnogram"}
_PIPED = "the stream"
_FORMS = ("png", "svg", "html")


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
) -> Record:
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
            or chart.title + f": {page.short_name(name)}" * (name != _PIPED) + " (simulated)" * simulated
        )
        footnote = " ".join([*map(page.sentence, notes), *[page.SIMULATED] * simulated, page.NOTICE])
        data = (
            page.of_chart(chart, heading, footnote)
            if form == "html"
            else image(chart, form, heading, footnote)
        )
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        if kind not in _KIND_OF_RESULT.values():
            raise
        raise NeuroError(
            "bad-record",
            f"the records for this {kind} plot are not as neuro writes them",
            "See docs/records.md.",
        ) from error
    default = Path(f"{kind}.png" if name == _PIPED else f"{kind}-{slug(page.short_name(name))}.png")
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
    if kind in _OF_PAIRS or (kind is None and len(references) == 2):
        a, b = [*references, *["last~1", "last"][len(references) :]]
        return [request.of_pair(kind or "comparison", a, b)]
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
        "A plot takes samples, or psd, metrics, erp, sleep_epoch, comparison or umap_point records.",
    )
