"""The sections of a report, and the pieces that they are built from."""

import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from neurocli.api.plot_data import Material
from neurocli.api.raw import no_raw_signal
from neurocli.errors import NeuroError
from neurocli.records.blocks import own_first
from neurocli.records.durations import format_duration
from neurocli.records.types import Record, is_number
from neurocli.views.plots import results, signals, timeline
from neurocli.views.plots.canvas import (
    NOTICE,
    SIMULATED,
    Chart,
    Html,
    figure,
    joined,
    sentence,
    short_name,
    table,
    tag,
)
from neurocli.views.plots.timeline import day_and_time, moment
from neurocli.views.text import number

_ROWS_OPEN = 15
_MOST_ROWS = 500
_TRENDS = {"up": "↗ rising", "down": "↘ falling", "unclear": "no clear trend", None: ""}
_MOST_COUNTED = 12
_LONGEST_LABEL = 500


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


def headline(summary: Record, material: Material) -> Html:
    means, poor, own = summary["metrics"], summary["poor_share"], summary["calibrated"]
    scores = [
        (
            name,
            f"{means[key]:{form}}",
            (_TRENDS[summary["trends"][key]] or "mean")
            + (f"; {own[key]:.2f} calibrated" if key in own else ""),
        )
        for key, name, form in (
            ("alpha", "Alpha share", ".0%"),
            ("focus", "Focus", ".2f"),
            ("relaxation", "Relaxation", ".2f"),
            ("hr", "Heart rate, bpm", ".0f"),
        )
        if key in means
    ]
    length = ("Length", format_duration(summary["duration"]), f"{len(material.events_of('label'))} label(s)")
    return tiles(
        [
            length,
            ("Usable signal", "unknown" if poor is None else f"{1 - poor:.0%}", "of the time measured"),
            *scores,
        ]
    )


def sleep(material: Material) -> Html:
    nights = material.results["sleep"][-14:]
    return section(
        "Sleep",
        drawn(lambda: results.hypnogram(material)),
        *(_night(night, len(nights) > 1) for night in nights),
    )


def _night(night: Record, is_named: bool) -> Html:
    def length(key: str) -> str | None:
        return None if night[key] is None else format_duration(night[key]).replace("m00s", "m")

    asleep = bool(night["total_sleep"])
    figures = [
        ("Total sleep", length("total_sleep") or "unknown", f"of {length('duration')}"),
        ("Efficiency", f"{night['efficiency']:.0%}" if asleep else None, "of the time staged"),
        ("Sleep latency", length("sleep_latency"), "from the start"),
        ("REM latency", length("rem_latency"), "from first sleep"),
        ("Wake after onset", length("waso"), f"{night['awakenings']} awakening(s)"),
    ]
    shares = (
        [
            (stage, share, results.STAGE_COLOURS[stage], f"{share:.0%}")
            for stage, share in night["shares"].items()
        ]
        if asleep
        else []
    )
    channels = ", ".join(filter(None, (night["derivation"], night["eog"], night["emg"])))
    said = " ".join([f"Staged from {channels}.", *map(sentence, night["warnings"])])
    return joined(
        [
            tag("h3", day_and_time(night["t"])) if is_named else None,
            tiles(figures),
            bars(shares),
            tag("p", said, css="muted small"),
        ]
    )


def measures(summary: Record, material: Material) -> Html:
    if not summary["metrics"]:
        return section("Metrics", remark("There are none: no usable signal has been measured."))
    rows = [
        (
            key,
            *(number(summary[part].get(key)) for part in ("metrics", "first_half", "second_half")),
            _TRENDS[summary["trends"][key]],
            timeline.UNITS.get(key),
        )
        for key in summary["metrics"]
    ]
    every = table(("metric", "mean", "first half", "second half", "trend", "unit"), rows, (1, 2, 3))
    return section(
        "Metrics", drawn(lambda: timeline.metrics(material)), folded(f"All {len(rows)} metrics", every)
    )


def signal(material: Material) -> list[Html]:
    if not material.signal:
        return [section("Spectrum and traces", why_not(no_raw_signal(short_name(material.name))))]
    spectrogram = (
        drawn(lambda: signals.spectrogram(material))
        if material.spectra and material.spectra.counts.any()
        else None
    )
    traces = [drawn(lambda: signals.traces(material))]
    if material.signal.seconds > 20:
        traces += [
            tag("h3", "The cleanest part, close up"),
            drawn(lambda: signals.traces(material, as_excerpt=True)),
        ]
    return [
        section("Spectrum", drawn(lambda: signals.spectrum(material)), spectrogram),
        section("Traces", *traces),
    ]


def channel_bars(summary: Record) -> Html:
    shares = {name: facts["good"] for name, facts in summary["channels"].items() if facts["good"] is not None}
    if not shares:
        return remark("No electrode has been judged: that needs a few seconds of EEG.")
    return bars(
        [
            (
                name,
                share,
                f"var(--{'good' if share >= 0.8 else 'fair' if share >= 0.5 else 'poor'})",
                f"{share:.0%}",
            )
            for name, share in shares.items()
        ]
    )


def quality(summary: Record, material: Material) -> Html:
    gaps = [
        (_when(gap, material), gap.get("stream"), format_duration(gap.get("duration", 0)), gap.get("reason"))
        for gap in material.events_of("gap")
    ]
    return section(
        "Signal quality",
        remark(
            "The share of the time for which each electrode was good." + " There were no gaps." * (not gaps)
        ),
        channel_bars(summary),
        *((tag("h3", "Gaps"), long_table(("time", "stream", "length", "reason"), gaps)) if gaps else ()),
    )


def events(summary: Record, material: Material) -> Html:
    marks = own_first(material.events_of("label"))
    if len(marks) > _MOST_ROWS:  # a script's markers may count as the user's, so repeats give way too
        firsts = {(label["by"], label["text"]): label for label in reversed(marks)}
        marks.sort(key=lambda label: firsts[label["by"], label["text"]] is not label)
    counts = Counter(label["text"] for label in marks).most_common(_MOST_COUNTED)
    repeated = ", ".join(f"{count:,} × “{text[:40]}”" for text, count in counts if count > 1)
    rows = [
        (
            _when(label, material),
            label["text"][:_LONGEST_LABEL] + "…" * (len(label["text"]) > _LONGEST_LABEL),
            format_duration(label["duration"]) if label.get("duration") else "",
            label["by"],
        )
        for label in marks
    ]
    gestures = ", ".join(f"{count} × {name.replace('_', ' ')}" for name, count in summary["gestures"].items())
    labels = (
        long_table(("time", "label", "length", "by"), rows, (2, 3))
        if rows
        else remark("There are no labels.")
    )
    return section(
        "Events",
        remark(f"Repeated labels: {repeated}.") if repeated else None,
        labels,
        remark(f"Gestures: {gestures or 'none'}."),
    )


def pulses(summary: Record, material: Material) -> Html:
    if not (attempts := material.events_of("stim")):
        return section("Pulses", remark("None were sent or attempted."))
    delays = [
        pulse["latency_ms"] for pulse in attempts if pulse.get("ok") and is_number(pulse.get("latency_ms"))
    ]
    targets = ", ".join(name for name, _ in Counter(pulse["target"] for pulse in attempts).most_common(3))
    shams = sum(bool(pulse.get("ok") and pulse.get("sham")) for pulse in attempts)
    figures = [
        ("Sent", str(summary["pulses"]["sent"]), f"to {targets}" + f"; {shams} sham" * bool(shams)),
        ("Not sent", str(summary["pulses"]["not_sent"]), "refused or failed"),
        (
            "Latency",
            f"{statistics.median(delays):.1f} ms" if delays else None,
            f"median; at most {max(delays, default=0):.1f} ms",
        ),
    ]
    rows = [
        (_when(p, material), p["target"], _outcome(p), p.get("why"), _params(p), number(p.get("latency_ms")))
        for p in attempts
    ]
    return section(
        "Pulses",
        tiles(figures),
        long_table(("time", "target", "outcome", "why", "parameters", "ms"), rows, (5,)),
    )


def _outcome(pulse: Record) -> str:
    return (
        ("sham" if pulse.get("sham") else "sent") if pulse.get("ok") else f"not sent: {pulse.get('reason')}"
    )


def _params(pulse: Record) -> str:
    given = pulse.get("params")
    return ", ".join(f"{name}={value}" for name, value in given.items()) if isinstance(given, dict) else ""


def protocol_runs(runs: Sequence[Record]) -> Html | None:
    rows = [
        (
            day_and_time(run["started"]),
            run["name"],
            run["arm"],
            run["outcome"],
            run["target"],
            *(number(run[key]) for key in ("before", "during", "after")),
        )
        for run in runs
    ]
    headings = ("began", "protocol", "arm", "outcome", "target", "before", "during", "after")
    return section("Protocol runs", long_table(headings, rows, (5, 6, 7))) if rows else None


def _when(event: Record, material: Material) -> str:
    return day_and_time(event["time"]) if material.parts else moment(event["t"])
