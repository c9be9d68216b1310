"""One readable line for each record of a stream."""

from collections.abc import Callable

from rich.text import Text

from neurocli.records.durations import format_duration
from neurocli.records.types import Record, is_number
from neurocli.views.text import BAND_LETTERS, BAND_STYLES, STATE_STYLES, bar, clock, number, plain

_NOT_VALUES = ("type", "session", "sid", "t", "n", "rx", "seq", "via", "window")


def header_line(header: Record) -> Text:
    streams = [f"{name} {len(s['channels'])} × {s['rate']:g} Hz" for name, s in header["streams"].items()]
    return Text.assemble(
        plain(header.get("source", "stream"), "bold"), plain("  " + " · ".join(streams), "dim")
    )


def _metrics(record: Record) -> Text:
    if not all(is_number(record.get(band)) for band in ("delta", "theta", "alpha")):
        reasons = ", ".join(dict.fromkeys(map(str, (record.get("missing") or {}).values())))
        return Text.assemble(_values(record), plain(f"  {reasons}", "red"))
    line = Text()
    for band, style in BAND_STYLES.items():
        line.append(f"{BAND_LETTERS[band]} ", style)
        share = record.get(band)
        line.append(f"{share:.2f} " if is_number(share) else "  –  ")
        line.append(bar(share or 0, 10 if band == "alpha" else 4, style)).append(" ")
    if bad := record.get("bad"):
        line.append(plain(", ".join(f"{name} {why}" for name, why in bad.items()), "red"))
    return line


def _values(record: Record) -> Text:
    shown = {k: v for k, v in record.items() if k not in _NOT_VALUES and not isinstance(v, dict | list)}
    return plain("  ".join(f"{key} {number(value)}" for key, value in shown.items()))


def _label(record: Record) -> Text:
    lasting = f" for {format_duration(record['duration'])}" if record.get("duration") else ""
    return Text.assemble(
        ("◆ ", "cyan"), plain(record.get("text"), "cyan"), plain(f"{lasting} ({record.get('by')})", "dim")
    )


def _gap(record: Record) -> Text:
    length = format_duration(record.get("duration") or 0)
    return plain(f"✂ gap of {length} in {record.get('stream')}: {record.get('reason')}", "yellow")


def _state(record: Record) -> Text:
    reason = f": {record['reason']}" if record.get("reason") else ""
    return plain(f"● {record.get('state')}{reason}", STATE_STYLES.get(record.get("state", ""), "dim"))


def _trigger(record: Record) -> Text:
    values = ", ".join(f"{key} = {number(value)}" for key, value in (record.get("values") or {}).items())
    return Text.assemble(plain(f"▶ {record.get('why')}", "bold yellow"), plain(f"  {values}", "dim"))


def _stim(record: Record) -> Text:
    if not record.get("ok"):
        return plain(f"✗ no pulse to {record.get('target')}: {record.get('reason')}", "red")
    latency = (
        f", {record['latency_ms']:.1f} ms after the sample"
        if record.get("why") != "now" and is_number(record.get("latency_ms"))
        else ""
    )
    return Text.assemble(
        plain(f"⚡ pulse to {record.get('target')}", "bold magenta"),
        plain(f"  {record.get('why')}{latency}", "dim"),
    )


_DRAWERS: dict[str, Callable[[Record], Text]] = {
    "metrics": _metrics,
    "label": _label,
    "gap": _gap,
    "state": _state,
    "trigger": _trigger,
    "stim": _stim,
}


def record_line(record: Record) -> Text:
    try:
        body = _DRAWERS[record["type"]](record)
    except (KeyError, TypeError, AttributeError, ValueError):  # not ours, or not in the shape we write
        body = Text.assemble(plain(f"{record['type']}  ", "bold"), _values(record))
    return Text.assemble((clock(record.get("t")) + "  ", "dim"), body)
