"""Protocols for a person to read: the list, one in full, its timeline, and how a run went."""

from itertools import groupby

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from neurocli.records.types import Record
from neurocli.views.text import fact_table, number, plain

_OUTCOME_STYLES = {"completed": "bold green", "stopped": "bold yellow", "failed": "bold red"}


def minutes(seconds: float) -> str:
    whole, rest = divmod(round(seconds), 60)
    return f"{whole}:{rest:02d}" if whole < 60 else f"{whole // 60}:{whole % 60:02d}:{rest:02d}"


def aim(protocol: Record) -> str | None:
    arrow = "↑" if protocol["direction"] == "up" else "↓"
    return f"{protocol['target']} {arrow}" if protocol["target"] else None


def protocol_list(protocols: list[Record], by_category: bool) -> RenderableType:
    if not protocols:
        return plain("No protocol matches. See them all with: neuro protocol list")
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column(justify="right", style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for category, group in groupby(protocols, lambda protocol: by_category and protocol["category"]):
        if category:
            table.add_row(plain(category, "bold"))
        for protocol in group:
            name = plain(("  " if category else "") + protocol["name"], "cyan")
            about = protocol["title"] if category else protocol["purpose"] or protocol["title"]
            table.add_row(name, minutes(protocol["duration"]), plain(about))
    return Group(table, "", plain(f"{len(protocols)} listed. Read one with: neuro protocol show NAME", "dim"))


def heading(protocol: Record) -> RenderableType:
    """What must be read before a run."""
    facts = " · ".join(filter(None, (protocol["category"], minutes(protocol["duration"]), aim(protocol))))
    cautions = Table.grid(padding=(0, 1))
    for caution in protocol["cautions"]:
        cautions.add_row(Text("!", "bold yellow"), plain(caution, "yellow"))
    title = Text.assemble(plain(protocol["title"], "bold"), plain(f"  {facts}", "dim"))
    return Group(title, *([plain(protocol["purpose"])] if protocol["purpose"] else ()), cautions)


def protocol_page(protocol: Record) -> RenderableType:
    rows = [
        ("suggested", " · ".join(filter(None, (protocol["when"], protocol["hours"]))) or None),
        ("keywords", ", ".join(protocol["keywords"]) or None),
    ]
    for name, limits in protocol["parameters"].items():
        about = f"{limits['about']} ({limits['min']:g} to {limits['max']:g})".strip()
        rows.append((f"-p {name}={protocol['params'][name]:g}", about))
    return Group(heading(protocol), fact_table(rows), "", step_table(protocol["steps"]))


def timeline_page(records: list[Record]) -> RenderableType:
    return Group(heading(records[0]), "", step_table(records[1:]))


def step_table(steps: list[Record]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(justify="right", style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for step in steps:
        notes = step_notes(step)
        table.add_row(
            minutes(step["at"]), plain(step["text"]) + plain(f"  ({notes})" if notes else "", "dim")
        )
    table.add_row(minutes(steps[-1]["at"] + steps[-1]["duration"]), Text("End", "dim"))
    return table


def step_notes(step: Record) -> str:
    notes = []
    if breath := step.get("breath"):
        phases = (
            f"{name.replace('_', ' ')} {round(s, 1):g}s" for name, s in breath.items() if name != "rate"
        )
        notes.append(f"{', '.join(phases)}: {round(breath['rate'], 1):g} a minute")
    if "until" in step:
        notes.append(f"until {step['until']}" + (f" for {step['hold']:g}s" if "hold" in step else ""))
    if "gesture" in step:
        notes.append(f"until a {step['gesture'].replace('_', ' ')}")
    if "feedback" in step:
        notes.append(f"a tone rewards {step['feedback']['field']}")
    if "oddball" in step:
        notes.append(f"a tone every {step['oddball']['interval']:g}s")
    if stim := step.get("stim"):
        notes.append(f"a pulse to {stim['target']}" + (f" every {stim['every']:g}s" if stim["every"] else ""))
    return "; ".join(notes)


def check_lines(checks: list[Record]) -> RenderableType:
    sound = [check for check in checks if check["ok"]]
    lines = [
        plain(f"✓ {check['name']}: {_steps(check['step_count'])}, {minutes(check['duration'])}", "green")
        for check in sound
    ]
    if len(lines) > 20:
        lines = [plain(f"✓ {len(sound)} protocols are sound", "green")]
    for check in checks:
        if not check["ok"]:
            lines += [plain(f"✗ {check['reason']}", "red"), plain(f"  {check['hint']}", "dim")]
    return Group(*lines)


def _steps(count: int) -> str:
    return "1 step" if count == 1 else f"{count} steps"


def _unmeasured(run: Record) -> str:
    """Many headsets lack the sensor for a pulse, and their owners would otherwise keep trying."""
    if run["sid"]:
        from neurocli.stages.metrics.registry import BY_KEY

        if (metric := BY_KEY.get(run["target"])) and metric.needs:
            return f"not measured; it needs {metric.needs}"
    return "not measured"


def run_summary(run: Record) -> RenderableType:
    why = f" ({run['reason']})" if run["reason"] else ""
    title = plain(f"{run['outcome'].capitalize()} after {minutes(run['duration'])}{why}")
    title.stylize(_OUTCOME_STYLES[run["outcome"]])
    rows: list[tuple[str, str | None]] = []
    if run["target"]:
        measured = f"{number(run['before'])} before, {number(run['during'])} during"
        rows.append((aim(run) or "", _unmeasured(run) if run["during"] is None else measured))
    if "rewarded" in run:
        rows.append(("rewarded", f"{run['rewarded']:.0%} of clean time"))
    if "best_rate" in run:
        tried = ", ".join(f"{trial['rate']:g}: {number(trial['score'])}" for trial in run["trials"])
        best = f"{run['best_rate']:g} a minute" if run["best_rate"] else "none stood out"
        rows.append(("best rate", f"{best} ({tried})" if tried else "not found: no clean pulse"))
    if run["during"] is not None:
        rows.append(("over runs", f"neuro protocol evidence {run['name']}"))
    return Group(title, fact_table(rows))
