"""The list of sessions and the page for one; imports, and the catalogue of recordings."""

import os
from collections import Counter
from pathlib import Path

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from neurocli.formats.entities import ENTITIES
from neurocli.records.blocks import own_first
from neurocli.records.durations import format_duration
from neurocli.records.formulas import CLASS_PREFIX, FIRST_VERSION, caveats, is_own_share
from neurocli.records.types import Record
from neurocli.views.text import (
    BAND_STYLES,
    bar,
    column_table,
    date,
    fact_table,
    number,
    plain,
    short_path,
    size,
    sparkline,
)

_HEADLINE = (*BAND_STYLES, "focus", "relaxation", "stress", "drowsiness", "hr", "rmssd")
_ARROWS = {"up": "↗ up", "down": "↘ down", "unclear": "unclear", None: ""}
_LABELS_SHOWN = 12


def session_table(sessions: list[Record]) -> RenderableType:
    has_subjects = any(session["subject"] for session in sessions)
    headings = ("id", "began", "length", "usable", "labels", *["subject"] * has_subjects, "source")
    rows = [
        (
            plain(session["sid"], "bold"),
            date(session["start"])[:16],
            format_duration(session["duration"]),
            _usable(session.get("poor_share")),
            session.get("labels") or None,
            *[session["subject"]] * has_subjects,
            _source(session),
        )
        for session in sessions
    ]
    table = column_table(headings, rows)
    for column in table.columns[:-1]:
        column.no_wrap = True
    return table


def _usable(poor_share: float | None) -> Text:
    if poor_share is None:
        return plain("–", "dim")
    return plain(
        f"{1 - poor_share:.0%}", "green" if poor_share < 0.2 else "yellow" if poor_share < 0.5 else "red"
    )


def _source(session: Record) -> Text:
    name = session["name"] if session["kind"] == "imported" else session["source"].rpartition("/")[2]
    marks = [session["kind"]] * (session["kind"] != "live" and name != "sim")
    marks += [mark for mark, key in (("raw", "raw"), ("running", "running")) if session.get(key)]
    marks += [f"by {session['measure']}"] * (session.get("measure") in ("mind_monitor", "emotiv"))
    marks += ["earlier formulas"] * (session.get("measure") == FIRST_VERSION)
    marks += ["night"] * (session.get("activity") == "night")
    return Text.assemble(plain(name), plain(f" {', '.join(marks)}" if marks else "", "dim"))


def session_page(summary: Record, every_metric: bool = False) -> RenderableType:
    metrics, course = summary["metrics"], summary["course"]
    shown = [key for key in (metrics if every_metric else _HEADLINE) if key in metrics] or list(metrics)
    shown += [key for key in metrics if key.startswith(CLASS_PREFIX) and key not in shown]
    shown += [
        key for key, made in summary["formulas"].items() if is_own_share(key, made) and key not in shown
    ]
    own = {key: number(value) for key, value in summary["calibrated"].items()}
    rows = [
        ("", "mean", "calibrated", "from start to end", "trend"),
        *(
            (
                key,
                number(metrics[key]),
                own.get(key, ""),
                _course(course[key], key),
                _ARROWS[summary["trends"][key]],
            )
            for key in shown
        ),
        ("usable", _usable(summary["poor_share"]), "", plain(sparkline(course["usable"], 0, 1), "dim"), ""),
    ]
    headings, *cells = (row if own else (*row[:2], *row[3:]) for row in rows)
    measured = column_table([str(heading) for heading in headings], cells)
    parts = [
        fact_table(_facts(summary)),
        measured if metrics else plain("No metrics were kept: there was no usable signal.", "yellow"),
        _channels(summary["channels"]),
        _labels(summary),
    ]
    return Group(*[line for part in parts if part for line in (part, Text())][:-1])


def _facts(summary: Record) -> list[tuple[str, object]]:
    pulses, is_one = summary["pulses"], "sid" in summary
    return [
        ("session", f"{summary['sid']}  {summary['source']} ({summary['kind']})" if is_one else None),
        ("sessions", None if is_one else len(summary["sessions"])),
        *((key, summary.get(key)) for key in ("subject", "task", "run")),
        ("began", f"{date(summary['start'])}, for {format_duration(summary['duration'])}"),
        ("gestures", ", ".join(f"{count} {name}" for name, count in summary["gestures"].items()) or None),
        ("pulses", f"{pulses['sent']} sent, {pulses['not_sent']} not" if any(pulses.values()) else None),
        ("gaps", summary["gaps"] or None),
        *(
            ("raw signal" if summary["raw"] else "file", short_path(path))
            for path in summary["recordings"][:3]
        ),
        *(("note", plain(text, "yellow")) for text in caveats(summary)),
    ]


def _course(values: list[float], key: str) -> Text:
    known = [value for value in values if value is not None]
    return plain(sparkline(values, min(known), max(known)), BAND_STYLES.get(key, ""))


def _channels(channels: Record) -> RenderableType | None:
    good = {name: own["good"] for name, own in channels.items() if own["good"] is not None}
    worst = sorted(good, key=good.__getitem__)[:6] if len(good) > 8 else good
    rows = [(name, bar(good[name], 20, "green"), f"{good[name]:.0%}") for name in worst]
    heading = "time judged good" + (f": the worst of {len(good)}" if len(good) > 8 else "")
    return column_table(("electrode", heading, ""), rows) if good else None


def label_list(labels: list[Record], heading: str = "label") -> RenderableType:
    """Stored labels, each with the id by which it is edited."""
    rows = [
        (
            label.get("id", ""),
            date(label["time"])[:16],
            Text.assemble(
                plain(label["text"][:200], "cyan"),
                f" for {format_duration(label['duration'])}" if label.get("duration") else "",
                plain(f"  {note[:200]}" if isinstance(note := label.get("context"), str) else "", "dim"),
            ),
            plain(label["by"], "dim"),
            plain(label.get("sid", "diary"), "dim"),
        )
        for label in labels
    ]
    empty = plain("There are no labels. Write one with: neuro label TEXT")
    return column_table(("id", "when", heading, "by", "in"), rows) if rows else empty


def _labels(summary: Record) -> RenderableType | None:
    """Repeats are counted, so that a thousand markers do not hide what a person wrote."""
    counts = Counter(label["text"] for label in summary["labels"])
    firsts = {label["text"]: label for label in reversed(summary["labels"])}
    chosen = list(dict.fromkeys(label["text"] for label in own_first(summary["labels"])))[:_LABELS_SHOWN]
    rows = [
        (
            format_duration(max(firsts[text]["time"] - summary["start"], 0)),
            Text.assemble(plain(text[:200], "cyan"), (f" × {counts[text]}" * (counts[text] > 1), "dim")),
            plain(firsts[text]["by"], "dim"),
        )
        for text in sorted(chosen, key=lambda text: firsts[text]["time"])
    ]
    more = [("", plain(f"and {len(counts) - len(chosen)} more", "dim"), plain(""))] * (
        len(counts) > len(chosen)
    )
    return column_table(("after", "label", "by"), [*rows, *more]) if rows else None


def deleted_lines(records: list[Record]) -> RenderableType:
    lines = []
    for record in records:
        whom = record.get("sid") or f"all else of {record['subject']}"
        notes = [f"Its part was cut from {path}." for path in record["edited"]]
        if record.get("pulses_kept"):
            notes.append(
                "Its pulses stay in the stimulation log, unnamed, since they count towards a daily dose."
            )
        left = [f"Left: {path}" for path in record["left"]]
        left += [
            f"Left: the session {sid}, another subject's copy of it." for sid in record.get("replays", ())
        ]
        lines.append(plain(f"Deleted {whom}."))
        lines += [plain(f"  {note}", "dim") for note in notes]
        lines += [plain(f"  {note}", "yellow") for note in left]
    for line in lines:  # a path must stay whole, so that it can be copied
        line.no_wrap, line.overflow = True, "ignore"
    return Group(*lines)


def pruned_table(records: list[Record]) -> RenderableType:
    is_planned = not any(record["removed"] or "reason" in record for record in records)
    rows = [("kept" if "reason" in record else size(record["bytes"]), record["path"]) for record in records]
    return column_table(("would go" if is_planned else "removed", ""), rows)


def imported_line(record: Record) -> RenderableType:
    if (outcome := record["outcome"]) == "skipped":
        return plain(f"{outcome:9} {record['warnings'][0]}", "yellow")
    facts = [format_duration(record["duration"])] if record["duration"] is not None else []
    facts.append(f"{record['labels']} label(s)")
    named = [f"{name} {record[name]}" for name in ENTITIES if record[name]]
    is_copy = os.path.realpath(record["file"]) != record["path"]
    note = {
        "known": f"the same as {short_path(record['path'])}" if is_copy else "already in the history",
        "moved": "already in the history; its new place is noted",
    }.get(outcome)
    line = Text.assemble(
        plain(f"{outcome:9} ", "dim" if note else "green"),
        plain(f"{record['sid']}  ", "cyan"),
        plain(record["file"], "bold"),
        plain(f" ({', '.join(([note] if note else facts) + named)})"),
    )
    return Text("\n").join([line, *(plain(f"  {text}", "yellow") for text in record["warnings"])])


def upgraded_line(record: Record) -> RenderableType:
    if record["type"] == "remeasured":
        return Text.assemble(
            plain("measured  ", "green"),
            plain(f"{record['sid']}  ", "cyan"),
            plain(short_path(record["file"])),
        )
    done = f"{record['remeasured']} recording(s) were measured again."
    if not record["apart"]:
        return plain(f"{done} No session is left on the earlier formulas.")
    return plain(
        f"{done} {record['apart']} session(s) stay on the earlier formulas, for want of a recording of half of them"
        " or more. They can be read as before, and are kept apart from newer ones."
        " If a file has moved, neuro import it."
    )


def catalogue_table(records: list[Record]) -> RenderableType:
    if not records:
        return plain("No recordings. Make one with neuro record, or add old ones with neuro import.", "dim")
    named = [name for name in ENTITIES if any(record[name] for record in records)]
    table = Table(box=None, header_style="dim", pad_edge=False, padding=(0, 1, 0, 0))
    for heading in ("began", "length", *named, "session"):
        table.add_column(heading, no_wrap=True, max_width=16)
    table.add_column("file", overflow="fold")
    folder = os.path.commonpath([Path(record["path"]).parent for record in records])
    for record in records:
        length = "–" if record["duration"] is None else format_duration(record["duration"])
        cells = (date(record["began"])[:16], length, *(record[name] or "–" for name in named))
        name = short_path(record["path"] if folder == "/" else os.path.relpath(record["path"], folder)) + (
            f" ({record['member']})" if "member" in record else ""
        )
        file = Text.assemble(plain(name), (" gone", "red") if record["missing"] else "")
        table.add_row(*map(plain, cells), plain((record["sid"] or "–")[:6], "cyan"), file)
    under = "" if folder == "/" else f", under {short_path(folder)}"
    kept = size(sum(record["bytes"] or 0 for record in records if not record["missing"]))
    return Group(table, plain(f"{len(records)} recording(s), {kept}{under}", "dim"))


def export_summary(record: Record) -> RenderableType:
    counts = [
        f"{record[name]} {name}" for name in ("written", "unchanged", "skipped", "failed") if record[name]
    ]
    rows = [("recordings", ", ".join(counts)), ("for neuro-mcp", f"DATABASE_URL={record['url']}")]
    return fact_table([*rows, *(("warning", plain(text, "yellow")) for text in record["warnings"])])
