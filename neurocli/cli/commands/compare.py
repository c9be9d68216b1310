from collections.abc import Callable
from typing import Annotated

import typer

from neurocli.api import compare as api
from neurocli.cli import options as opt
from neurocli.cli.output import Output
from neurocli.cli.references import First, Second
from neurocli.errors import UsageError
from neurocli.records.notices import warn
from neurocli.records.types import Record
from neurocli.views.compare import comparison_page, group_page, prewarm_line
from neurocli.views.progress import progress_bar

app = opt.new_app()
_USUAL = ("last~1", "last")


@app.command()
@opt.reads_files
def compare(
    reading: dict[str, str],
    a: First = _USUAL[0],
    b: Second = _USUAL[1],
    only: Annotated[
        str, typer.Option(metavar="A,B", help="Test just these metrics or groups. Choose before you look.")
    ] = "",
    paired: Annotated[
        str | None,
        typer.Option(metavar="FIELD", help="Of a piped batch: the same people, where this field is A and B."),
    ] = None,
    between: Annotated[
        str | None,
        typer.Option(metavar="FIELD", help="Of a piped batch: two groups, whose field is A or B."),
    ] = None,
    prewarm: Annotated[
        bool, typer.Option("--prewarm", help="Return at once, and fill the cache in the background.")
    ] = False,
    subject: opt.Subject = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Show how B differs from A in each metric, and whether that is more than chance and drift.

    For a group, with the person as the unit, pipe in the records of neuro batch, and add
    --paired task rest arithmetic, or --between arm.

    The field may be task, ses, arm, group, one from batch --name, or label after metrics --by label. If it
    has just two values they may be left out, and are taken in alphabetical order. --only O1.alpha tests one
    channel of a group.

    Examples:
      neuro compare
      neuro compare 'label:eyes open' 'label:eyes closed' --only alpha
      neuro compare before.edf after.edf --json
    """
    output = Output(json, text)
    names = [name.strip() for name in only.split(",") if name.strip()]
    if paired is not None or between is not None:
        if prewarm or subject or reading:
            flag = "prewarm" if prewarm else "subject" if subject else next(iter(reading))
            raise UsageError("usage", f"--{flag} has no place in a group's comparison", "Leave it out.")
        _show(_of_group(a, b, paired, between, names), output, group_page)
        return
    if prewarm:
        output.emit_table([api.prewarm(a, b, subject, names, reading)], prewarm_line)
        return
    with progress_bar("Comparing") as update:
        records = api.compare(
            a, b, subject, names, reading, lambda done, total: update(done, total, f"{done:.0f} s measured")
        )
    _show(records, output, comparison_page)


def _of_group(a: str, b: str, paired: str | None, between: str | None, only: list[str]) -> list[Record]:
    from neurocli.api.groups import compare_groups
    from neurocli.api.inputs import StdinRecords, stdin_is_piped

    if not stdin_is_piped():
        hint = "Put this before it: neuro batch --name '{subject}_{task}' 'metrics --summary' FOLDER |"
        raise UsageError("usage", "--paired and --between read a batch's records from stdin", hint)
    first, second = (None, None) if (a, b) == _USUAL else (a, b)
    return compare_groups(StdinRecords(False), first, second, paired=paired, between=between, only=only)


def _show(records: list[Record], output: Output, page: Callable[[list[Record]], object]) -> None:
    for warning in () if output.drawn else records[-1]["warnings"]:
        warn(warning)
    output.emit_table(records, page)
