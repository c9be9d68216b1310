"""Keys, and the records that only an Emotiv headset gives, drawn for people."""

from rich.text import Text

from neurocli.records.types import Record
from neurocli.views.text import bar, plain

_STEP_STYLES = {"go": "bold yellow", "accepted": "green", "failed": "red", "saved": "bold green"}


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
