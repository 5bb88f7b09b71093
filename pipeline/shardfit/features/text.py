"""Kernels that turn Arrow strings into hashed words and character n-grams."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardfit.features.alphabet import BREAK, LETTER_BITS, PAGE_BITS, PAGES, folding_table
from shardfit.features.terms import Terms
from shardfit.jit import Bytes, Hashes, Int, Offsets, Packed, inline, kernel
from shardfit.tables.values import string_buffers

_LETTER_MASK = (1 << LETTER_BITS) - 1
_GROWTH = 2  # a byte folds to at most a letter and a break
_ONE = np.uint64(1)
_ODD = np.uint64(0x9E3779B97F4A7C15)
# By folded letter, with all past ASCII last: 0 for a break, 1 for a digit and 2 for the rest.
_KINDS = np.array([(code != BREAK) * (2 - chr(code).isdigit()) for code in range(0x81)], np.uint64)


def words(strings: pa.ChunkedArray, letters: int | None = None) -> Terms:
    """Each row's words, in order, known by their first `letters` letters if that is given."""
    return Terms(*_hash_words(*_foldable(strings), letters or 2**31))


def character_ngrams(strings: pa.ChunkedArray, shortest: int, longest: int) -> Terms:
    """Each row's runs of letters, with one space between words and at either end."""
    return Terms(*_hash_runs(*_foldable(strings), shortest, longest))


def _foldable(strings: pa.ChunkedArray) -> tuple[Offsets, Bytes, Packed, int]:
    offsets, data = string_buffers(strings)
    pages = np.flatnonzero(_pages_used(data[offsets[0] : offsets[-1]])).tolist()
    most_letters = _GROWTH * int(np.diff(offsets).max(initial=0)) + 4
    return offsets, data, folding_table(pages), most_letters


@inline
def _decode(data: Bytes, at: Any) -> tuple[Any, Any]:
    """The code point that starts at a lead byte, and its length in bytes."""
    lead = np.uint64(data[at])
    length = np.uint64(2 + (lead >= 0xE0) + (lead >= 0xF0))
    code = lead & (np.uint64(0x7F) >> length)
    for following in range(np.uint64(1), length):
        code = code << np.uint64(6) | data[at + np.uint64(following)] & np.uint64(0x3F)
    return code, length


@kernel
def _pages_used(data: Bytes) -> Bytes:
    used = np.zeros(PAGES, np.uint8)
    used[0] = 1
    for start in range(0, len(data), 64):
        # Most stretches are plain ASCII, which this vectorised test passes over.
        stretch, bits = data[start : start + 64], np.uint8(0)
        for at in range(len(stretch)):
            bits = np.uint8(bits | stretch[at])
        if bits >= 0x80:
            for at in range(len(stretch)):
                if stretch[at] >= 0xC0:
                    used[_decode(data, np.uint64(start + at))[0] >> np.uint64(PAGE_BITS)] = 1
    return used


@inline
def _put(letter: Any, kind: Any, before: Any, out: NDArray[np.uint32], count: Any) -> Any:
    """Word ends can't be predicted, so all is stored and only the count is conditional."""
    out[count] = BREAK
    count += np.uint64(before & ~kind != 0)
    out[count] = letter
    return count + np.uint64(kind != 0)


@inline
def _fold_row(data: Bytes, start: Any, stop: Any, table: Packed, out: NDArray[np.uint32]) -> Any:
    """Write a row's letters with one break around each word, and return how many there are.

    Digits are a word apart, so that "64GB" and "64 GB" are alike. Positions are unsigned to
    spare numba's test for negative indices.
    """
    out[0], count, before = BREAK, _ONE, np.uint64(0)
    at, end = np.uint64(start), np.uint64(stop)
    while at < end:
        if data[at] < 0x80:
            letter = table[data[at]]
            if letter:
                kind = _KINDS[letter]
                count, before = _put(letter, kind, before, out, count), kind
            at += _ONE
            continue
        code, length = _decode(data, at)
        letters = table[code]
        at += length
        while letters:
            letter = letters & np.uint64(_LETTER_MASK)
            kind = _KINDS[min(letter, np.uint64(0x80))]
            count, before = _put(letter, kind, before, out, count), kind
            letters >>= np.uint64(LETTER_BITS)
    out[count] = BREAK
    return count + np.uint64(before != 0)


@inline
def _rotate(bits: Any, places: Any) -> Any:
    return bits << (places & np.uint64(63)) | bits >> (-places & np.uint64(63))


@inline
def _roll(state: Any, letter: Any) -> Any:
    """A rolling hash: that of any run of letters follows from the states at its two ends."""
    mixed = np.uint64(letter) * _ODD
    return _rotate(state, _ONE) ^ (mixed ^ mixed >> np.uint64(29) ^ _ODD) * _ODD


@inline
def _run_hash(states: NDArray[np.uint64], start: Any, length: Any) -> Any:
    run = states[start + length] ^ _rotate(states[start], length)
    return np.uint32(run * _ODD >> np.uint64(32))


@kernel
def _hash_words(
    offsets: Offsets, data: Bytes, table: Packed, most_letters: Int, letters_kept: Int
) -> tuple[Offsets, Hashes]:
    starts = np.zeros(len(offsets), np.int64)
    hashes, count = np.empty(offsets[-1] - offsets[0], np.uint32), np.uint64(0)
    letters, states = np.empty(most_letters, np.uint32), np.zeros(most_letters, np.uint64)
    breaks = np.empty(most_letters, np.uint64)
    for row in range(len(offsets) - 1):
        state, found = np.uint64(0), np.uint64(0)
        for at in range(_fold_row(data, offsets[row], offsets[row + 1], table, letters)):
            states[at + _ONE] = state = _roll(state, letters[at])
            breaks[found] = at
            found += np.uint64(letters[at] == BREAK)
        for word in range(_ONE, found):
            start = breaks[word - _ONE] + _ONE
            length = min(breaks[word] - start, np.uint64(letters_kept))
            hashes[count] = _run_hash(states, start, length)
            count += _ONE
        starts[row + 1] = count
    return starts, hashes[:count]


@kernel
def _hash_runs(
    offsets: Offsets, data: Bytes, table: Packed, most_letters: Int, shortest: Int, longest: Int
) -> tuple[Offsets, Hashes]:
    starts = np.zeros(len(offsets), np.int64)
    all_letters = _GROWTH * (offsets[-1] - offsets[0]) + 2 * len(offsets)
    hashes, count = np.empty(all_letters * (longest - shortest + 1), np.uint32), np.uint64(0)
    letters, states = np.empty(most_letters, np.uint32), np.zeros(most_letters, np.uint64)
    for row in range(len(offsets) - 1):
        length: Any = np.int64(_fold_row(data, offsets[row], offsets[row + 1], table, letters))
        length *= length > 1
        state = np.uint64(0)
        for at in range(np.uint64(length)):
            states[at + _ONE] = state = _roll(state, letters[at])
        for size in range(shortest, min(longest, length) + 1):
            for start in range(np.uint64(length - size + 1)):
                hashes[count] = _run_hash(states, start, np.uint64(size))
                count += _ONE
        starts[row + 1] = count
    return starts, hashes[:count]
