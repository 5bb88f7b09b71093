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
from shardfit.prepare.summaries import positions
from shardfit.storage.place import Place

_HASH = "_key_hash"


def part_of(hashes: Packed, parts: int) -> NDArray[np.intp]:
    return (hashes % np.uint64(parts)).astype(np.intp)


def in_order_of(parts: NDArray[np.intp], count: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The rows of each of `count` parts in turn, and how many each has."""
    # NumPy sorts narrow integers by radix.
    order = np.argsort(parts.astype(np.min_scalar_type(count)), kind="stable")
    return order, np.bincount(parts, minlength=count)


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
    """Holds every part open, or with `lets_go` maps each only while it is searched."""

    def __init__(self, folder: Place, columns: Sequence[str], lets_go: bool) -> None:
        files, wanted = part_file(folder, 0).parent.children(), [_HASH, *columns]

        def read(number: int) -> pa.Table:
            return files[number].read_table().select(wanted)

        self._count = len(files)
        self._part = read if lets_go else [*map(read, range(len(files)))].__getitem__

    def __call__(self, hashes: Packed) -> tuple[pa.Table, NDArray[np.bool_]]:
        """A row for each hash, null where the table has none, and which were found."""
        by_part, sizes = in_order_of(part_of(hashes, self._count), self._count)
        rows_by_part, pieces, matched = np.split(by_part, np.cumsum(sizes)), [], []
        for number in np.flatnonzero(sizes).tolist() or [0]:
            part, rows = self._part(number), rows_by_part[number]
            found = positions(part[_HASH].to_numpy(), hashes[rows])
            pieces.append(part.take(found[found >= 0]))
            matched.append(rows[found >= 0])
        taken = np.full(len(hashes), -1)
        taken[np.concatenate(matched)] = np.arange(sum(map(len, matched)))
        return pa.concat_tables(pieces).take(pa.array(taken, mask=taken < 0)), taken >= 0
