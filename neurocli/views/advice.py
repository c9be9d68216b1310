"""A suggested protocol, and the evidence on protocols that were run."""

from rich.console import Group, RenderableType
from rich.text import Text

from neurocli.records.durations import format_duration
from neurocli.records.types import Record
from neurocli.views.text import column_table, date, fact_table, number, plain

_SIGNAL_NOTES = {None: "There is no good signal, so none was used.", "live": ""}


def suggestion_page(records: list[Record]) -> RenderableType:
    (record,) = records
    if record["name"] is None:
        return plain(f"Nothing to suggest: {record['reasons'][0]}.")
    note = _SIGNAL_NOTES.get(record["signal"], f"The signal is {record['signal']}.")
    rows = [
        *(("" if i else "why", reason) for i, reason in enumerate(record["reasons"])),
        *(("" if i else "take care", caution) for i, caution in enumerate(record["cautions"])),
        ("to begin", plain(record["command"], "cyan")),
    ]
    title = Text.assemble(plain(record["title"], "bold"), (f"  {format_duration(record['duration'])}", "dim"))
    return Group(title, plain(record["purpose"]), Text(), fact_table(rows), *[Text(note, "dim")] * bool(note))


def evidence_page(records: list[Record]) -> RenderableType:
    blocks = [part for record in records for part in (*_evidence(record), Text())]
    notes = {record["controlled"]: record["note"] for record in records}
    return Group(*blocks, *(plain(note, "dim") for note in notes.values()))


def _evidence(record: Record) -> list[RenderableType]:
    facts = [
        f"aims to move {record['target']} {record['direction']}" if record["target"] else "has no target"
    ]
    facts += [f"{record['left_out']} unmeasured or unfinished run(s) left out"] * bool(record["left_out"])
    facts += ["simulated or replayed signal"] * record["simulated"]
    rows = [_row(f"{phase} − before", record[phase], record) for phase in ("during", "after")]
    rows += [
        _row(f"{phase}, against rest", own, record) for phase, own in (record["against_rest"] or {}).items()
    ]
    title = Text.assemble(plain(record["name"], "bold"), plain(f"  {'; '.join(facts)}", "dim"))
    return [title, column_table(("", "runs", "change", "interval", ""), rows)]


def _row(name: str, found: Record, record: Record) -> tuple[object, ...]:
    runs = f"{found['count']} v {found['control_count']}" if "control_count" in found else found["count"]
    interval = found["ci"] and " to ".join(f"{limit:+.3g}" for limit in found["ci"])
    intended = {"up": "higher", "down": "lower"}.get(record["direction"])
    style = (
        "green"
        if found["verdict"] == intended
        else "yellow"
        if found["verdict"] in ("higher", "lower")
        else "dim"
    )
    change = number(None) if found["effect"] is None else f"{found['effect']:+.3g}"
    return name, runs, change, interval, plain(found["verdict"], style)


def runs_table(runs: list[Record]) -> RenderableType:
    rows = [
        (
            date(run["started"])[:16],
            run["name"],
            run["arm"],
            run["outcome"],
            *(number(run[k]) for k in ("before", "during", "after")),
        )
        for run in runs
    ]
    return column_table(("began", "protocol", "arm", "", "before", "during", "after"), rows)
