"""Rows of hashed terms, and the kernels that combine them."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from shardfit.jit import Floats, Hashes, Int, Offsets, inline, kernel, span


class Terms(NamedTuple):
    """Row `i` holds `hashes[starts[i]:starts[i + 1]]`."""

    starts: Offsets
    hashes: Hashes

    def followed_by(self, other: Self) -> "Terms":
        return Terms(*_concatenate(*self, *other))

    def first(self, count: int) -> "Terms":
        return Terms(*_first(*self, count))

    def only(self, kept: NDArray[np.bool_]) -> "Terms":
        return Terms(np.append(0, np.cumsum(kept))[self.starts], self.hashes[kept])

    def ngrams(self, shortest: int, longest: int) -> "Terms":
        return self if longest == 1 else Terms(*_ngrams(*self, shortest, longest))

    def crossed_with(self, other: Self) -> "Terms":
        """Every pair of a term of this row and a term of the same row of `other`."""
        return Terms(*_cross(*self, *other))

    def distinct(self, bits: int) -> tuple["Terms", Floats]:
        """Each row's hashes cut to `bits` bits, once each, and how often each occurred."""
        longest = int(np.diff(self.starts).max(initial=0))
        slots = 1 << (8 * longest + 1024).bit_length()
        starts, buckets, counts = _distinct(*self, 32 - bits, slots)
        return Terms(starts, buckets), counts


@inline
def _pair(first: Any, second: Any) -> Any:
    """A hash of two hashes that depends on their order."""
    both = np.uint64(first) << np.uint64(32) | np.uint64(second)
    both = (both ^ both >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)
    return np.uint32(both >> np.uint64(32))


@kernel
def _concatenate(
    left_starts: Offsets, left: Hashes, right_starts: Offsets, right: Hashes
) -> tuple[Offsets, Hashes]:
    starts = np.zeros(len(left_starts), np.int64)
    hashes, count = np.empty(len(left) + len(right), np.uint32), np.uint64(0)
    for row in range(len(starts) - 1):
        for at in span(left_starts, row):
            hashes[count] = left[at]
            count += np.uint64(1)
        for at in span(right_starts, row):
            hashes[count] = right[at]
            count += np.uint64(1)
        starts[row + 1] = count
    return starts, hashes


@kernel
def _first(term_starts: Offsets, terms: Hashes, most: Int) -> tuple[Offsets, Hashes]:
    starts = np.zeros(len(term_starts), np.int64)
    hashes, count = np.empty(len(terms), np.uint32), np.uint64(0)
    for row in range(len(starts) - 1):
        stop = min(term_starts[row + 1], term_starts[row] + most)
        for at in range(np.uint64(term_starts[row]), np.uint64(stop)):
            hashes[count] = terms[at]
            count += np.uint64(1)
        starts[row + 1] = count
    return starts, hashes[:count]


@kernel
def _ngrams(
    word_starts: Offsets, words: Hashes, shortest: Int, longest: Int
) -> tuple[Offsets, Hashes]:
    # N-grams are hashed in one vectorised sweep; those that span two rows are then left behind.
    grams = np.empty((longest, len(words)), np.uint32)
    for at in range(len(words)):
        grams[0, at] = words[at]
    for extra in range(1, longest):
        shorter, longer, last_words = grams[extra - 1], grams[extra], words[extra:]
        for at in range(len(last_words)):
            longer[at] = _pair(shorter[at], last_words[at])
    starts = np.zeros(len(word_starts), np.int64)
    hashes, count = np.empty(len(words) * (longest - shortest + 1), np.uint32), np.uint64(0)
    for row in range(len(starts) - 1):
        for extra in range(shortest - 1, longest):
            stop = max(word_starts[row + 1] - extra, 0)
            for at in range(np.uint64(word_starts[row]), np.uint64(stop)):
                hashes[count] = grams[extra, at]
                count += np.uint64(1)
        starts[row + 1] = count
    return starts, hashes[:count]


@kernel
def _cross(
    left_starts: Offsets, left: Hashes, right_starts: Offsets, right: Hashes
) -> tuple[Offsets, Hashes]:
    starts = np.zeros(len(left_starts), np.int64)
    for row in range(len(starts) - 1):
        lefts = left_starts[row + 1] - left_starts[row]
        starts[row + 1] = starts[row] + lefts * (right_starts[row + 1] - right_starts[row])
    hashes, count = np.empty(starts[-1], np.uint32), np.uint64(0)
    for row in range(len(starts) - 1):
        for first in span(left_starts, row):
            for second in span(right_starts, row):
                hashes[count] = _pair(left[first], right[second])
                count += np.uint64(1)
    return starts, hashes


@kernel
def _distinct(
    term_starts: Offsets, hashes: Hashes, shift: Int, slots: Int
) -> tuple[Offsets, Hashes, Floats]:
    starts = np.zeros(len(term_starts), np.int64)
    buckets, counts = np.empty(len(hashes), np.uint32), np.empty(len(hashes), np.float32)
    # A small open-addressed table holds where each bucket was written, plus one. It is never
    # cleared: a position before the row's start marks a free slot.
    written, mask, count = np.zeros(slots, np.uint32), np.uint64(slots - 1), np.uint64(0)
    for row in range(len(starts) - 1):
        row_start = count
        for at in span(term_starts, row):
            bucket = np.uint64(hashes[at]) >> np.uint64(shift)
            slot = bucket & mask
            while written[slot] > row_start and buckets[written[slot] - np.uint64(1)] != bucket:
                slot = (slot + np.uint64(1)) & mask
            if written[slot] > row_start:
                counts[written[slot] - np.uint64(1)] += np.float32(1)
            else:
                buckets[count], counts[count] = bucket, 1
                count += np.uint64(1)
                written[slot] = count
        starts[row + 1] = count
    return starts, buckets[:count], counts[:count]
