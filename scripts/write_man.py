"""Writes man/ from the commands' own definitions and three pages of docs/. Run it with: make docs"""

from pathlib import Path
from typing import Any

import roff
from roff import bold, escaped, heading, line, paragraphs, tagged, verbatim
from write_reference import own_parameters

from neurocli.cli import tree
from neurocli.cli.root import Root, load_command
from neurocli.table import COMMANDS, SUMMARIES, TOPICS

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / "man"
NOTICE = "neuro is for research, not diagnosis. It is not a medical device."
GUIDES = {
    ("neuro-records", 5): ("records.md", "The JSON Lines that pipes and recordings carry."),
    ("neuro-config", 5): ("settings.md", "Every key of config.toml, and every environment variable."),
    ("neuro-safety", 7): ("safety.md", "What the stimulation gate does and does not guarantee."),
}
OVERVIEW = """\
neuro makes EEG as scriptable as text. A small daemon owns the headset, and each command reads and writes JSON
Lines, so a closed loop is a shell pipeline. The same stages run on a live session or a recording.

Each command has a page, such as neuro-when(1), which neuro man when also shows. With no command, neuro shows how
things stand and what to do next. The manual's topics are listed by neuro help."""
SHARED = "For --json, --text, durations (D) and the exit status, see neuro(1)."
OPTIONS = {
    "--json": "Write JSON Lines even to a terminal.",
    "--text": "Write the readable form even to a pipe.",
    "-h, --help": "Show a command's options and examples.",
    "--version": "Show the version.",
}


def page(name: str, section: int, summary: str, body: str, related: list[str]) -> str:
    """It has no date or version, so that it changes only when its content does."""
    return (
        '.\\" Written by make docs. Edit the command or the page of docs/, not this.\n'
        f'.TH "{escaped(name.upper())}" {section} "" "neuro" "neuro manual"\n'
        ".nh\n.ad l\n.ds AD l\n"
        + heading("NAME")
        + line(rf"{escaped(name)} \- {escaped(summary[0].lower() + summary[1:].rstrip('.'))}")
        + body
        + heading("NOTICE")
        + line(escaped(NOTICE))
        + heading("SEE ALSO")
        + line(", ".join(bold(each[:-3]) + each[-3:] for each in related if each[:-3] != name))
    ).replace('"\n.PP\n', '"\n')


def synopsis(path: str, command: Any) -> str:
    return line(" ".join([bold(f"neuro {path}"), "[OPTIONS]", *map(escaped, tree.arguments(command))]))


def parameters(command: Any) -> str:
    listed = ""
    for each in own_parameters(command):
        names = "" if tree.is_argument(each) else ", ".join(map(bold, tree.flags(each)))
        value = rf"\fI{escaped(tree.placeholder(each))}\fR" if tree.placeholder(each) else ""
        default = f" Default: {each.default}." if tree.shown_default(each) else ""
        listed += tagged(f"{names} {value}".strip(), escaped((each.help or "") + default))
    return listed


def command_page(name: str) -> str:
    command = load_command(name)
    runnable = dict(tree.runnable(name, command))
    body = heading("SYNOPSIS") + ".br\n".join(synopsis(*each) for each in runnable.items())
    body += heading("DESCRIPTION") + paragraphs(tree.description(command))
    if name in runnable:
        body += heading("OPTIONS") + parameters(runnable.pop(name)) + paragraphs(SHARED)
        body += heading("EXAMPLES") + verbatim(tree.examples(command))
    else:
        body += paragraphs(SHARED)
    body += heading("COMMANDS") if runnable else ""
    for path, inner in runnable.items():
        body += heading(f"neuro {path}", "SS") + paragraphs(tree.description(inner))
        body += parameters(inner) + paragraphs("Examples:") + verbatim(tree.examples(inner))
    body += heading("MANUAL") + paragraphs(f"Its part of the manual is shown by: neuro help {TOPICS[name]}")
    group = next(names for names in COMMANDS.values() if name in names)
    related = ["neuro(1)", *(f"neuro-{other}(1)" for other in group), "neuro-records(5)"]
    return page(f"neuro-{name}", 1, SUMMARIES[name], body, related + ["neuro-safety(7)"] * (name == "stim"))


def front_page() -> str:
    body = heading("SYNOPSIS") + line(bold("neuro") + r" \fICOMMAND\fR [OPTIONS] [ARGUMENTS]")
    body += heading("DESCRIPTION") + paragraphs(OVERVIEW)
    body += heading("EXAMPLES") + verbatim(tree.examples(Root())) + heading("COMMANDS")
    for group, commands in COMMANDS.items():
        body += heading(group, "SS") + ".PD 0\n"
        body += (
            "".join(f".TP 12\n{bold(name)}\n{escaped(text)}\n" for name, text in commands.items()) + ".PD\n"
        )
    body += heading("OPTIONS") + "".join(tagged(bold(flag), escaped(text)) for flag, text in OPTIONS.items())
    body += roff.from_markdown(
        section_of("records.md", "Conventions") + section_of("records.md", "Exit status")
    )
    return page("neuro", 1, "Brain signals as scriptable as text.", body, guide_names())


def guide_names() -> list[str]:
    return [f"{name}({section})" for name, section in GUIDES]


def guide(name: str) -> str:
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def section_of(name: str, title: str) -> str:
    return f"## {title}\n" + guide(name).split(f"\n## {title}\n")[1].partition("\n## ")[0] + "\n"


def pages() -> dict[Path, str]:
    written = {FOLDER / "man1" / "neuro.1": front_page()}
    written |= {FOLDER / "man1" / f"neuro-{name}.1": command_page(name) for name in SUMMARIES}
    for (name, section), (source, summary) in GUIDES.items():
        text = page(name, section, summary, roff.from_markdown(guide(source)), ["neuro(1)", *guide_names()])
        written[FOLDER / f"man{section}" / f"{name}.{section}"] = text
    return written


if __name__ == "__main__":
    fresh = pages()
    for stale in set(FOLDER.glob("man?/*")) - set(fresh):
        stale.unlink()
    for path, text in fresh.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="ascii")
