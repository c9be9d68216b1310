"""A study's progress and its report, for people."""

from rich.console import Group, RenderableType
from rich.text import Text

from neurocli.api.study import OUTCOMES
from neurocli.api.study.report import arm_words, effect_words
from neurocli.records.types import Record
from neurocli.views.text import bar, column_table, date, fact_table, plain

_MARKS = {"completed": ("●", "green"), "interrupted": ("×", "yellow"), "begun": ("◐", "cyan")}
_WIDTH = 40


def status_page(study: Record) -> RenderableType:
    """A row of marks for each person."""
    rows = []
    for person in study["people"]:
        attempts = person["attempts"]
        done = [one for one in attempts if one["state"] == "completed"]
        marks = Text.assemble(
            *(_MARKS[one["state"]] for one in attempts), ("·" * (study["visits"] - len(done)), "dim")
        )
        clean = " ".join("–" if one["clean"] is None else f"{one['clean']:.0%}" for one in done)
        rows.append((person["subject"], marks, clean, person["arm"] or "sealed" * bool(attempts)))
    progress = bar(study["completed"] / study["planned"], 20, "green")
    facts = [
        ("file", study["path"]),
        ("arms", ", ".join(study["arms"]) + (" (blind)" if study["blind"] else "")),
        ("outcome", study["outcome"]),
        ("visits", Text.assemble(progress, f" {study['completed']} of {study['planned']}")),
    ]
    for one in study["unblindings"]:
        facts.append(
            ("unblinded", f"{one['subject'] or 'everyone'}, {date(one['time'])} {one['reason'] or ''}")
        )
    table = column_table(("person", "visits", "clean signal", "arm"), rows)
    key = Text("● completed  × interrupted  ◐ begun  · to come", "dim")
    return Group(plain(study["title"], "bold"), fact_table(facts), Text(), table, key)


def visit_line(visit: Record) -> Text:
    """What the operator is told at the end."""
    clean = "" if visit.get("clean") is None else f"; {visit['clean']:.0%} of its signal is clean"
    return plain(f"● Visit {visit['visit']} of {visit['subject']} is completed{clean}.", "green")


def report_page(report: Record) -> RenderableType:
    """Each person is a dot on one scale."""
    lines: list[RenderableType] = [plain(report["title"], "bold")]
    if report["blind"]:
        lines.append(Text("It is still blind. For the result by arm: neuro study unblind", "yellow"))
    values = [value for arm in report["arms"] for value in arm["people"].values()]
    low, high = min(values, default=0), max(values, default=0)
    for arm in report["arms"]:
        places = {round((value - low) / (high - low or 1) * (_WIDTH - 1)) for value in arm["people"].values()}
        dots = (("●", "cyan") if place in places else ("·", "dim") for place in range(_WIDTH))
        lines += [plain(arm_words(arm)), Text.assemble("  ", *dots)]
    for effect in report["effects"]:
        kind, style = ("Primary", "bold") if effect["primary"] else ("Secondary", "")
        lines.append(plain(f"{kind}: {effect_words(effect)}", style))
    lines += [plain(f"{who} is left out: {why}.", "yellow") for who, why in report["left_out"].items()]
    answered = sum(bool(item["answer"]) for item in report["checklist"])
    where = f"This and {answered} of {len(report['checklist'])} CRED-nf items are in {report['path']}"
    table = (
        []
        if report["blind"]
        else [plain(f"Each visit's values are in {OUTCOMES}, in the same folder.", "dim")]
    )
    return Group(*lines, Text(), plain(report["methods"]), Text(), plain(where, "dim"), *table)
