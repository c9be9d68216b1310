"""What the kinds of report are built from."""

import time
from collections.abc import Callable, Iterable, Sequence

from neurocli.errors import NeuroError
from neurocli.views.plots.canvas import Chart
from neurocli.views.plots.page import NOTICE, SIMULATED, Html, figure, joined, sentence, table, tag

_ROWS_OPEN = 15
_MOST_ROWS = 500


def section(title: str, *parts: object) -> Html:
    return tag("section", tag("h2", title), *parts)


def remark(text: str) -> Html:
    return tag("p", text, css="muted")


def why_not(error: NeuroError) -> Html:
    return remark(f"{sentence(error.message)} {error.hint}")


def drawn(make: Callable[[], Chart]) -> Html:
    """The chart, or why it cannot be had."""
    try:
        return figure(make())
    except NeuroError as error:
        return why_not(error)


def tiles(facts: Iterable[tuple[str, str | None, str]]) -> Html:
    """Each is a name, a figure and a word on it. Those with no figure are left out."""
    shown = (
        tag("div", tag("span", name), tag("b", value), tag("span", more), css="tile")
        for name, value, more in facts
        if value
    )
    return tag("div", *shown, css="tiles")


def bars(rows: Sequence[tuple[str, float, str, str]]) -> Html:
    """Each is a name, a share, its colour and its figure."""

    def bar(name: str, share: float, colour: str, text: str) -> Html:
        filled = tag("i", style=f"width:{share:.1%};background:{colour}")
        return tag("div", tag("span", name), tag("div", filled), tag("span", text), css="bar")

    return tag("div", *(bar(*row) for row in rows), css="bars many" if len(rows) > 16 else "bars")


def long_table(
    headings: Sequence[str], rows: Sequence[Sequence[object]], numeric: Sequence[int] = ()
) -> Html:
    """Its beginning, with the rest folded away."""
    if not (rest := rows[_ROWS_OPEN:_MOST_ROWS]):
        return table(headings, rows, numeric)
    more = f"{len(rest)} more" + f" (of {len(rows):,} in all)" * (len(rows) > _MOST_ROWS)
    return joined([table(headings, rows[:_ROWS_OPEN], numeric), folded(more, table(headings, rest, numeric))])


def folded(summary: str, content: Html) -> Html:
    return tag("details", tag("summary", summary), content)


def header(
    kicker: str, title: str, facts: Iterable[str | None], simulated: bool, notes: Iterable[str] = ()
) -> Html:
    return tag(
        "header",
        tag("div", kicker, css="kicker"),
        tag("h1", title),
        remark(" · ".join(filter(None, facts))),
        tag("p", NOTICE, css="muted small"),
        *(tag("p", text, css="note") for text in [*[SIMULATED] * simulated, *map(sentence, notes)]),
    )


def footer() -> Html:
    return tag("footer", f"Made by neuro on {time.strftime('%d %B %Y at %H:%M %Z')}. {NOTICE}")
