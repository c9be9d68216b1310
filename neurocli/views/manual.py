"""What tells a person their way about: the screen of a bare `neuro`, the list of topics, and the manual's pages."""

import re
import textwrap
import time
from collections.abc import Iterator

from rich.cells import cell_len
from rich.console import Group, RenderableType
from rich.text import Text

from neurocli.api import manual
from neurocli.errors import UsageError
from neurocli.records.types import Record, is_dated
from neurocli.views.text import STATE_STYLES, plain

_EVERYDAY = {
    "setup": "Find, fit and calibrate",
    "start": "Start a session",
    "top": "Watch it live",
    "label": "Mark a moment",
    "record": "Save the raw signal",
    "stop": "End the session",
    "protocol": "Follow a guided practice",
    "metrics": "Measure a session or a file",
    "session": "Sum up the last session",
    "trend": "See what changes over weeks",
    "report": "Write a page with charts",
    "ask": "Ask a language model",
}
_MOST_FACTS = 8  # lines, which leaves room on a screen of 24 for what was typed and the next prompt
_LONGEST_NAME, _LONGEST_SECTION = 24, 16


def overview_screen(records: list[Record]) -> RenderableType:
    (now,) = records
    commands = [
        Text.assemble((f"  {name:<10}", "bold cyan"), f"{what:<25}") for name, what in _EVERYDAY.items()
    ]
    half = len(commands) // 2
    lines = [
        Text.assemble(
            (f"neuro {now['version']}", "bold"), ": EEG as scriptable as text. For research, not diagnosis."
        ),
        Text(),
        *(Text.assemble((f"  {name:<13}", "dim"), value) for name, value in _facts(now)),
        Text(),
        *(left + right for left, right in zip(commands[:half], commands[half:], strict=True)),
        Text(),
    ]
    for line in lines:
        line.rstrip()
        line.no_wrap, line.overflow = True, "ellipsis"
    command, why = (
        plain(now["next_command"], "bold green"),
        f"  ({now['next_step'][:1].lower()}{now['next_step'][1:]})",
    )
    more = Text("More: neuro help (the manual), neuro --help (every command)", "dim")
    return Group(*lines, Text.assemble(("Next: ", "bold"), command, why), more)


def _facts(now: Record) -> list[tuple[str, Text]]:
    urgent = [("armed", plain(f"⚡ {', '.join(now['armed'])}", "bold red"))] if now["armed"] else []
    urgent += [("problem", plain(problem, "yellow")) for problem in now["problems"]]
    whose = f" for {_short(now['subject'])}" if now["subject"] else ""
    count, last = now["past_sessions"], now["last_began"]
    history = "unknown" if count is None else f"{count:,} session{'s' * (count > 1)}" if count else "empty"
    if last and is_dated(last):
        history += time.strftime(", the last on %Y-%m-%d at %H:%M", time.localtime(last))
    kept = [
        ("source", plain(_short(now["source"], 60) if now["source"] else "none is saved")),
        ("calibration", plain(("done" if now["calibrated"] else "none yet") + whose)),
        ("history", plain(history)),
    ]
    sessions, room = [_session(one) for one in now["sessions"]], _MOST_FACTS - len(urgent) - len(kept)
    if len(sessions) > room:
        sessions[room - 1 :] = [Text(f"{len(sessions) - room + 1} more: neuro status --all")]
    none = Text("none was found" if now["problems"] else "none is running")
    return [*urgent, *(("session" * (not n), one) for n, one in enumerate(sessions or [none])), *kept]


def _session(one: Record) -> Text:
    return Text.assemble(
        plain(f"{_short(one['session'], 16)}: "),
        plain(one["state"], STATE_STYLES.get(one["state"], "")),
        (", recording" * one["recording"], "red"),
        plain(f", from {_short(one['source'])}" + f", for {one['subject']}" * bool(one["subject"])),
    )


def _short(name: str, most: int = _LONGEST_NAME) -> str:
    """Its end, which is what tells files and numbered names apart."""
    return name if cell_len(name) <= most else "…" + name[1 - most :]


def topic_list(width: int) -> RenderableType:
    """Each guide, with as many of its sections as fit on the line, and then the other pages."""
    lines, others = [], []
    for page in manual.pages():
        if page.name not in manual.GUIDES:
            others.append(page.name)
            continue
        sections = [name for name in reversed(manual.topics(page.name)) if len(name) <= _LONGEST_SECTION]
        is_read_whole = page.name.startswith("first-") or len(sections) < 2
        about = textwrap.shorten(
            page.title if is_read_whole else ", ".join(sections),
            max(20, width - 16),
            placeholder=" …",
            break_on_hyphens=False,
        )
        lines.append(Text.assemble((f"{page.name:<15}", "bold cyan"), about))
    closing = "Read one with: neuro help TOPIC. A command, a metric or a setting works too."
    return Group(*lines, Text(), Text(f"Also: {', '.join(others)}"), Text(closing, "dim"))


def readable(page: Record) -> RenderableType:
    """A link says how to follow it, and a table too wide for a terminal becomes a list."""
    from neurocli.views.markdown import SafeMarkdown

    def followed(link: re.Match[str]) -> str:
        target = page["name"].partition("#")[0] * link[2].startswith("#") + link[2]
        try:
            part = manual.find(target)
        except UsageError:  # a file of the checkout
            return link[1]
        return link[1] if part.text in page["text"] else f"{link[1]} (`neuro help {part.topic}`)"

    text = re.sub(r"!\[[^\]]*\]\([^)]*\)", "", page["text"])
    text = re.sub(r"\[([^\]]+)\]\((?!https?:)([^) ]+)\)", followed, text)
    return SafeMarkdown(re.sub(r"(?m)(?:^\|.*\n)+", lambda table: "".join(_fitted(table[0])), text))


def _fitted(table: str, width: int = 76) -> Iterator[str]:
    rows = [[cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in table.splitlines()]
    if len(rows) < 3 or sum(max(map(len, column)) + 2 for column in zip(*rows, strict=False)) <= width:
        yield table
        return
    (key, *names), _, *body = rows
    if len(names) == 1 and key and names[0]:
        yield f"*{key}*, and under it *{names[0]}*:\n\n"
    for first, *cells in body:
        said = [
            f"*{name}:* " * (bool(name) and len(names) > 1) + cell
            for name, cell in zip(names, cells, strict=False)
            if cell
        ]
        yield "  \n  ".join([f"- **{first}**" if first else "- ", *said]).replace(r"\|", "|") + "\n"
