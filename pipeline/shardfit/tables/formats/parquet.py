"""Parquet, reading only the columns asked for."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.parquet import ParquetFile

from shardfit.tables.conditions import Condition
from shardfit.tables.formats.content import damage_errors
from shardfit.tables.formats.raw import Batch, RawTable, Reject
from shardfit.tables.limits import BATCH_BYTES, MEGABYTE, batches_at_once, check_expansion
from shardfit.tables.selection import may_hold
from shardfit.tables.sources import SourceFile

_ERRORS = (pa.ArrowException, OSError, UnicodeError)
_MOST_ROWS = 1 << 16
_FEWEST_GROUPS = 8
_FLOAT_BYTES = 8


class ParquetTable(RawTable):
    unit = "row"

    def __init__(self, file: SourceFile) -> None:
        self._file = file
        self.origin = file.name
        with file.open(ahead=MEGABYTE) as stream, damage_errors(file.name, _ERRORS):
            parquet = ParquetFile(stream)
            self._metadata = parquet.metadata
            self.names = parquet.schema_arrow.names
        self._groups = list(range(self._metadata.num_row_groups))
        self._share_of_group = 1.0

    def skip_unless(self, conditions: Sequence[Condition]) -> None:
        header = self.header()
        for condition in conditions:
            if condition.column in header:
                name = self.names[header.position(condition.column)]
                self._groups = [at for at in self._groups if self._may_hold(condition, name, at)]

    def thin_to(self, size: int) -> float:
        total = sum(self._metadata.row_group(index).total_byte_size for index in self._groups)
        share = min(1.0, size / max(1, total))
        step = max(1, min(int(1 / share), len(self._groups) // _FEWEST_GROUPS))
        self._groups = self._groups[step // 2 :: step]
        self._share_of_group = min(1.0, share * step)
        return share

    def batches(self, positions: Sequence[int], reject: Reject) -> Iterator[Batch]:
        names = [self.names[at] for at in positions]
        known, batch_bytes = set(names), BATCH_BYTES * batches_at_once(len(names))
        with self._file.open(ahead=BATCH_BYTES) as stream, damage_errors(self.origin, _ERRORS):
            groups = map(self._metadata.row_group, range(self._metadata.num_row_groups))
            firsts, reached = [0, *accumulate(group.num_rows for group in groups)], 0
            for index in self._groups:
                group = self._metadata.row_group(index)
                chunks = map(group.column, range(group.num_columns))
                wanted = [c for c in chunks if _is_part_of(c.path_in_schema, known)]
                size = sum(chunk.total_uncompressed_size for chunk in wanted)
                check_expansion(self.origin, self._file.size, size)
                # Repeated text takes little room in the file, and may take any amount once spelled
                # out, so it stays a dictionary until its batch has been cut to size.
                repeated = [chunk.path_in_schema for chunk in wanted if _is_repeated(chunk, known)]
                parquet = ParquetFile(
                    stream,
                    metadata=self._metadata,
                    read_dictionary=repeated,
                    buffer_size=MEGABYTE,
                    pre_buffer=False,
                )
                rows = min(batch_bytes * group.num_rows // (size + 1) + 1, _MOST_ROWS)
                skipped, reached = firsts[index] - reached, firsts[index]
                for batch in parquet.iter_batches(rows, [index], names, use_threads=False):
                    batch.validate(full=True)
                    for part in _cut_to_size(batch, batch_bytes):
                        cells = {at: part[self.names[at]] for at in positions}
                        yield Batch(part.num_rows, cells, skipped)
                        skipped, reached = 0, reached + part.num_rows
                    if reached - firsts[index] >= self._share_of_group * group.num_rows:
                        break

    def line_of(self, row: int) -> int:
        return row + 1

    def _may_hold(self, condition: Condition, name: str, index: int) -> bool:
        group = self._metadata.row_group(index)
        for chunk in map(group.column, range(group.num_columns)):
            if chunk.path_in_schema == name and (known := chunk.statistics) and known.has_min_max:
                with suppress(*_ERRORS, OverflowError, ValueError):
                    return may_hold(condition, [known.min, known.max], known.null_count != 0)
        return True


def _is_part_of(path: str, names: set[str]) -> bool:
    return path in names or path.partition(".")[0] in names


def _is_repeated(chunk: Any, names: set[str]) -> bool:
    """Whether a top-level text column is stored mainly as a dictionary.

    Writers give up on a dictionary that grows large, and rebuilding one while reading is slow.
    """
    is_text = chunk.physical_type == "BYTE_ARRAY" and chunk.path_in_schema in names
    if not (is_text and chunk.has_dictionary_page):
        return False
    dictionary_bytes = chunk.data_page_offset - chunk.dictionary_page_offset
    is_small = chunk.total_uncompressed_size <= BATCH_BYTES
    return bool(is_small or 2 * dictionary_bytes > chunk.total_compressed_size)


def _cut_to_size(batch: pa.RecordBatch, size: int) -> Iterator[pa.RecordBatch]:
    """Slices that stay near the size of a batch when their dictionaries are spelled out."""
    row_bytes = np.full(batch.num_rows, _FLOAT_BYTES * batch.num_columns, np.int64)
    for column in batch.columns:
        if pa.types.is_dictionary(column.type) and not pa.types.is_primitive(
            column.type.value_type
        ):
            lengths = pc.binary_length(column.dictionary).take(column.indices)
            row_bytes += lengths.fill_null(0).to_numpy()
    starts = np.flatnonzero(np.diff(row_bytes.cumsum() // (2 * size), prepend=-1))
    for start, end in pairwise([*starts, batch.num_rows]):
        yield batch.slice(start, end - start)
