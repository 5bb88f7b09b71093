"""Keys as hashes, and the groups of rows that share one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardfit.jit import Packed
from shardfit.tables.hashing import combine, hash_strings, scramble
from shardfit.tables.values import as_category


def hash_keys(table: pa.Table, key: Sequence[str]) -> tuple[Packed, NDArray[np.bool_]]:
    """Each row's hash, and whether it has a key at all. Rows without one don't hash alike."""
    cells = [as_category(table[name]) for name in key]
    hashes = combine(map(hash_strings, cells), seed=11)
    is_filled = np.sum([pc.binary_length(each) for each in cells], axis=0) > 0
    hashes[~is_filled] = scramble(np.flatnonzero(~is_filled))
    return hashes, is_filled


@dataclass(frozen=True)
class Groups:
    """Each row's group, numbered in order of first appearance."""

    of_row: NDArray[np.intp]
    count: int

    @classmethod
    def by(cls, table: pa.Table, key: Sequence[str]) -> Self:
        encoded = pa.array(hash_keys(table, key)[0]).dictionary_encode()
        return cls(np.asarray(encoded.indices, np.intp), len(encoded.dictionary))

    def total(self, values: NDArray[np.float64] | NDArray[np.bool_]) -> NDArray[np.float64]:
        return np.bincount(self.of_row, values, self.count).astype(np.float64)

    def first(self, among: NDArray[np.bool_] | None = None) -> pa.Array:
        """Each group's first row, or its first `among` some: null where it has none of those."""
        rows = np.arange(len(self.of_row)) if among is None else np.flatnonzero(among)
        firsts = np.full(self.count, len(self.of_row))
        np.minimum.at(firsts, self.of_row[rows], rows)
        return pa.array(firsts, mask=firsts == len(self.of_row))
