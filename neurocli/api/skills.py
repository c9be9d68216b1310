"""The skills: instructions that teach an agent to use neuro, in the Agent Skills layout.

A skill has 300 to 600 words, with its cautions first, since a small model's context may clip the end. The
tests run each paragraph of its `sh` blocks, which must end by itself, exit 0 and, through `jq`, print no
null.
"""

from pathlib import Path

from neurocli.api.packaged import packaged_folder
from neurocli.errors import UsageError, suggest
from neurocli.records.types import Record


def folder() -> Path:
    return packaged_folder("skills")


def names() -> list[str]:
    return sorted(path.parent.name for path in folder().glob("*/SKILL.md"))


def list_skills() -> list[Record]:
    return [{key: value for key, value in skill(name).items() if key != "text"} for name in names()]


def skill(name: str) -> Record:
    """Its `text` is the Markdown after the front matter, and its `path` is its folder."""
    if name not in (known := names()):
        raise UsageError("no-skill", f"there is no skill {name!r}", suggest(name, known, "Skills"))
    path = folder() / name
    _, front, text = (path / "SKILL.md").read_text(encoding="utf-8").split("---\n", 2)
    # Our own front matter has a plain value on each line, so it needs no YAML parser.
    fields = dict(line.split(": ", 1) for line in front.splitlines())
    return {"type": "skill", **fields, "path": str(path), "text": text.strip()}
