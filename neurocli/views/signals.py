"""What stages find in a signal, drawn small: quality, spectra, epochs, tokens, phase and gestures."""

import math
from itertools import pairwise

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from neurocli.records.durations import format_duration
from neurocli.records.formulas import probabilities
from neurocli.records.types import Record, is_number
from neurocli.views.text import bar, clock, plain, sparkline

STYLES = {"good": "green", "noisy": "yellow", "flat": "blue", "railed": "red"}
_MOST_NAMED = 6
_MOST_CLASSES, _CONFIDENT = 4, 0.8
_NOTABLE_SHARE = 0.3
_WIDTH, _HEIGHT = 60, 4
_LINE_WIDTH = 40
_DECIBELS_SHOWN = 50
_TOKENS_SHOWN = 20
_BRAILLE_DOTS = ((0x01, 0x02, 0x04, 0x40), (0x08, 0x10, 0x20, 0x80))
_KINDS = {"gated": "green", "ungated": "cyan"}
_ROWS = (
    ("triggers", "triggers", "{:,}"),
    ("a second", "per_second", "{:.2f}"),
    ("mean absolute error", "mean_abs_error", "{:.1f}°"),
    ("circular mean (+ is late)", "circular_mean", "{:+.1f}°"),
    ("circular spread", "circular_sd", "{:.1f}°"),
)
_PULSES = {"real": "green", "sham": "cyan"}
_PULSE_ROWS = (("pulses", "triggers", "{:,}"), ("left out: poor signal", "left_out", "{:,}"), *_ROWS[1:])
_BAR_WIDTH = 20


def quality_line(record: Record) -> Text:
    """How many channels are good, then the others, grouped by what is wrong with them."""
    channels = record["channels"]
    groups: dict[tuple[str, str], list[str]] = {}
    for name, verdict in channels.items():
        state = verdict["state"]
        groups.setdefault((state, "" if state == "good" else verdict.get("reason") or state), []).append(name)
    good = groups.pop(("good", ""), [])
    share = len(good) / max(1, len(channels))
    style = "green" if share >= 0.75 else "yellow" if good else "red"
    line = Text.assemble(bar(share, 8, style), plain(f" {len(good)}/{len(channels)} good", style))
    for (state, reason), names in groups.items():
        line.append_text(plain(f"  {_listed(names)} {state}", STYLES.get(state, "")))
        if reason != state:
            line.append_text(plain(f" ({reason})", "dim"))
    for key, title in (
        ("mains", f"{record.get('mains_hz')} Hz mains"),
        ("artifact_share", "frequent artefacts"),
    ):
        names = [name for name in good if is_number(v := channels[name].get(key)) and v >= _NOTABLE_SHARE]
        if names and (key != "mains" or record.get("mains_hz")):
            line.append_text(plain(f"  {title} on {_listed(names)}", "dim"))
    return line


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return " ".join(names[:_MOST_NAMED]) + (f" +{more}" if more > 0 else "")


def _parts(values: list[float], count: int) -> list[list[float]]:
    edges = [index * len(values) // count for index in range(count + 1)]
    return [values[first : max(stop, first + 1)] for first, stop in pairwise(edges)]


def _ruler(low: float, high: float, unit: str, indent: int) -> Text:
    """Round values under the columns they belong to."""
    span = high - low or 1.0
    power = 10 ** math.floor(math.log10(span / 7))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= span / 7)
    line = ""
    for tick in range(math.ceil(low / step), math.floor(high / step) + 1):
        line = line.ljust(min(_WIDTH - 1, int((tick * step - low) / span * _WIDTH))) + f"╵{tick * step:g}"
    return plain(" " * indent + f"{line} {unit}", "dim")


def _decibels(power: list[float], width: int) -> list[float]:
    return [10 * math.log10(max(*part, 1e-12)) for part in _parts(power, width)]


def _peak(freqs: list[float], power: list[float]) -> str:
    """The highest point that stands above its neighbours, so that drift is not called a peak."""
    peaks = [i for i in range(1, len(power) - 1) if freqs[i] >= 2 and power[i - 1] < power[i] > power[i + 1]]
    return f" peak {freqs[max(peaks, key=power.__getitem__)]:.3g} Hz" if peaks else ""


def _faults(record: Record) -> Text:
    return plain("".join(f"  {name} {why}" for name, why in record.get("bad", {}).items()), "red")


def psd_view(record: Record) -> RenderableType:
    return _psd_page(record) if "windows" in record else _psd_line(record)


def _psd_line(record: Record) -> Text:
    line, freqs = Text.assemble((clock(record["t"]) + "  ", "dim")), record["freqs"]
    if power := record["power"]:
        levels = _decibels(power, _LINE_WIDTH)
        drawn = sparkline(levels, max(min(levels), max(levels) - _DECIBELS_SHOWN), max(levels))
        line.append(f"{freqs[0]:g} ", "dim").append(drawn, "green")
        line.append(f" {freqs[-1]:g} Hz ", "dim").append(_peak(freqs, power))
    return line.append(_faults(record))


def _psd_page(record: Record) -> Group:
    freqs = record["freqs"]
    levels = {name: _decibels(row, _WIDTH) for name, row in record["channels"].items() if row}
    top = max(map(max, levels.values()), default=0.0)
    bottom = max(min(map(min, levels.values()), default=0.0), top - _DECIBELS_SHOWN)
    scale = f"  {record['windows']} windows, {bottom:.0f} to {top:.0f} dB of 1 µV²/Hz"
    title = "Mean spectrum" + (f" of {record['label']}" if "label" in record else "")
    lines = [Text.assemble(plain(title, "bold"), plain(scale, "dim"))]
    for name, row in record["channels"].items():
        if row:
            body = Text.assemble((sparkline(levels[name], bottom, top), "green"), (_peak(freqs, row), "dim"))
        else:
            body = plain(record["bad"][name], "red")
        lines.append(Text.assemble(plain(f"{name[:5]:<6}"), body))
    return Group(*lines, _ruler(freqs[0], freqs[-1], "Hz", 6))


def _curve(values: list[float], reach: float) -> list[str]:
    """A line in braille dots, from +`reach` at the top to −`reach` at the bottom."""
    cells = [[0] * _WIDTH for _ in range(_HEIGHT)]
    lowest = 4 * _HEIGHT - 1
    heights = [round((1 - sum(part) / len(part) / reach) / 2 * lowest) for part in _parts(values, 2 * _WIDTH)]
    for x, (before, y) in enumerate(pairwise([heights[0], *heights])):
        for dot in {y, *range(min(before, y) + 1, max(before, y))}:
            cells[dot // 4][x // 2] |= _BRAILLE_DOTS[x % 2][dot % 4]
    return ["".join(chr(0x2800 + cell) if cell else " " for cell in row) for row in cells]


def erp_page(record: Record) -> Group:
    dropped = "".join(f", {count} rejected ({why})" for why, count in record["rejected"].items())
    title = Text.assemble(
        plain(f"◆ {record['label']}", "bold cyan"),
        plain(f"  {'from' if 'contrast' in record else 'mean of'} {record['count']} epochs{dropped}", "dim"),
    )
    if not record["count"]:
        return Group(title)
    reach = max(max(map(abs, row)) for row in record["channels"].values() if row) or 1.0
    lines = [title.append(f"; each trace spans ±{reach:.2g} µV", "dim")]
    for name, row in record["channels"].items():
        if not row:
            lines.append(Text.assemble(plain(f"{name[:5]:<6}"), ("bad in every epoch", "red")))
            continue
        index = max(range(len(row)), key=list(map(abs, row)).__getitem__)
        latency = 1000 * (record["from"] + index / record["rate"])
        notes = ("", f"{row[index]:+.1f} µV", f"at {latency:.0f} ms", "")
        for side, dots, note in zip(("", name[:5], "", ""), _curve(row, reach), notes, strict=True):
            lines.append(Text.assemble(plain(f"{side:<6}"), (dots, "green"), (f" {note}", "dim")))
    return Group(*lines, _ruler(1000 * record["from"], 1000 * record["to"], "ms", 6))


def amplitude_line(record: Record) -> Text:
    begin, end = (1000 * edge for edge in record["span"])
    line = plain(f"{record['label']}  {record['channel']:<5} {begin:g}–{end:g} ms  ", "cyan")
    if record["mean"] is None:
        return line.append("no good epoch", "red")
    line.append(f"{record['mean']:+6.2f} µV", "bold default" if "contrast" in record else "default")
    if record["ci"]:
        line.append(
            "  95% interval {:+.2f} to {:+.2f}, p = {:.2g}".format(*record["ci"], record["p"]), "default"
        )
    return line.append(f", n = {record['count']}", "dim default")


def repair_line(record: Record) -> Text:
    most = sorted(record["removed"].items(), key=lambda item: -item[1])[:4]
    sizes = ", ".join(f"{name} {size:.0f} µV" for name, size in most)
    return plain(f"repaired {record['duration']:.1f} s: {sizes}", "yellow")


def epoch_line(record: Record) -> Text:
    name, row = next((name, row) for name, row in record["channels"].items() if row)
    points = [sum(part) / len(part) for part in _parts(row, _LINE_WIDTH)]
    return Text.assemble(
        plain(f"epoch {record['label']}  {name} "),
        (sparkline(points, min(points), max(points)), "green"),
        (f" {max(row) - min(row):.0f} µV", "dim"),
        _faults(record),
    )


def rejected_line(record: Record) -> Text:
    return plain(f"no epoch for {record['label']}: {record['reason']}", "yellow")


def tokens_line(record: Record) -> Text:
    groups = [group if isinstance(group, list) else [group] for group in record["tokens"]]
    words = ["–" if token is None else str(token) for group in groups for token in group]
    more = " …" if len(words) > _TOKENS_SHOWN else ""
    return Text.assemble(plain(" ".join(words[:_TOKENS_SHOWN]) + more), _faults(record))


def phase_score_page(score: Record) -> RenderableType:
    low, high = score["band"]
    kinds = _PULSES if "real" in score else _KINDS
    what = "recorded pulses" if "real" in score else f"{score['lead'] * 1000:g} ms ahead"
    title = Text.assemble(
        plain(f"{score['channel']} {low:g}–{high:g} Hz at {score['at']:g}°", "bold"),
        plain(f"  {what}, over {format_duration(score['seconds'])}", "dim"),
    )
    table = Table("", *kinds, box=None, header_style="dim", pad_edge=False)
    for name, key, form in _PULSE_ROWS if "real" in score else _ROWS:
        values = (score[kind][key] for kind in kinds)
        table.add_row(plain(name, "dim"), *("–" if value is None else form.format(value) for value in values))
    table.add_row()
    counts = [score[kind]["histogram"] for kind in kinds]
    tallest, width = max(1, *map(max, counts)), 360 // len(counts[0])
    for index, row in enumerate(zip(*counts, strict=True)):
        begin = index * width - 180
        bars = (bar(n / tallest, _BAR_WIDTH, style) for n, style in zip(row, kinds.values(), strict=True))
        table.add_row(plain(f"{begin:+4d}° to {begin + width:+4d}°", "dim"), *bars)
    notes = [f"{score['refused']} refused"] if score.get("refused") else []
    notes += [f"{score['bridged'] * 1000:g} ms bridged after each pulse"] if score.get("bridged") else []
    return Group(title, table, *(plain(note, "dim") for note in notes))


def gesture_line(record: Record) -> Text:
    action = record.get("action")
    style = "dim" if not action else "bold red" if action in ("no", "cancel") else "bold green"
    return Text.assemble(
        plain(f"◇ {record['gesture'].replace('_', ' ')}", "" if action else "dim"),
        plain(f" → {action}" if action else "", style),
        plain(f"  ({record['from']})" if record.get("from") else "", "dim"),
    )


def decision_line(record: Record) -> Text:
    """The decoder, and a bar for each class, or why there is no decision."""
    line = plain(f"{str(record.get('decoder') or 'decoder')[:40]}  ", "bold")
    known = {name: p for name, p in probabilities(record).items() if p is not None}
    if not known:
        return Text.assemble(line, plain(f"– {record.get('reason') or 'no decision'}", "yellow"))
    if len(known) > _MOST_CLASSES:
        known = dict(sorted(known.items(), key=lambda pair: -pair[1])[:_MOST_CLASSES])
    parts = [
        Text.assemble(plain(f"{name[:24]} "), bar(p, 10, "green" if p >= _CONFIDENT else "cyan"), f" {p:.2f}")
        for name, p in known.items()
    ]
    at = plain(f"  at {record['label']}" if record.get("label") else "", "dim")
    return Text.assemble(line, Text("   ").join(parts), at)
