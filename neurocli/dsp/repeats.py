"""Counts how a signal repeats itself, many samples to a machine word. Time grows with length squared."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from neurocli.records.samples import Array

Words = NDArray[np.uint64]
Indices = NDArray[np.intp]

_BLOCK = 1024


@lru_cache(maxsize=8)
def _singletons(templates: int) -> tuple[Words, dict[int, np.uint64]]:
    """A bit set for each sample of a block, and a mask for each word with bits that start no template.

    Template j is bit j // words of word j % words. Its second and third samples are the same bit of the
    next two words, so that moving on by a sample is an offset in memory and needs no shifting.
    """
    words = -(-templates // 64)
    template = np.arange(templates)
    bit, word = np.divmod(template, words)
    sets = np.zeros((templates + 2, words + 2), np.uint64)
    ones = np.uint64(1) << bit.astype(np.uint64)
    for later in range(3):
        sets[template + later, word + later] = ones
    mask = np.zeros(words + 2, np.uint64)
    np.bitwise_or.at(mask, word, ones)
    surplus = np.bitwise_or.reduce(sets) & ~mask
    return sets, {index: mask[index] for index in np.flatnonzero(surplus).tolist()}


def _ones(words: Words) -> int:
    return int(np.add.reduce(np.bitwise_count(words), dtype=np.uint32))


def _neighbour_ranks(x: Array, radius: float) -> tuple[Indices, Indices, Indices]:
    """The order of the samples, and the run of it, from `low` up to `high`, that is near each sample."""
    order = x.argsort()
    ranked = x[order]
    # Merging two sorted runs, which a stable sort does, is quicker than a search for each sample.
    is_reach = np.concatenate([ranked + radius, ranked]).argsort(kind="stable") < len(x)
    ranks = np.arange(len(x))
    low, high = np.empty_like(order), np.empty_like(order)
    high[order] = is_reach.nonzero()[0] - ranks
    low[order] = (~is_reach).nonzero()[0] - ranks
    return order, low, high


def template_matches(x: Array, radius: float) -> tuple[int, int]:
    """How many pairs of places stay closer than `radius` for two samples, and how many for three."""
    order, low, high = _neighbour_ranks(x, radius)
    if high[order[0]] == 0:  # a flat signal: no sample is even near itself
        return 0, 0
    templates = len(x) - 2
    twos = threes = -templates  # each matches itself
    for first in range(0, templates, _BLOCK):
        count = min(_BLOCK, templates - first)
        members, below, above = order, low, high
        if count < templates:
            inside = (order >= first) & (order < first + count + 2)
            block_rank = np.append(0, inside.cumsum())
            members, below, above = order[inside] - first, block_rank[low], block_rank[high]
        two, three = _block_matches(members, below, above)
        twos, threes = twos + two, threes + three
    return twos // 2, threes // 2


def _block_matches(members: Indices, low: Indices, high: Indices) -> tuple[int, int]:
    """Matches between every template and those of one block, whose samples are `members` by rank."""
    sets, masks = _singletons(len(members) - 2)
    # One allocation: several of this size would each be paged in anew.
    lowest, near, spare = np.empty((3, len(low) + 1, sets.shape[1]), np.uint64)
    lowest, near, spare = lowest[: len(sets) + 1], near[:-1], spare[:-1]
    lowest[0] = 0
    sets.take(members, axis=0, out=lowest[1:], mode="clip")
    np.bitwise_or.accumulate(lowest, out=lowest)
    lowest.take(high, axis=0, out=near, mode="clip")
    near ^= lowest.take(low, axis=0, out=spare, mode="clip")
    flat, step = near.ravel(), sets.shape[1] + 1
    alike = np.bitwise_and(flat[: -2 * step], flat[step:-step], out=spare.ravel()[: -2 * step])
    for index, mask in masks.items():
        column = spare[:, index]
        column &= mask
    twos = _ones(alike)
    alike &= flat[2 * step :]
    return twos, _ones(alike)


def _places(bits: NDArray[np.bool_]) -> list[list[int]]:
    """For patterns of 1, 2 and 4 bits, the set of places at which each begins. The first bit is the lowest."""
    ones = int.from_bytes(np.packbits(bits, bitorder="little").tobytes(), "little")
    places = [[ones ^ ((1 << len(bits)) - 1), ones]]
    for half in (1, 2):
        seconds = [second >> half for second in places[-1]]
        places.append([first & second for second in seconds for first in places[-1]])
    return places


def _four_ahead(bits: NDArray[np.bool_]) -> bytes:
    """The pattern of 4 bits at each place, and zeros for as far as the last copy may run past the end."""
    ahead = int.from_bytes(bits.tobytes(), "little")
    ahead |= ahead >> 7
    ahead |= ahead >> 14
    return ahead.to_bytes(len(bits), "little") + bytes(len(bits) + 1)


def phrase_count(bits: NDArray[np.bool_]) -> int:
    """The number of phrases (Lempel and Ziv 1976). A phrase is a copy of earlier bits and one new bit."""
    singles, pairs, fours = _places(bits)
    ahead, length = _four_ahead(bits), len(bits)
    count = place = 0
    while place < length:
        sources = (1 << place) - 1  # a bit for each place from which the copy could go on
        while longer := sources & fours[ahead[place]]:
            sources, place = longer << 4, place + 4
        if longer := sources & pairs[ahead[place] & 3]:
            sources, place = longer << 2, place + 2
        place += 2 if sources & singles[ahead[place] & 1] else 1
        count += 1
    return count
