"""A gesture as one line."""

from rich.text import Text

from neurocli.records.types import Record
from neurocli.views.text import plain


def gesture_line(record: Record) -> Text:
    action = record.get("action")
    style = "dim" if not action else "bold red" if action in ("no", "cancel") else "bold green"
    return Text.assemble(
        plain(f"◇ {record['gesture'].replace('_', ' ')}", "" if action else "dim"),
        plain(f" → {action}" if action else "", style),
        plain(f"  ({record['from']})" if record.get("from") else "", "dim"),
    )
