"""The skills and protocols that come with neuro."""

import re
from typing import TYPE_CHECKING

from neurocli.api import skills
from neurocli.records.durations import format_duration

if TYPE_CHECKING:
    from neurocli.protocols.model import Protocol

_MOST_PROTOCOLS = 5


def skill(name: str) -> str:
    """Its text without the front matter."""
    return str(skills.skill(name)["text"])


def known_protocols(with_own: bool) -> list["Protocol"]:
    """Those that a person wrote are personal."""
    from neurocli.protocols import library
    from neurocli.protocols.files import read_file

    if with_own:
        return library.load_all()[0]
    return [one for path in sorted(library.CATALOGUE.glob("*.toml")) for one in read_file(path, None)[0]]


def protocols(prompt: str, with_own: bool) -> str:
    from neurocli.protocols import library

    known = known_protocols(with_own)
    words = re.sub(r"(?i)\bprotocols?\b", " ", prompt[:500])
    lines = [
        f"{one.name} ({format_duration(round(one.duration))}): {one.purpose}"
        + (f" Caution: {' '.join(one.cautions)}" if one.cautions else "")
        for one in library.matching(words, known)[:_MOST_PROTOCOLS]
    ]
    kinds = ", ".join(dict.fromkeys(one.category for one in known))
    return "\n".join([*lines, f"`neuro protocol list WORDS` searches all {len(known)}, in: {kinds}"])
