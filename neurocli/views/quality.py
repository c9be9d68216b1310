"""Signal quality, drawn for people."""

from rich.text import Text

from neurocli.records.types import Record, is_number
from neurocli.views.text import bar, plain

STYLES = {"good": "green", "noisy": "yellow", "flat": "blue", "railed": "red"}
_MOST_NAMED = 6
_NOTABLE_SHARE = 0.3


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
