"""The ambient line: one honest line on how a session's person is doing."""

from neurocli.errors import printable
from neurocli.records.durations import format_duration
from neurocli.records.types import Record

_WITHOUT_SCORES = {"none": "no session", "stalled": "stalled, no signal", "streaming": "no scores"}
_ARROWS = {1: "↑", -1: "↓", 0: ""}


def ambient_line(status: Record) -> str:
    parts = _parts(status)
    if "live" in status and not status["live"]:
        parts.append("simulated" if status.get("simulated") else "replayed")
    return printable(f"[brain: {' · '.join(parts)}]")


def _parts(status: Record) -> list[str]:
    state, ambient = status["state"], status.get("ambient")
    if state != "streaming" or not ambient:
        return [_WITHOUT_SCORES.get(state) or state]
    contact = [f"CQ {ambient['good_channels']}/{ambient['channels']} good"] if ambient["channels"] else []
    if ambient["signal"] == "poor":
        return ["poor signal", *contact]
    if ambient["signal"] == "gathering":
        return [f"gathering {ambient['gathered']:.0f}/10s", *contact]
    values, arrows = ambient["values"], {key: _ARROWS[way] for key, way in ambient["trends"].items()}
    parts = [f"{key} {values[key]:.2f}{arrows[key]}" for key in ("focus", "stress") if key in values]
    parts = parts or ["no clean scores"]
    if dominant := ambient["dominant"]:
        parts.append(f"{dominant['band']} dominant {'/'.join(dominant['channels'])}")
    if "hr" in values:
        parts.append(f"hr {values['hr']:.0f}{arrows['hr']}")
    if (still := ambient["still"]) is not None:
        parts.append(f"still {format_duration(round(still))}" if still >= 2 else "moving")
    vendor = (status.get("metrics") or {}).get("vendor")
    return [*parts, *contact, *([f"scores by {vendor}"] if vendor else [])]
