"""A self-contained HTML page. Only `Html` goes in as it is; any other value is text."""

import html
import re
from collections.abc import Iterable, Sequence
from importlib.resources import files

from neurocli.api.reports import sessions_line
from neurocli.errors import printable
from neurocli.views.plots.canvas import Chart, inline_svg

NOTICE = "For research only: not a medical device, and not for diagnosis."
SIMULATED = "Simulated data: this signal did not come from a person."
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'"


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
    picture = tag("div", Html(inline_svg(chart)), css="chart", role="img", aria_label=chart.title)
    return tag("figure", picture, tag("figcaption", chart.caption))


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
