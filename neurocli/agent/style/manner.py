"""Draws the style of one reply."""

import random
import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass, field

from neurocli.agent.scope import Scope
from neurocli.agent.sensing import sense
from neurocli.agent.style import fit
from neurocli.agent.style.effects import ASPECTS
from neurocli.errors import NeuroError

_KEEP_ADOPTED = 0.85  # the other style still gets a few turns, so that a mistake can come to light
_WORDING = {
    "short": "keep it on the short side",
    "full": "explain a little more fully",
    "plain": "sound matter-of-fact",
    "warm": "sound warm",
    "prose": "write in prose",
    "list": "use a short list for several points",
}


@dataclass(frozen=True)
class Manner:
    styles: Mapping[str, str] = field(default_factory=dict)
    sid: str | None = None
    asked: float | None = None
    """The session and its time, if the styles were drawn by chance. Only such replies are evidence."""

    @property
    def instruction(self) -> str:
        wishes = "; ".join(_WORDING[style] for style in self.styles.values())
        return f"Unless they ask otherwise: {wishes}." if wishes else ""


def choose(scope: Scope) -> Manner:
    """Changes nothing. Without good signal there is nothing to learn, so nothing is varied."""
    if not (scope.may_share and fit.is_on(scope.subject)):
        return Manner()
    try:
        preferred = fit.preferred(scope.subject)
    except (NeuroError, sqlite3.Error):  # a broken history must not cost the answer
        preferred = {}
    if not (now := sense(scope)).is_good:
        return Manner(preferred)
    styles = draw(preferred, random.Random())
    if now.is_stressed:  # the reply is then brief in any case
        del styles["length"]
    return Manner(styles, now.status["sid"], now.status["t"])


def draw(preferred: Mapping[str, str], rng: random.Random) -> dict[str, str]:
    drawn = {}
    for aspect, (a, b) in ASPECTS.items():
        chance = {a: _KEEP_ADOPTED, b: 1 - _KEEP_ADOPTED}.get(preferred.get(aspect, ""), 0.5)
        drawn[aspect] = a if rng.random() < chance else b
    return drawn
