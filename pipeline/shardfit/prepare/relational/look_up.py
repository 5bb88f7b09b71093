"""A finished side table: stored in parts that are sorted by their keys' hashes.

A look-up is a binary search in mapped files, so its cost hardly grows with the side table.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardfit.errors import InputError
from shardfit.jit import Packed
from shardfit.prepare.relational.keys import hash_keys
from shardfit.storage.place import Place

_HASH = "_key_hash"


def part_of(hashes: Packed, parts: int) -> NDArray[np.intp]:
    return (hashes % np.uint64(parts)).astype(np.intp)


def write_part(
    table: pa.Table, key: Sequence[str], columns: Sequence[str], file: Place, name: str
) -> None:
    """Store these columns of the rows that have a key. `name` is the table's, for messages."""
    hashes, has_key = hash_keys(table, key)
    rows = np.flatnonzero(has_key)
    rows = rows[np.argsort(hashes[rows])]
    if len(repeats := rows[1:][np.diff(hashes[rows]) == 0]):
        row = int(repeats.min())
        values = " and ".join(f"{each!r} is {table[each][row].as_py()!r}" for each in key)
        raise InputError(
            f"{name} has {np.sum(hashes == hashes[row]):,} rows whose {values}, so joining it "
            "would multiply rows. Remove the repeats, add to its key, or give it a roll_up step."
        )
    part = table.select(list(columns)).take(rows).append_column(_HASH, pa.array(hashes[rows]))
    file.write_table(part.combine_chunks())


def part_file(folder: Place, part: int) -> Place:
    return folder / "rows" / f"{part:06}.arrow"


class LookUp:
    def __init__(self, folder: Place, columns: Sequence[str]) -> None:
        parts = [file.read_table() for file in part_file(folder, 0).parent.children()]
        self._hashes = [part[_HASH].to_numpy() for part in parts]
        self._parts = [part.select(list(columns)) for part in parts]

    def __call__(self, hashes: Packed) -> tuple[pa.Table, NDArray[np.bool_]]:
        """A row for each hash, null where the table has none, and which were found."""
        parts, pieces, taken = part_of(hashes, len(self._parts)), [], 0
        positions = np.full(len(hashes), -1)
        for number, (known, part) in enumerate(zip(self._hashes, self._parts, strict=True)):
            rows = np.flatnonzero((parts == number) & bool(len(known)))
            nearest = np.minimum(np.searchsorted(known, hashes[rows]), len(known) - 1)
            is_match = known[nearest] == hashes[rows]
            pieces.append(part.take(nearest[is_match]))
            positions[rows[is_match]] = taken + np.arange(len(pieces[-1]))
            taken += len(pieces[-1])
        return pa.concat_tables(pieces).take(
            pa.array(positions, mask=positions < 0)
        ), positions >= 0
