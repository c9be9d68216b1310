"""How well two stretches can be told apart, judged on blocks of time that the classifier has not seen."""

from itertools import combinations
from typing import Any

import numpy as np

from neurocli.history.minutes import Table

BLOCKS = 5
MIN_SECONDS = 40.0
_SHRINKAGE = 0.5
_DRIFT_MARGIN = 0.3
"""Two stretches drift further apart than the halves of one."""


def separation(a: Table, b: Table) -> dict[str, Any]:
    """Rows are in order of time. To count, the score must beat both shuffled blocks and each side's own drift."""
    dealt = [
        np.isin(np.arange(2 * BLOCKS), (0, *rest)) for rest in combinations(range(1, 2 * BLOCKS), BLOCKS - 1)
    ]
    scores = _accuracies([*_blocks(a, BLOCKS), *_blocks(b, BLOCKS)], np.array(dealt))
    score = float(scores[0])  # the first way to deal the blocks is the true one
    halves = np.array([[True, True, False, False]])
    drift = max(float(_accuracies(_blocks(side, 4), halves)[0]) for side in (a, b))
    threshold = max(float(scores[1:].max()), drift + _DRIFT_MARGIN * (1 - drift), 0.5)
    return {
        "score": round(score, 4),
        "chance": 0.5,
        "threshold": round(threshold, 4),
        "drift": round(drift, 4),
        "p": round(float(np.mean(scores >= score)), 4),
        "separated": score > threshold,
        "blocks": 2 * BLOCKS,
    }


def _blocks(table: Table, count: int) -> list[Table]:
    """Each loses its first fifth, so that no two touch."""
    return [block[max(len(block) // 5, 1) :] for block in np.array_split(table, count)]


def _accuracies(blocks: list[Table], dealings: np.ndarray) -> Table:
    """For each way to deal the blocks to two sides: the balanced accuracy of a shrunk linear discriminant."""
    means = np.array([block.mean(0) for block in blocks])
    right = np.zeros(len(dealings))
    for held, block in enumerate(blocks):
        others = np.arange(len(blocks)) != held
        scatter = np.atleast_2d(np.cov(np.concatenate(blocks[:held] + blocks[held + 1 :]).T))
        scatter = (1 - _SHRINKAGE) * scatter + _SHRINKAGE * np.eye(len(scatter))
        one, other = (
            (side @ means) / side.sum(1)[:, None] for side in (dealings & others, ~dealings & others)
        )
        weights = np.linalg.solve(scatter, (one - other).T)
        is_one = block @ weights > ((one + other).T / 2 * weights).sum(0)
        right += (is_one == dealings[:, held]).mean(0)
    return right / len(blocks)
