"""Document frequencies of hashed terms, and the columns that the commonest are given."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shardfit.features.sparse import Sparse
from shardfit.features.terms import Terms
from shardfit.jit import Flag, Floats, Hashes, Indices, Int, Offsets, Packed, inline, kernel, span

# A tally is a sorted array of `bucket << 32 | rows that hold it`.
_LOW_HALF = np.uint64(0xFFFFFFFF)
_AT_ONCE = 2048


def tally(buckets: Hashes) -> Packed:
    """Count each bucket. Sorting beats a table of counts, which would outgrow the cache."""
    return _count_runs(np.sort(buckets))


def merge_tallies(tallies: Sequence[Packed]) -> Packed:
    merged = np.concatenate(tallies)
    merged.sort()
    return _add_runs(merged)


def commonest(counts: Packed, min_rows: int, max_columns: int) -> tuple[Hashes, Hashes]:
    """The buckets to keep and their counts, commonest first so that hot weights share cache."""
    counts = counts[(counts & _LOW_HALF) >= min_rows]
    rarest_last = np.sort((~counts << 32) | (counts >> 32))[:max_columns]
    return rarest_last.astype(np.uint32), (~rarest_last >> 32).astype(np.uint32)


class Vocabulary:
    """Finds a bucket's column through a bitmap, a sixteenth the size of a table by bucket."""

    def __init__(self, buckets: Hashes, bits: int) -> None:
        self.width = len(buckets)
        by_bucket = np.sort(buckets.astype(np.uint64) << 32 | np.arange(self.width, dtype="u8"))
        # Ranks count from 1, and 0 stands for a bucket that isn't kept.
        self._column_by_rank = np.append(np.int32(-1), by_bucket.astype(np.int32))
        self._bitmap = _bitmap(buckets, 1 << bits - 5)

    def columns(self, buckets: Hashes) -> Indices:
        """Each bucket's column, or -1 where it has none."""
        return _look_up(buckets, self._bitmap, self._column_by_rank)

    def unit_rows(
        self, distinct: Terms, counts: Floats, weights: Floats, sublinear: bool
    ) -> Sparse:
        """Weight times count, or times 1 + log(count), for each known term, in rows of length 1."""
        columns = self.columns(distinct.hashes)
        return Sparse(*_weigh(distinct.starts, columns, counts, weights, sublinear), self.width)


@kernel
def _count_runs(buckets: Hashes) -> Packed:
    counts = np.empty(len(buckets) + 1, np.uint64)
    last, entry, previous = np.uint64(0), np.uint64(0), np.int64(-1)
    for bucket in buckets:
        is_new = bucket != previous
        last += np.uint64(is_new)
        entry = (np.uint64(bucket) << np.uint64(32) if is_new else entry) + np.uint64(1)
        counts[last], previous = entry, bucket
    return counts[1 : last + np.uint64(1)].copy()


@kernel
def _add_runs(entries: Packed) -> Packed:
    counts = np.empty(len(entries) + 1, np.uint64)
    last, total = np.uint64(0), ~np.uint64(0)
    for entry in entries:
        is_new = (entry ^ total) > _LOW_HALF
        last += np.uint64(is_new)
        total = entry if is_new else total + (entry & _LOW_HALF)
        counts[last] = total
    return counts[1 : last + np.uint64(1)].copy()


@inline
def _count_bits(word: Any) -> Any:
    """The set bits of a 32-bit word, by adding them up in ever wider fields."""
    word = word - (word >> np.uint64(1) & np.uint64(0x55555555))
    word = (word & np.uint64(0x33333333)) + (word >> np.uint64(2) & np.uint64(0x33333333))
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F)
    return word * np.uint64(0x01010101) >> np.uint64(24) & np.uint64(0xFF)


@kernel
def _bitmap(buckets: Hashes, words: Int) -> Packed:
    """A word marks 32 buckets in its low half, and counts those kept before it in its high half."""
    bitmap, kept = np.zeros(words, np.uint64), np.uint64(0)
    for bucket in buckets:
        bitmap[bucket >> 5] |= np.uint64(1) << np.uint64(bucket & 31)
    for at in range(words):
        marks = bitmap[at]
        bitmap[at] = kept << np.uint64(32) | marks
        kept += _count_bits(marks)
    return bitmap


@kernel
def _look_up(buckets: Hashes, bitmap: Packed, column_by_rank: Indices) -> Indices:
    # Each loop is short and has no branch, so that many cache misses are in flight at once.
    words, columns = np.empty(_AT_ONCE, np.uint64), np.empty(len(buckets), np.int32)
    for start in range(0, len(buckets), _AT_ONCE):
        some, found = buckets[start : start + _AT_ONCE], columns[start : start + _AT_ONCE]
        for at in range(len(some)):
            words[at] = bitmap[some[at] >> np.uint64(5)]
        for at in range(len(some)):
            word, bit = words[at], some[at] & np.uint64(31)
            below = word & ((np.uint64(1) << bit) - np.uint64(1))
            rank = (word >> np.uint64(32)) + _count_bits(below) + np.uint64(1)
            words[at] = rank * (word >> bit & np.uint64(1))
        for at in range(len(some)):
            found[at] = column_by_rank[words[at]]
    return columns


@kernel
def _weigh(
    term_starts: Offsets, found: Indices, counts: Floats, weights: Floats, sublinear: Flag
) -> tuple[Offsets, Indices, Floats]:
    starts = np.zeros(len(term_starts), np.int64)
    columns, values = np.empty(len(found), np.int32), np.empty(len(found), np.float32)
    count = np.uint64(0)
    for row in range(len(starts) - 1):
        for at in span(term_starts, row):
            columns[count], values[count] = found[at], counts[at]
            count += np.uint64(found[at] >= 0)
        starts[row + 1] = count
    for at in range(count):
        if sublinear and values[at] > 1:
            values[at] = np.float32(1) + np.log(values[at])
        values[at] *= weights[np.uint32(columns[at])]
    for row in range(len(starts) - 1):
        squares = np.float32(0)
        for at in span(starts, row):
            squares += values[at] * values[at]
        scale = np.float32(1) / np.sqrt(squares)
        for at in span(starts, row):
            values[at] *= scale
    return starts, columns[:count], values[:count]
