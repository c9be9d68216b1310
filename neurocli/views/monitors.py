"""A monitor, as a terminal shows it."""

from rich.text import Text

from neurocli.records.types import Record
from neurocli.views.text import plain


def monitor_text(monitor: Record) -> Text:
    name = f"{'read-only monitor' if monitor['read_only'] else 'monitor'} of session {monitor['session']}"
    if not monitor["running"]:
        return plain(f"Stopped the {name} on port {monitor['port']}.")
    return Text.assemble(plain(f"● {name}", "green"), "\n", plain(f"  {monitor['url']}", "bold"))
