"""Merges what words and meaning found into a short list of labels."""

import heapq
import sqlite3
from collections import defaultdict
from dataclasses import dataclass

from neurocli.history.search.words import IN_SCOPE, Wording
from neurocli.history.store import Store

_WORDS_WORTH = 0.8
_REPEAT_WORTH = 0.8
_MOST_REPEATS_BY_MEANING = 3


@dataclass(frozen=True)
class Match:
    label: sqlite3.Row
    score: float
    words: float | None
    meaning: float | None
    repeats: int
    """How many labels in scope have its text."""


def best_labels(
    db: Store, sessions: str, query: str, words: dict[Wording, float], meaning: dict[Wording, float], k: int
) -> list[Match]:
    """Each repeat of a text counts for less than the one before, so that no text crowds out the others."""
    by_text: dict[str, dict[str | None, float]] = defaultdict(dict)
    for wording in words.keys() | meaning.keys():
        text, context = wording
        by_text[text][context] = _score(query, text, words.get(wording, 0), meaning.get(wording, 0))
    ranked: list[tuple[float, Match]] = []
    for text in heapq.nlargest(k, by_text, key=lambda text: (max(by_text[text].values()), text)):
        scores, rows = by_text[text], _newest_first(db, sessions, text)
        fitting = sorted(
            (row for row in rows if row["context"] in scores), key=lambda r: -scores[r["context"]]
        )
        for earlier, row in enumerate(fitting[:k]):
            wording, score = (text, row["context"]), scores[row["context"]]
            if wording in words or text == query or earlier < _MOST_REPEATS_BY_MEANING:
                match = Match(row, score, words.get(wording), meaning.get(wording), len(rows))
                ranked.append((score * _REPEAT_WORTH**earlier, match))
    chosen = [match for _, match in heapq.nlargest(k, ranked, key=lambda pair: pair[0])]
    return sorted(chosen, key=lambda match: -match.score)


def _score(query: str, text: str, words: float, meaning: float) -> float:
    """Either kind of evidence is enough, and both are better. Of equal matches, the briefer label wins."""
    if text == query and (words or meaning > 0.99):
        return 1.0
    brevity = 0.9 + 0.1 * min(len(query) / max(len(text), 1), 1)
    return 1 - (1 - _WORDS_WORTH * words * brevity) * (1 - meaning)


def _newest_first(db: Store, sessions: str, text: str) -> list[sqlite3.Row]:
    return db.execute(
        "SELECT labels.* FROM labels INDEXED BY labels_by_text JOIN sessions ON sessions.id = session"
        f" WHERE folded = :text AND +{IN_SCOPE} ORDER BY began + t - coalesce(first, t) DESC",
        {"text": text, "sessions": sessions},
    ).fetchall()
