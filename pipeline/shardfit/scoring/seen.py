"""Recognising rows of the training table, by a hash of their inputs and target."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardfit.jit import Packed
from shardfit.prepare.hashing import hash_strings, scramble
from shardfit.run_folder import TRAINED_ROWS
from shardfit.storage import Place
from shardfit.tables.columns import TARGET, TARGET_TEXT, Columns

_BYTES_HASHED = 48  # with its length and the other cells, the start of a text tells rows apart


def remember(table: pa.Table, columns: Columns, run: Place, partition: int) -> None:
    hashes = np.sort(_row_hashes(table, columns))
    (run / TRAINED_ROWS / f"{partition}.arrow").write_arrays({"hashes": hashes})


def count_seen(table: pa.Table, columns: Columns, run: Place) -> int:
    hashes = np.sort(_row_hashes(table, columns))
    seen = np.zeros(len(hashes), bool)
    for file in (run / TRAINED_ROWS).children():
        known = file.read_arrays()["hashes"]
        seen |= known.take(np.searchsorted(known, hashes), mode="clip") == hashes
    return int(seen.sum())


def _row_hashes(table: pa.Table, columns: Columns) -> Packed:
    hashes = np.zeros(len(table), np.uint64)
    for name in (*columns.required, TARGET if TARGET in table.column_names else TARGET_TEXT):
        cells = table[name]
        if cells.type == pa.float64():
            cell_hashes = np.nan_to_num(cells.to_numpy() + 0.0, nan=np.inf).view(np.uint64)
        else:
            starts = pc.binary_slice(cells.cast(pa.large_binary()), 0, _BYTES_HASHED)
            cell_hashes = hash_strings(starts) + np.asarray(pc.binary_length(cells), np.uint64)
        hashes = scramble(hashes ^ cell_hashes)
    return hashes
