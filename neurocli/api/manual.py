"""The manual that is installed with neuro: man pages, and the pages under docs/ with their sections."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from neurocli.api.packaged import packaged_folder
from neurocli.errors import UsageError, nearest
from neurocli.records.sessions import ManualPage
from neurocli.records.types import Record
from neurocli.table import NAMES, SYNONYMS, TOPICS

GUIDES = (
    *("install", "first-session", "first-study", "sources", "files", "measuring", "decoders", "loops"),
    *("safety", "history", "protocols", "studies", "companion", "views", "integrations", "python"),
)
"""The pages on using neuro, in the order of reading."""
REFERENCES = ("metric-list", "settings", "records", "commands")
"""The pages that `make docs` writes from the code."""
_MOST_MENTIONS = 3
_FENCE_OR_HEADING = r"(?ms)^```.*?^```|^(#{1,3}) ([^\n]+)"
_STEM = 5  # letters, so that "compare" finds "Comparing"


@dataclass(frozen=True)
class Part:
    """A page of docs/, or a section of one."""

    path: Path
    title: str
    level: int
    text: str

    @property
    def name(self) -> str:
        return self.path.stem if self.level == 1 else slug(self.title)

    @property
    def topic(self) -> str:
        """The fewest words that `neuro help` finds it by."""
        first = next(part for part in parts() if part.name == self.name)
        if self.name not in NAMES and first.path == self.path:
            return self.name
        return f"{self.name}.md" if self.level == 1 else f"{self.path.stem} {self.name}"

    def record(self) -> ManualPage:
        name = self.path.name + (f"#{self.name}" if self.level > 1 else "")
        return {
            "type": "manual_page",
            "name": name,
            "title": self.title,
            "format": "markdown",
            "path": str(self.path),
            "text": self.text,
        }


def slug(text: str) -> str:
    """A heading as a link's anchor spells it."""
    return re.sub(r"[^\w -]", "", text.lower()).strip().replace(" ", "-")


def folder() -> Path:
    return packaged_folder("man")


@cache
def parts() -> list[Part]:
    """The pages, then their sections. Where two share a name, the one that a user reads first comes first."""

    def place(path: Path) -> tuple[int, int, str]:
        for rank, names in ((0, GUIDES), (2, REFERENCES)):
            if path.stem in names:
                return rank, names.index(path.stem), ""
        return 1, 0, path.stem

    found = [part for path in sorted(packaged_folder("docs").glob("*.md"), key=place) for part in split(path)]
    return sorted(found, key=lambda part: part.level > 1)


def split(path: Path) -> Iterator[Part]:
    """A Markdown file as a whole, and each of its sections."""
    text = path.read_text(encoding="utf-8")
    headings = [found for found in re.finditer(_FENCE_OR_HEADING, text) if found[1]]
    for index, found in enumerate(headings, 1):
        end = next((later.start() for later in headings[index:] if len(later[1]) <= len(found[1])), None)
        yield Part(path, found[2].replace("`", ""), len(found[1]), text[found.start() : end].strip() + "\n")


def pages() -> list[Part]:
    return [part for part in parts() if part.level == 1]


def topics(page: str | None = None) -> dict[str, str]:
    """The names of the pages and their sections, or of one page's sections, each with its title."""
    named = [part for part in parts() if part.level == 2 and page in (None, part.path.stem)]
    return {part.name: part.title for part in reversed(named if page else [*pages(), *named])}


def find(topic: str) -> Part:
    """A page, a section, or the entries of a name in the references.

    It may be written as words (`text files`), within a page (`history sleep`) or as a link (`docs/history.md#sleep`).
    """
    words = re.sub(r"^docs/|\.md\b|#", " ", SYNONYMS.get(topic.lower(), topic)).split()
    sections = [part for part in parts() if words and part.level > 1 and part.path.stem == words[0].lower()]
    if found := _within(sections, words[1:]) or _within(parts(), words, TOPICS):
        return found
    raise UsageError("no-page", f"the manual has no topic {topic!r}", _hint(" ".join(words)))


def _within(scope: list[Part], words: list[str], commands: dict[str, str] | None = None) -> Part | None:
    if not (name := slug(" ".join(words))):
        return None
    found = next((part for part in scope if part.name == name), None)
    if commands and name in commands and not (found and found.path.stem in GUIDES):
        return find(commands[name])
    if found := found or _entries(scope, " ".join(words)):
        return found
    asked = _stems(name)
    fitting = [part for part in scope if part.path.stem != "commands" and asked <= _stems(part.name)]
    return min(fitting, key=lambda part: (part.level > 2, len(_stems(part.name))), default=None)


def _stems(name: str) -> set[str]:
    return {word.removesuffix("s")[:_STEM] for word in name.split("-")}


def _entries(scope: list[Part], name: str) -> Part | None:
    """The rows of the references' tables that begin with `name`: a metric, a setting, a variable or a code."""
    found = []
    for part in scope:
        if part.level == 2 and part.path.stem in REFERENCES:
            for heading, body in re.findall(r"(?m)^(\|.*\n\|[ :|-]+\n)((?:\|.*\n)+)", part.text):
                rows = [row for row in body.splitlines(True) if f"`{name}`" in row.split("|")[1]]
                if rows and not heading.startswith(("| Field", "| Event", "| Command", "| In braces")):
                    source = f"From [{part.title}]({part.path.name}#{part.name})."
                    found.append(replace(part, text=f"{heading}{''.join(rows)}\n{source}\n"))
    return replace(found[0], text="\n".join(part.text for part in found)) if found else None


def _hint(words: str) -> str:
    """Where the manual has all of the words, most often first; or else the topics among them, or the nearest."""
    counts, each = Counter[str](), [rf"(?i)(?<!\w){word}" for word in re.findall(r"\w+", words)]
    for part in parts():
        if part.level < 3 and part.path.stem != "commands":
            own = part.text.partition("\n## ")[0] if part.level == 1 else part.text
            if count := min((len(re.findall(word, own)) for word in each), default=0):
                counts[part.topic] = count * (1 if part.path.stem in REFERENCES else 10)
    if counts:
        return "It is mentioned in: " + ", ".join(
            f"neuro help {topic}" for topic, _ in counts.most_common(_MOST_MENTIONS)
        )
    known = [*topics(), *NAMES]
    named = [word for word in re.findall(r"\w+", words.lower()) if word in known or word in SYNONYMS]
    if named:  # a whole question
        return "Try: " + ", ".join(f"neuro help {word}" for word in named[-_MOST_MENTIONS:])
    guess = nearest(words, known)
    return (f"Did you mean {guess!r}? " if guess else "") + "The topics are listed by: neuro help"


def _man_pages() -> dict[str, Path]:
    return {path.stem.removeprefix("neuro-"): path for path in sorted(folder().glob("man?/neuro*"))}


def names() -> list[str]:
    """What `neuro man --list` lists."""
    return [*_man_pages(), *(page.path.name for page in pages())]


def list_pages() -> list[Record]:
    return [{key: value for key, value in page(name).items() if key != "text"} for name in names()]


def page(name: str) -> ManualPage:
    """`sleep` is the command's man page. Any other name, such as `sleep.md`, is a topic."""
    if not (path := _man_pages().get(short := name.removeprefix("neuro-"))):
        return find(name).record()
    text = path.read_text(encoding="utf-8")
    title = text.partition(r" \- ")[2].partition("\n")[0].replace(r"\-", "-").replace(r"\(aq", "'")
    return {
        "type": "manual_page",
        "name": short,
        "title": title,
        "format": "roff",
        "path": str(path),
        "text": text,
    }
