"""A chart, and its rendering as PNG, as SVG, or within a self-contained HTML page.

Only `Html` goes into a page as it is; any other value is text.
"""

import contextlib
import html
import io
import re
import textwrap
import threading
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, fontManager, get_font
from matplotlib.text import Text

from neurocli.api.reports import sessions_line
from neurocli.errors import printable

INK, MUTED, RULE, PAPER = "#1f2933", "#66727f", "#dde2e7", "#ffffff"
PALETTE = ("#3b7dd8", "#e07b39", "#2a9d78", "#c8559b", "#8a6fdf", "#c49a1a", "#2aa5bd", "#8d7b68")
BLUE, ORANGE, GREEN, PINK, VIOLET, GOLD, TEAL, _ = PALETTE
RED = "#dc4c4c"
BAND_COLOURS = {"delta": BLUE, "theta": TEAL, "alpha": GREEN, "beta": GOLD, "gamma": PINK}
WIDTH, _PHONE_WIDTH = 10.0, 4.6  # inches
_VARIABLES = {INK: "ink", MUTED: "muted", RULE: "rule", PAPER: "card"}
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.image_inline": True,
    "font.size": 9,
    "text.color": INK,
    "axes.edgecolor": RULE,
    "axes.labelcolor": MUTED,
    "axes.facecolor": "none",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 9,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": RULE,
    "grid.linewidth": 0.6,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    **{f"{axis}tick.color": RULE for axis in "xy"},
    **{f"{axis}tick.labelcolor": MUTED for axis in "xy"},
}
_USUAL_FONT = "DejaVu Sans"
_LINE_INCHES = 0.16
_DRAWING = threading.Lock()  # matplotlib's settings and font cache belong to the whole process
NOTICE = "For research only: not a medical device, and not for diagnosis."
SIMULATED = "Simulated data: this signal did not come from a person."
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'"


@dataclass(frozen=True)
class Chart:
    title: str
    height: float
    """In inches."""
    draw: Callable[[Figure], None]
    caption: str = ""
    phone_height: float | None = None
    """If panels that stand side by side are stacked there."""


def as_text(value: object, longest: int = 40) -> str:
    """A user's text, short and without control characters. A legend would hide a leading underscore."""
    text = printable(value)
    return " " * text.startswith("_") + (text if len(text) <= longest else text[: longest - 1] + "…")


def breadth(drawn_on: Figure | Axes) -> float:
    """As a share of the full width: a page has each chart a second time, drawn for a phone."""
    return round(drawn_on.figure.bbox.width / drawn_on.figure.dpi / WIDTH, 2)


def image(chart: Chart, form: str, heading: str, footnote: str) -> bytes:
    """A picture that stands alone."""
    lines = textwrap.wrap(printable(f"{chart.caption} {footnote}".strip()), 165)
    top, bottom = 0.45, 0.15 + _LINE_INCHES * len(lines)
    height = chart.height + top + bottom

    def draw(figure: Figure) -> None:
        chart.draw(figure)
        room = chart.height
        for legend in figure.legends:  # else it ignores the room left for the heading
            legend.set_bbox_to_anchor((0, 0, 0.99, 1 - top / height))
            room -= legend.get_window_extent().height / figure.dpi + 0.05
        figure.set_layout_engine("constrained", rect=(0.01, bottom / height, 0.98, room / height))
        figure.text(0.015, 1 - 0.14 / height, as_text(heading, 90), size=12, weight="bold", va="top")
        figure.text(0.015, 0.08 / height, "\n".join(lines), size=7.5, color=MUTED, va="bottom")

    return _rendered(draw, (WIDTH, height), form, PAPER)


def inline_svg(draw: Callable[[Figure], None], size: tuple[float, float]) -> str:
    svg = _rendered(draw, size, "svg", "none").decode()
    svg = re.sub(r"<metadata>.*?</metadata>", "", svg[svg.index("<svg") :], count=1, flags=re.DOTALL)
    return re.sub(r"<[^>]*>", lambda tag: _themed(tag[0]), svg)


def _themed(tag: str) -> str:
    if tag.startswith("<image"):
        return tag
    for colour, name in _VARIABLES.items():
        tag = tag.replace(colour, f"var(--{name})")
    return re.sub(r"(\.\d\d)\d+(?=[ \n])", r"\1", tag).replace(" \n", " ") if tag.startswith("<path") else tag


def _rendered(draw: Callable[[Figure], None], size: tuple[float, float], form: str, background: str) -> bytes:
    def render(style: dict[Any, Any]) -> tuple[bytes, Figure]:
        # The two widths share no id, since a browser does not paint with the hatching of a hidden chart.
        with mpl.rc_context(
            {**mpl.rcParamsDefault, **_STYLE, **style, "svg.hashsalt": str(size), "backend": "agg"}
        ):
            draw(figure := Figure(size, layout="constrained"))
            figure.savefig(out := io.BytesIO(), format=form, dpi=150, facecolor=background)
        return out.getvalue(), figure

    with _DRAWING, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        data, figure = render({})
        if form == "png":  # the others leave their text to the viewer's fonts
            families = _families_for("".join(text.get_text() for text in figure.findobj(Text)))
            data = render({"font.family": families})[0] if len(families) > 1 else data
    return data


def _families_for(text: str) -> list[str]:
    """The usual font, then installed ones for the letters that it lacks, which would all be the same box."""
    families = [_USUAL_FONT]
    lacking = {ord(letter) for letter in text if letter.isprintable()}
    lacking -= get_font(findfont(_USUAL_FONT)).get_charmap().keys()
    for font in sorted(fontManager.ttflist, key=lambda font: font.name):
        is_upright = font.style == "normal" and font.weight in (400, "normal")
        if lacking and is_upright and not font.name.startswith("Last Resort"):  # which has only boxes
            with contextlib.suppress(OSError, RuntimeError):  # it was removed, or is made of pictures
                if found := lacking & get_font(font.fname).get_charmap().keys():
                    families.append(font.name)
                    lacking -= found
    return families


class Html(str):
    __slots__ = ()


def joined(parts: Iterable[object]) -> Html:
    return Html(
        "".join(p if isinstance(p, Html) else html.escape(printable(p)) for p in parts if p is not None)
    )


def tag(name: str, *children: object, **attributes: str) -> Html:
    """`css` is the class."""
    named = {"class" if key == "css" else key.replace("_", "-"): value for key, value in attributes.items()}
    opening = "".join(f' {key}="{joined([value])}"' for key, value in named.items() if value)
    return Html(f"<{name}{opening}>{joined(children)}</{name}>")


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], numeric: Sequence[int] = ()) -> Html:
    def row(cell: str, values: Sequence[object]) -> Html:
        return tag("tr", *(tag(cell, value, css="number" * (i in numeric)) for i, value in enumerate(values)))

    return tag(
        "table", tag("thead", row("th", headings)), tag("tbody", *(row("td", values) for values in rows))
    )


def figure(chart: Chart) -> Html:
    sizes = {
        "chart": (WIDTH, chart.height),
        "chart phone": (_PHONE_WIDTH, chart.phone_height or chart.height),
    }
    pictures = (
        tag("div", Html(inline_svg(chart.draw, size)), css=css, role="img", aria_label=chart.title)
        for css, size in sizes.items()
    )
    return tag("figure", *pictures, tag("figcaption", chart.caption))


def sentence(text: str) -> str:
    """A name at the beginning keeps its case."""
    is_plain = re.match(r"(a|an|the|there|no|only|signal|spectra|some|cannot) ", text)
    return (text[0].upper() + text[1:] if is_plain else text).removesuffix(".") + "."


def short_name(name: str) -> str:
    """Without folders, which say little and may name the user."""
    return re.sub(r"(^| and )(?!label:)(?:(?! and )[^#])*/", r"\1", name)


def document(title: str, body: Iterable[object], sids: Sequence[str] = ()) -> bytes:
    style = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    head = Html(
        f'<meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">'
    )
    whole = tag(
        "html",
        tag("head", head, tag("title", title), tag("style", Html(style))),
        tag("body", tag("main", *body)),
        lang="en",
    )
    return f"{sessions_line(sids)}\n{whole}\n".encode()


def of_chart(chart: Chart, heading: str, footnote: str) -> bytes:
    return document(
        heading, [tag("header", tag("h1", heading)), tag("section", figure(chart)), tag("footer", footnote)]
    )
