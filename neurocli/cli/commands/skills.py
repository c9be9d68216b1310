from typing import Annotated

import typer

from neurocli.api import skills as api
from neurocli.cli import options as opt
from neurocli.cli.output import Output, write_text
from neurocli.records.types import Record

app = opt.new_app()


@app.command()
def skills(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="The skill to print.")] = None,
    path: Annotated[
        bool, typer.Option("--path", help="Print only the folder, to link into another agent.")
    ] = False,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """List the skills that teach an agent to use neuro, or print one.

    Examples:
      neuro skills
      neuro skills sleep
      neuro skills --path
    """
    output = Output(json, text)
    skill = None if name is None else api.skill(name)
    if path:
        folder = skill["path"] if skill else str(api.folder())
        if json:
            output.emit({"type": "skill_folder", "path": folder})
        else:
            write_text(f"{folder}\n")
    elif skill is None:
        output.emit_table(api.list_skills(), _table)
    elif json or output.drawn:
        output.emit_table([skill], _page)
    else:
        write_text(f"{skill['text']}\n")


def _table(skills: list[Record]) -> object:
    from neurocli.views.summaries import column_table

    rows = ((skill["name"], skill["description"].partition(". Use ")[0]) for skill in skills)
    return column_table(("skill", "what it does"), rows)


def _page(skills: list[Record]) -> object:
    from neurocli.views.markdown import SafeMarkdown

    return SafeMarkdown(skills[0]["text"])
