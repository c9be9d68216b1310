"""The skills and protocols that come with neuro."""

import re
from pathlib import Path

import neurocli
from neurocli.records.durations import format_duration

_MOST_PROTOCOLS = 5


def skill(name: str) -> str:
    """Its text without the front matter. A wheel has the skills inside the package, a checkout beside it."""
    package = Path(neurocli.__file__).parent
    for folder in (package, package.parent):
        if (path := folder / "skills" / name / "SKILL.md").is_file():
            return re.sub(r"(?s)\A---\n.*?\n---\n", "", path.read_text(encoding="utf-8")).strip()
    return ""


def protocols(prompt: str, with_own: bool) -> str:
    from neurocli.protocols import library
    from neurocli.protocols.files import read_file

    if with_own:
        known = library.load_all()[0]
    else:
        known = [one for path in sorted(library.CATALOGUE.glob("*.toml")) for one in read_file(path, None)[0]]
    words = re.sub(r"(?i)\bprotocols?\b", " ", prompt[:500])
    lines = [
        f"{one.name} ({format_duration(round(one.duration))}): {one.purpose}"
        + (f" Caution: {' '.join(one.cautions)}" if one.cautions else "")
        for one in library.matching(words, known)[:_MOST_PROTOCOLS]
    ]
    kinds = ", ".join(dict.fromkeys(one.category for one in known))
    return "\n".join([*lines, f"`neuro protocol list WORDS` searches all {len(known)}, in: {kinds}"])
