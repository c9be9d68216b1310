"""Traces, the spectrum and the spectrogram."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from neurocli.api.plot_data import ARTEFACT_UV, Material, Outline, Signal, Spectra
from neurocli.dsp.spectrum import BANDS
from neurocli.errors import NeuroError, UsageError
from neurocli.records.durations import format_duration
from neurocli.records.samples import Array
from neurocli.stages.choices import rows_of
from neurocli.views.plots.canvas import (
    BAND_COLOURS,
    BLUE,
    INK,
    MUTED,
    PALETTE,
    RED,
    Chart,
    as_text,
    breadth,
    short_name,
)
from neurocli.views.plots.timeline import panels, runs
from neurocli.views.text import BAND_LETTERS

_HIGHEST_HZ = 65.0  # takes in both mains frequencies
_MOST_VECTOR_TRACES = 8


def traces(material: Material, as_excerpt: bool = False) -> Chart:
    signal = material.signal
    if not (signal and (outline := signal.excerpt if as_excerpt else signal.outline)):
        raise NeuroError(
            "no-samples", f"{material.name} has no samples to draw", "Try: neuro stream --for 10 | neuro plot"
        )
    height = 1.3 + min(0.5, max(0.2, 3.2 / len(signal.shown))) * len(signal.shown)

    def draw(figure: Figure) -> None:
        (axes,) = panels(figure, [height], material, outline.values.origin, outline.values.end)
        _draw_traces(axes, signal, outline)

    said = [
        "The 2 s moving mean is subtracted."
        if signal.stream == "eeg"
        else f"{signal.stream}: each channel has its own scale."
    ]
    if signal.mains:
        said.append(f"Mains hum at {signal.mains:g} Hz is taken out.")
    if outline.values.width > 4.5 / signal.rate:
        said.append(
            f"Each stroke spans the least and greatest value in {format_duration(outline.values.width)}."
        )
    if len(signal.shown) < len(signal.names):
        said.append(f"{len(signal.shown)} of {len(signal.names)} channels are shown.")
    if np.nanmax(outline.spoilt.high):
        said.append(f"Red: flat, railed, incomplete or over {ARTEFACT_UV:g} µV.")
    return Chart("Traces", height, draw, " ".join([*said, "Peaks are cut off at the next trace."]))


def _draw_traces(axes: Axes, signal: Signal, outline: Outline) -> None:
    values, count = outline.values, len(signal.shown)
    low, high = values.low, values.high
    if signal.stream == "eeg":
        spacing = _round_up(
            2.4 * float(np.median([_reach(np.fmax(-a, b)) for a, b in zip(low, high, strict=True)]))
        )
        low, high = low / spacing, high / spacing
        _scale_bar(axes, spacing, count)
    else:
        top, bottom = np.fmax.reduce(high, 1)[:, None], np.fmin.reduce(low, 1)[:, None]
        low, high = ((a - (top + bottom) / 2) / np.fmax(top - bottom, 1e-12) * 0.9 for a in (low, high))
    t, is_dense = values.t, values.width > 4.5 / signal.rate
    as_image = is_dense or count > _MOST_VECTOR_TRACES
    for row, spoilt in enumerate(outline.spoilt.mean):
        under, over = (np.clip(a[row], -1, 1) - row for a in (low, high))
        colour = BLUE if count > _MOST_VECTOR_TRACES else PALETTE[row]
        if is_dense:
            axes.fill_between(t, under, over, color=colour, linewidth=0.3, alpha=0.85, rasterized=True)
        else:
            strokes = np.column_stack([under, over]).ravel()
            axes.plot(t.repeat(2), strokes, color=colour, linewidth=0.6, rasterized=as_image)
        if marked := runs(t, values.width, spoilt > 0.25):
            axes.broken_barh(marked, (-row - 0.5, 1), color=RED, alpha=0.16, linewidth=0, rasterized=True)
    axes.set_yticks(-np.arange(count), [as_text(signal.names[row], 16) for row in signal.shown])
    axes.set_ylim(-count + 0.1, 0.9)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)


def _scale_bar(axes: Axes, spacing: float, count: int) -> None:
    share, beside = 0.5 if count <= _MOST_VECTOR_TRACES else 1.0, axes.get_yaxis_transform()
    ends = 1 - count - share / 2, 1 - count + share / 2
    axes.plot((1.008, 1.008), ends, color=INK, transform=beside, clip_on=False, solid_capstyle="butt")
    axes.text(1.014, 1 - count, f"{spacing * share:g} µV", transform=beside, va="center", size=8, color=MUTED)


def _reach(row: Array) -> float:
    known = row[np.isfinite(row)]
    return float(np.percentile(known, 95)) if len(known) else 0.0


def _round_up(value: float) -> float:
    decade = 10.0 ** math.floor(math.log10(value := value if value > 1e-12 else 10))
    return next(step * decade for step in (1, 1.5, 2, 3, 5, 7.5, 10, 15) if step * decade >= value)


def _spectra(material: Material) -> Spectra:
    if not (spectra := material.spectra):
        raise NeuroError(
            "no-spectrum",
            f"{material.name} has neither 2 s of unbroken EEG nor psd records",
            "Give it more EEG.",
        )
    if not spectra.counts.any():
        raise NeuroError(
            "no-good-signal",
            f"{material.name} has no usable signal for a spectrum",
            "See why with: neuro plot traces",
        )
    return spectra


def _in_band(freqs: Array, material: Material, highest: float) -> Array:
    low, high = material.view.band or (0.5, highest if freqs[0] < highest / 2 else math.inf)
    if (kept := (freqs >= low) & (freqs <= high)).sum() < 2:
        raise UsageError(
            "bad-band",
            f"there is no spectrum in {low:g}-{high:g} Hz",
            f"It spans {freqs[0]:g}-{freqs[-1]:g} Hz.",
        )
    return kept


def spectrum(*materials: Material) -> Chart:
    """Of one, each channel. Of two, their medians against each other."""
    if len(materials) == 1 and "psd" in materials[0].results:
        return _by_label(materials[0])
    all_spectra = [_spectra(material) for material in materials]
    bands = [_in_band(spectra.freqs, materials[0], _HIGHEST_HZ) for spectra in all_spectra]

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for side, (material, spectra, kept) in enumerate(zip(materials, all_spectra, bands, strict=True)):
            names = [name for name, count in zip(spectra.names, spectra.counts, strict=True) if count]
            f, power = spectra.freqs[kept], np.maximum(spectra.power[spectra.counts > 0][:, kept], 1e-30)
            if len(materials) > 1:
                _draw_spread(
                    axes, f, power, PALETTE[side], f"{'AB'[side]}  {as_text(short_name(material.name))}"
                )
            elif len(names) > len(PALETTE):
                axes.plot(f, power.T, color=MUTED, linewidth=0.4, alpha=0.22, rasterized=True)
                _draw_spread(axes, f, power, BLUE, f"median of {len(names)} channels")
            else:
                for name, row, colour in zip(names, power, PALETTE, strict=False):
                    axes.plot(f, row, color=colour, label=as_text(name, 16))
        _dress_spectrum(axes)
        figure.legend(
            loc="outside upper right",
            ncols=len(PALETTE) if breadth(figure) == 1 else 4 if len(materials) == 1 else 1,
            handlelength=1.2,
            borderpad=0,
        )

    first = all_spectra[0]
    caption = f"Mean power, {first.method}."
    if len(materials) > 1 or len(first.names) > len(PALETTE):
        caption += " The line is the channels' median, and the shade their middle half."
    if len(materials) == 1 and (left_out := 1 - first.counts.mean() / first.windows) >= 0.005:
        never = [
            as_text(name, 16) for name, count in zip(first.names, first.counts, strict=True) if not count
        ]
        caption += f" {left_out:.0%} was left out" + (
            f", with all of {', '.join(never[:12])}." if never else "."
        )
    return Chart("Spectrum", 3.4, draw, caption)


def _by_label(material: Material) -> Chart:
    every = material.results["psd"]

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for record, colour in zip(every, PALETTE, strict=False):
            f, rows = np.array(record["freqs"]), list(record["channels"].values())
            picked = rows_of(material.view.pick or None, list(record["channels"]))
            if good := [rows[row] for row in picked if rows[row]]:
                kept = _in_band(f, material, _HIGHEST_HZ)
                _draw_spread(
                    axes, f[kept], np.maximum(good, 1e-30)[:, kept], colour, as_text(record["label"])
                )
        _dress_spectrum(axes)
        figure.legend(
            loc="outside upper right", ncols=round(4 * breadth(figure)), handlelength=1.2, borderpad=0
        )

    caption = (
        "Mean power within each label. The line is the channels' median, and the shade their middle half."
    )
    caption += f" {len(PALETTE)} of {len(every)} labels are shown." * (len(every) > len(PALETTE))
    return Chart("Spectrum", 3.4, draw, caption)


def _draw_spread(axes: Axes, f: Array, power: Array, colour: str, label: str) -> None:
    low, middle, high = np.percentile(power, (25, 50, 75), axis=0)
    axes.fill_between(f, low, high, color=colour, alpha=0.2, linewidth=0)
    axes.plot(f, middle, color=colour, linewidth=1.8, label=label)


def _dress_spectrum(axes: Axes) -> None:
    axes.set(yscale="log", xlabel="Hz", ylabel="µV²/Hz", xmargin=0)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.yaxis.set_minor_locator(NullLocator())
    axes.grid(axis="y")
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    axes.set_ylim(max(bottom, top * 1e-8), top)
    for name, (low, high) in BANDS.items():
        if (low := max(low, left)) < (high := min(high, right)):
            axes.axvspan(low, high, color=BAND_COLOURS[name], alpha=0.07, linewidth=0)
            axes.text(
                (low + high) / 2,
                1.01,
                name if breadth(axes) == 1 else BAND_LETTERS[name],
                transform=axes.get_xaxis_transform(),
                ha="center",
                va="bottom",
                size=8,
                color=MUTED,
            )


def spectrogram(material: Material) -> Chart:
    spectra = _spectra(material)
    columns = spectra.over_time
    if columns.used < 2:
        raise NeuroError(
            "too-short",
            "a spectrogram needs more than one spectrum",
            "Give it at least 4 s, and psd without --summary.",
        )
    kept = _in_band(spectra.row_freqs, material, 30 if columns.end - columns.origin > 3 * 3600 else 45)
    f, decibels = spectra.row_freqs[kept], 10 * np.log10(np.maximum(columns.mean[kept], 1e-30))

    def draw(figure: Figure) -> None:
        (axes,) = panels(figure, [2.4], material, columns.origin, columns.end)
        (low, high), half = np.nanpercentile(decibels, (3, 99)), (f[1] - f[0]) / 2
        extent = columns.origin, columns.end, f[0] - half, f[-1] + half
        picture = axes.imshow(
            decibels,
            "magma",
            aspect="auto",
            origin="lower",
            extent=extent,
            vmin=low,
            vmax=high,
            interpolation="nearest",
        )
        axes.set_ylabel("Hz")
        scale = figure.colorbar(picture, ax=axes, label="dB re 1 µV²/Hz", pad=0.012, aspect=22)
        scale.ax.spines[:].set_visible(False)

    return Chart(
        "Spectrogram",
        3.2,
        draw,
        "The mean of the usable channels. Blank where none was, or there is no signal.",
    )
