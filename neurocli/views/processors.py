"""Stages, plugins and attached pipelines, for people."""

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from neurocli.records.types import Record
from neurocli.views.text import fact_table, number, plain

PROCESSOR_STYLES = {"running": "green", "restarting": "yellow", "disabled": "red"}
_FIGURES = {
    "published": "records",
    "mean_ms": "mean ms",
    "worst_ms": "worst ms",
    "errors": "errors",
    "failures": "failures",
}


def processor_line(processor: Record) -> RenderableType:
    name, state = processor["name"], processor["state"]
    line = Text.assemble(plain(name, "bold"), " is ", plain(state, PROCESSOR_STYLES.get(state, "")), ".")
    if state == "running":
        session = "" if processor["session"] == "default" else f" -s {processor['session']}"
        line.append(plain(f" Read it with: neuro stream --via {name}{session}", "dim"))
    return line


def processor_page(processors: list[Record]) -> RenderableType:
    attached = [one for one in processors if one["kind"] == "attached"]
    available = [
        (one["name"], plain(f"failed: {one['error']}", "red") if one["error"] else _summary(one))
        for one in processors
        if one["kind"] != "attached"
    ]
    return Group(
        plain("AVAILABLE", "bold cyan"),
        fact_table(available),
        plain("ATTACHED", "bold cyan"),
        *((_figures(attached), _details(attached)) if attached else [plain("nothing", "dim")]),
    )


def _summary(stage: Record) -> Text:
    return Text.assemble(plain(stage["summary"]), (" (plugin)" if stage["kind"] == "plugin" else "", "dim"))


def _figures(attached: list[Record]) -> Table:
    table = Table("name", "state", box=None, header_style="dim", pad_edge=False)
    for heading in _FIGURES.values():
        table.add_column(heading, justify="right")
    for one in attached:
        state = plain(one["state"], PROCESSOR_STYLES.get(one["state"], ""))
        table.add_row(plain(one["name"], "bold"), state, *(number(one.get(key)) for key in _FIGURES))
    return table


def _details(attached: list[Record]) -> Table:
    return fact_table(
        [
            (one["name"], plain(one[key], style))
            for one in attached
            for key, style in (("command", ""), ("error", "red"))
            if one.get(key)
        ]
    )
