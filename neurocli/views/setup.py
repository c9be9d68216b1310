"""What `setup` and `doctor` found, keys and monitors, and the records that only an Emotiv headset gives."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from rich.console import Group
from rich.table import Table
from rich.text import Text

from neurocli.records.types import Record
from neurocli.views.text import bar, date, plain

if TYPE_CHECKING:
    from neurocli.api.setup import Contact

_MOST_ELECTRODES = 8
_STEP_STYLES = {"go": "bold yellow", "accepted": "green", "failed": "red", "saved": "bold green"}
_MARKS = {"ok": ("✓", "green"), "note": ("·", "dim"), "warn": ("!", "yellow"), "fail": ("✗", "bold red")}


def key_line(key: Record) -> Text:
    where = "stored" if key["stored"] else "not stored"
    if key["from"] == "environment":
        where += f"; taken from {' and '.join(key['variables'])}"
    return Text.assemble(plain(f"{key['name']}  ", "bold"), plain(where))


def training_line(record: Record) -> Text:
    title = (
        f"{record['action']} {record['round']}/{record['rounds']}"
        if "action" in record
        else record["profile"]
    )
    return Text.assemble(
        plain(f"{title:<12} ", "bold"), plain(record["text"], _STEP_STYLES.get(record["step"], ""))
    )


def face_line(record: Record) -> Text:
    shown = [f"{record[part]} {record[f'{part}_power'] or 0:.2f}" for part in ("upper", "lower")]
    return plain(f"face  eyes {record['eyes']} · brow {shown[0]} · mouth {shown[1]}")


def command_line(record: Record) -> Text:
    return Text.assemble(plain(f"command  {record['command']} "), bar(record["power"] or 0, 10, "cyan"))


def check_table(checks: Iterable[Record]) -> Table:
    table = Table.grid(padding=(0, 1))
    table.add_column()
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for check in checks:
        detail = plain(check["detail"])
        if check["fix"]:
            detail.append("\n").append(plain(check["fix"], "dim" if check["result"] == "note" else "cyan"))
        table.add_row(plain(*_MARKS[check["result"]]), plain(check["name"], "bold"), detail)
    return table


def contact_table(contacts: "Sequence[Contact]") -> Group:
    """Every electrode of a small headset; of a larger one, the first few that are not good."""
    bad = [one for one in contacts if one.advice]
    table = Table.grid(padding=(0, 1))
    for one in contacts if len(contacts) <= _MOST_ELECTRODES else bad[:_MOST_ELECTRODES]:
        mark, style = _MARKS["warn" if one.advice else "ok"]
        cells = plain(one.name[:8], "bold"), plain(f"{one.place} "), plain(one.advice or "good", style)
        table.add_row(plain(f"  {mark}", style), *cells)
    more = len(bad) - _MOST_ELECTRODES
    return Group(table, *[plain(f"  and {more} more that are not good")] * (more > 0))


def alpha_result(stored: Record) -> Group:
    """A baseline as a newcomer's first result. Without a clear response, no peak is claimed."""
    ratio, peak = stored["alpha_ratio"], stored["alpha_peak"]
    bars = [
        Text.assemble(f"  {eyes:<12}", bar(power / max(1, ratio), 40, "green"), f" {power:.1f} ×")
        for eyes, power in (("eyes open", 1), ("eyes closed", ratio))
    ]
    if stored["trusted"]:
        verdict = f"Alpha rose {ratio:.1f} times when the eyes closed"
        verdict += f", with its peak at {peak} Hz." if peak else "."
    else:
        verdict = (
            "Alpha did not clearly rise when the eyes closed. The cause is often poor contact, though some"
            " people have little alpha. Run neuro setup again with the skin wetted before you trust the scores."
        )
    if stored.get("simulated"):
        verdict += " This is the simulator's signal, and says nothing about you."
    where = ", ".join(stored["alpha_channels"][:6])
    return Group(plain(f"Alpha power at {where}, on {date(stored['created'])[:-3]}"), *bars, plain(verdict))


def monitor_text(monitor: Record) -> Text:
    name = f"{'read-only monitor' if monitor['read_only'] else 'monitor'} of session {monitor['session']}"
    if not monitor["running"]:
        return plain(f"Stopped the {name} on port {monitor['port']}.")
    return Text.assemble(plain(f"● {name}", "green"), "\n", plain(f"  {monitor['url']}", "bold"))
