"""Recognising rows of the training table, by a hash of their inputs and target."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardfit.jit import Packed
from shardfit.run_folder import TRAINED_ROWS
from shardfit.storage.place import Place
from shardfit.tables.columns import ID, TARGET, TARGET_TEXT, Columns
from shardfit.tables.hashing import hash_strings, number_bits, scramble

_DISTINCT = 0.98
_BYTES_HASHED = 48  # with its length and the other cells, the start of a text tells rows apart


def remember(table: pa.Table, columns: Columns, run: Place, partition: int) -> None:
    """Where many rows are alike by chance, a new row would be too, and only its id tells."""
    hashes = _row_hashes(table, columns)
    distinct = np.count_nonzero(np.diff(np.sort(hashes["content"]))) + 1
    kind = "content" if distinct >= _DISTINCT * len(table) else "with_id"
    stored = {kind: np.sort(hashes[kind])} if kind in hashes else {"content": np.zeros(1, "u8")}
    (run / TRAINED_ROWS / f"{partition}.arrow").write_arrays(stored)


def count_seen(table: pa.Table, columns: Columns, run: Place) -> int:
    hashes, seen = _row_hashes(table, columns), np.zeros(len(table), bool)
    for file in (run / TRAINED_ROWS).children():
        for kind, known in file.read_arrays().items():
            if kind in hashes:
                seen |= (
                    known.take(np.searchsorted(known, hashes[kind]), mode="clip") == hashes[kind]
                )
    return int(seen.sum())


def _row_hashes(table: pa.Table, columns: Columns) -> dict[str, Packed]:
    hashes = np.zeros(len(table), np.uint64)
    for name in (*columns.required, TARGET if TARGET in table.column_names else TARGET_TEXT):
        cells = table[name]
        if cells.type == pa.float64():
            cell_hashes = number_bits(cells)
        else:
            starts = pc.binary_slice(cells.cast(pa.large_binary()), 0, _BYTES_HASHED)
            cell_hashes = hash_strings(starts) + np.asarray(pc.binary_length(cells), np.uint64)
        hashes = scramble(hashes ^ cell_hashes)
    if ID not in table.column_names:
        return {"content": hashes}
    return {"content": hashes, "with_id": scramble(hashes ^ hash_strings(table[ID]))}
