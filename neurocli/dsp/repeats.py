"""Counts how a signal repeats itself, many samples to a machine word. Time grows with length squared."""

from bisect import bisect_left
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from neurocli.records.samples import Array

Words = NDArray[np.uint64]

_BLOCK = 1024
_CODE_BITS = 32


@lru_cache(maxsize=8)
def _singletons(templates: int) -> tuple[Words, Words]:
    """An empty bit set and one for each sample of a block; and a flat mask for a row's template words.

    Template j is bit j // words of word j % words. Its second and third samples are the same bit of the
    next two words, so that moving on by a sample is an offset in memory and needs no shifting.
    """
    words = -(-templates // 64)
    template = np.arange(templates)
    bit, word = np.divmod(template, words)
    sets = np.zeros((templates + 3, words + 2), np.uint64)
    ones = np.uint64(1) << bit.astype(np.uint64)
    for later in range(3):
        sets[template + later + 1, word + later] = ones
    mask = np.zeros(words + 2, np.uint64)
    np.bitwise_or.at(mask, word, ones)
    return sets, mask


def _ones(words: Words) -> int:
    return int(np.bitwise_count(words).sum(dtype=np.uint32))


def template_matches(x: Array, radius: float) -> tuple[int, int]:
    """How many pairs of places stay closer than `radius` for two samples, and how many for three."""
    order = x.argsort()
    ranked = x[order]
    # A sample's neighbours are a run of the sorted samples, from rank `low` up to `high`.
    low, high = np.empty((2, len(x)), np.intp)
    ends = ranked.searchsorted(ranked + radius)
    if ranked[0] + radius == ranked[0]:
        return 0, 0
    high[order] = ends
    low[order] = np.bincount(ends, minlength=len(x)).cumsum()[: len(x)]
    templates = len(x) - 2
    twos = threes = -templates  # each matches itself
    for first in range(0, templates, _BLOCK):
        count = min(_BLOCK, templates - first)
        sets, mask = _singletons(count)
        members, below, above = order, low, high
        if count < templates:
            inside = (order >= first) & (order < first + count + 2)
            block_rank = np.append(0, inside.cumsum())
            members, below, above = order[inside] - first, block_rank[low], block_rank[high]
        lowest = sets.take(np.concatenate(([0], members + 1)), axis=0)
        np.bitwise_or.accumulate(lowest, out=lowest)
        near = lowest.take(above, axis=0)
        near ^= lowest.take(below, axis=0)
        alike = (near[:templates] & mask).ravel()
        flat, step = near.ravel(), len(mask) + 1
        alike = alike[:-2]
        alike &= flat[step : step + len(alike)]
        twos += _ones(alike)
        alike &= flat[2 * step :]
        threes += _ones(alike)
    return twos // 2, threes // 2


def _codes(bits: NDArray[np.bool_]) -> NDArray[np.uint32]:
    """At each place the 32 bits that start there, the first one highest."""
    codes = np.zeros((len(bits), bits.shape[1] + _CODE_BITS), np.uint32)
    codes[:, : bits.shape[1]] = bits
    for width in (1, 2, 4, 8, 16):
        codes = codes[:, :-width] << width | codes[:, width:]
    return codes


def _long_copy(text: bytes, start: int) -> int:
    """The longest stretch from `start` that also begins earlier, given that a whole code does."""

    def is_new(length: int) -> bool:
        return text.find(text[start : start + length], 0, start + length - 1) < 0

    known, left = _CODE_BITS, len(text) - start
    while 2 * known < left and not is_new(2 * known):
        known *= 2
    return bisect_left(range(left + 1), True, known + 1, min(2 * known, left + 1), key=is_new) - 1


def phrase_counts(bits: NDArray[np.bool_]) -> list[int]:
    """The number of phrases in each row (Lempel and Ziv 1976). A phrase is a copy and one new bit."""
    rows, length = bits.shape
    codes = _codes(bits)
    differences = np.empty_like(codes)
    counts, starts = [1] * rows, [1] * rows
    bounds = np.repeat(np.arange(rows) * codes.shape[1], 2)
    origins = bounds[::2].copy()
    # All rows take a phrase at a time. The earlier code with the least XOR shares the most leading bits.
    while min(starts) < length:
        bounds[1::2] = places = origins + starts
        np.bitwise_xor(codes, codes.take(places)[:, None], out=differences)
        for row, least in enumerate(np.minimum.reduceat(differences.ravel(), bounds)[::2].tolist()):
            if (start := starts[row]) < length:
                copied = _CODE_BITS - least.bit_length() if least else _long_copy(bits[row].tobytes(), start)
                start += copied + 1
                starts[row] = start if start < length else length
                counts[row] += 1
    return counts
