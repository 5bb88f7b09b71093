"""Streaming a file of any supported format as tables of one schema."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from shardfit.tables.columns import Columns, ReadSettings
from shardfit.tables.conversion import convert
from shardfit.tables.header import Header
from shardfit.tables.sources import SourceFile


@dataclass(frozen=True)
class BadRow:
    line: int
    text: str
    reason: str


def _batches(file: SourceFile, names: Sequence[str] = ()) -> pa.RecordBatchReader:
    if file.url.endswith(".parquet"):
        parquet = pyarrow.parquet.ParquetFile(file.url)
        return pa.RecordBatchReader.from_batches(parquet.schema_arrow, parquet.iter_batches(16384))
    return pyarrow.csv.open_csv(
        file.url,
        pyarrow.csv.ReadOptions(block_size=4 << 20, use_threads=False),
        pyarrow.csv.ParseOptions(delimiter="\t" if ".tsv" in file.url else ",", newlines_in_values=True),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
    )


def column_names(file: SourceFile, settings: ReadSettings) -> list[str]:
    return list(_batches(file).schema.names)


class TableReader:
    def __init__(
        self, file: SourceFile, columns: Columns, settings: ReadSettings, absent: frozenset[str]
    ) -> None:
        self._file, self._columns = file, columns
        self._header = Header(column_names(file, settings), file.name)
        self._positions = self._header.locate(columns, absent)
        self.id_column = self._header.id_column(columns)
        self.unreadable: dict[str, int] = {}
        self.bad_rows: list[BadRow] = []

    def __iter__(self) -> Iterator[pa.Table]:
        for batch in _batches(self._file, self._header.names):
            cells = {name: batch.column(position) for name, position in self._positions.items()}
            yield convert(cells, batch.num_rows, self._columns, self.id_column)


def open_table(
    file: SourceFile, columns: Columns, settings: ReadSettings, absent: frozenset[str] = frozenset()
) -> TableReader:
    return TableReader(file, columns, settings, absent)


def absent_columns(
    files: Sequence[SourceFile], columns: Columns, settings: ReadSettings
) -> list[frozenset[str]]:
    return [frozenset() for _ in files]


def line_of(file: SourceFile, row: int, settings: ReadSettings) -> int:
    return row + 2
