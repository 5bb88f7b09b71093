"""Hashes of whole values that are the same in every process, partition and release."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardfit.jit import Bytes, Offsets, Packed, kernel
from shardfit.tables.values import as_array, as_category, string_buffers


def scramble(numbers: NDArray[Any], seed: int = 0) -> Packed:
    """Spread 64-bit numbers evenly over their range (the SplitMix64 finaliser)."""
    mixed: NDArray[Any] = numbers.astype(np.uint64) + np.uint64(
        (seed + 1) * 0x9E3779B97F4A7C15 % 2**64
    )
    mixed = (mixed ^ (mixed >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> 27)) * np.uint64(0x94D049BB133111EB)
    mixed ^= mixed >> 31
    return np.asarray(mixed, np.uint64)


def hash_strings(strings: pa.Array | pa.ChunkedArray) -> Packed:
    return scramble(_hash_bytes(*string_buffers(strings)))


def hash_categories(cells: pa.Array | pa.ChunkedArray) -> Packed:
    """Equal for cells that are one category. Each distinct cell is spelled out only once."""
    encoded = as_array(cells).dictionary_encode()
    return hash_strings(as_category(encoded.dictionary)).take(np.asarray(encoded.indices))


def number_bits(numbers: pa.Array | pa.ChunkedArray) -> Packed:
    """Equal for equal numbers, and for all that are missing. They still need scrambling."""
    bits: Packed = np.fmin(np.asarray(numbers) + 0.0, np.inf).view(np.uint64)
    return bits


def combine(columns: Iterable[Packed], seed: int = 0) -> Packed:
    """One hash a row from one for each of its columns. Without columns, a single 0."""
    combined = np.zeros(1, np.uint64)
    for hashes in columns:
        combined = scramble(combined ^ hashes, seed)
    return combined


@kernel
def _hash_bytes(offsets: Offsets, data: Bytes) -> Packed:
    hashes = np.empty(len(offsets) - 1, np.uint64)
    for row in range(len(hashes)):
        state = np.uint64(0xCBF29CE484222325)
        for byte in data[offsets[row] : offsets[row + 1]]:
            state = (state ^ byte) * np.uint64(0x100000001B3)
        hashes[row] = state
    return hashes
