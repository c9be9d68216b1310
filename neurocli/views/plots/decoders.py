"""The picture of a trained decoder: its confusion matrix, scalp pattern and learning curve."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from matplotlib.ticker import PercentFormatter

from neurocli.api.plot_data import Material
from neurocli.dsp.montage import position
from neurocli.records.types import Record
from neurocli.views.decoders import MOST_LISTED, VERDICTS, strongest
from neurocli.views.plots.canvas import BLUE, INK, MUTED, RED, Chart, as_text, breadth, sentence
from neurocli.views.plots.results import records_of

_SIGNED = LinearSegmentedColormap.from_list("signed", [BLUE, "#f2f2f2", RED])
_MOST_NAMED = 21


def decoder(material: Material) -> Chart:
    """Of the last `decoder` record."""
    record = records_of(material, "decoder", "train --show NAME")[-1]

    def draw(figure: Figure) -> None:
        confusion, pattern, curve = (
            figure.subplots(1, 3, width_ratios=(1, 1.25, 1.1)) if breadth(figure) == 1 else figure.subplots(3)
        )
        _draw_confusion(confusion, record)
        _draw_pattern(figure, pattern, record)
        _draw_curve(curve, record)

    caption = f"The verdict is {record['verdict']}: {VERDICTS[record['verdict']][0]}."
    if record["auc"] is not None:
        caption += f" The AUC is {record['auc']:.2f}, and shuffled labels reach {record['chance']:.2f}."
    caption += "".join(f" Warning: {sentence(warning)}" for warning in record["warnings"])
    return Chart("Decoder", 3.4, draw, caption, 9.0)


def _draw_confusion(axes: Axes, record: Record) -> None:
    counts = np.array(record["confusion"], float)
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    for row, column in np.ndindex(counts.shape):
        share = shares[row, column]
        axes.bar(column, 0.96, 0.96, row - 0.48, color=BLUE, alpha=0.06 + 0.64 * share, linewidth=0)
        text = f"{share:.0%}" + f"\n{counts[row, column]:.0f}" * (len(counts) <= 4)
        axes.text(column, row, text, ha="center", va="center", size=9 if len(counts) <= 5 else 6)
    names = [as_text(name, 14) for name in record["classes"]]
    axes.set_xticks(range(len(names)), names, rotation=45 * (len(names) > 3))
    axes.set_yticks(range(len(names)), names)
    axes.set(
        title="Confusion", xlabel="decided", ylabel="true", ylim=(len(names) - 0.5, -0.5), frame_on=False
    )
    axes.tick_params(length=0)


def _draw_pattern(figure: Figure, axes: Axes, record: Record) -> None:
    """Each electrode is a disc of its own: between the four of a headband, a smooth map would be invented."""
    pattern, (first, *_, last) = record["pattern"], record["classes"]
    scale = f"← more in {as_text(first, 14)}    more in {as_text(last, 14)} →"
    places = {name: place for name in pattern if record["features"] == "eeg" and (place := position(name))}
    if 2 * len(places) <= len(pattern):
        listed = strongest(pattern, 2 * MOST_LISTED)[::-1]
        values = [value for _, value in listed]
        axes.barh(range(len(listed)), values, color=[RED if value > 0 else BLUE for value in values])
        axes.set_yticks(range(len(listed)), [as_text(name, 20) for name, _ in listed])
        axes.set(title="What differs", xlim=(-1, 1), xlabel=scale)
        return
    axes.add_patch(Circle((0, 0), 1, fill=False, color=MUTED, linewidth=0.8))
    axes.plot([-0.1, 0, 0.1], [1, 1.13, 1], color=MUTED, linewidth=0.8)
    x, y = np.array(list(places.values())).T
    is_few = len(places) <= _MOST_NAMED
    values = [pattern[name] for name in places]
    discs = axes.scatter(x, y, 260 if is_few else 110, values, cmap=_SIGNED, vmin=-1, vmax=1, zorder=3)
    for name, (across, up) in places.items():
        text = name.partition("-")[0]
        axes.text(across, up, text, ha="center", va="center", size=6.5 if is_few else 4, color="black")
    axes.set(title="Scalp pattern", aspect=1, xlim=(-1.1, 1.1), ylim=(-1.1, 1.15))
    axes.set_axis_off()
    key = axes.inset_axes((0.15, -0.02, 0.7, 0.03))
    figure.colorbar(discs, cax=key, orientation="horizontal", label=scale, ticks=(-1, 0, 1))


def _draw_curve(axes: Axes, record: Record) -> None:
    points, guess = record["learning_curve"], 1 / len(record["classes"])
    minutes = [point["seconds"] / 60 for point in points]
    axes.plot(minutes, [point["balanced_accuracy"] for point in points], "o-", color=INK, markersize=4)
    axes.axhline(guess, color=MUTED, linestyle=":", linewidth=1)
    axes.text(
        0.98,
        guess - 0.02,
        "guessing",
        ha="right",
        va="top",
        color=MUTED,
        transform=axes.get_yaxis_transform(),
    )
    axes.set(title="Accuracy against the amount of data", xlabel="minutes of training signal")
    axes.set(ylabel="balanced accuracy", xlim=(0, None), ylim=(0, 1.03))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y")
