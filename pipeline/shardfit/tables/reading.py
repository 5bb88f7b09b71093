"""Streaming a file of any supported format as tables of one schema."""

import math
from collections.abc import Iterator, Sequence

import pyarrow as pa

from shardfit.tables.columns import Columns, ReadSettings
from shardfit.tables.conditions import Condition
from shardfit.tables.conversion import TableReader
from shardfit.tables.formats.content import identify
from shardfit.tables.formats.raw import Batch, RawTable, Reject
from shardfit.tables.header import Header
from shardfit.tables.limits import BATCH_BYTES
from shardfit.tables.selection import Selection
from shardfit.tables.sources import SourceFile
from shardfit.tables.values import TEXT


def open_table(
    file: SourceFile,
    columns: Columns,
    settings: ReadSettings,
    may_lack: bool = False,
    selection: Selection | None = None,
    lot: str = "",
) -> TableReader:
    """Check a file's header and get ready to stream it. Columns that it `may_lack` are blank."""
    selection = selection or Selection()
    table = open_raw(file, settings, selection.beside(columns))
    table.skip_unless(selection.conditions)
    return TableReader(table, columns, settings, may_lack, selection, lot)


def column_names(file: SourceFile, settings: ReadSettings) -> list[str]:
    """The names of a file's columns, without spaces around them. Unnamed ones are left out."""
    names = open_raw(file, settings, most_bytes=BATCH_BYTES).header().names
    return [name.strip() for name in names if name.strip()]


def check_columns(
    files: Sequence[SourceFile], columns: Columns, settings: ReadSettings
) -> str | None:
    """See that each wanted column is in some file, and return the id column of the first.

    Files are opened only until all are found.
    """
    headers = (open_raw(file, settings, columns).header() for file in files)
    first = every = next(headers)
    first.locate(columns, may_lack=True)
    while lacking := [name for name in columns.required if name not in every]:
        if (header := next(headers, None)) is None:
            raise every.missing(lacking[0])
        names = list(dict.fromkeys([*every.names, *header.names]))
        every = Header(names, f"{first.origin}, like the table's other files,")
    return first.id_column(columns)


def line_of(file: SourceFile, row: int, settings: ReadSettings) -> int:
    """The line on which a data row, counted from 0, starts. In Parquet, its number from 1."""
    return open_raw(file, settings, Columns()).line_of(row)


def open_raw(
    file: SourceFile,
    settings: ReadSettings,
    wanted: Columns | None = None,
    most_bytes: float = math.inf,
) -> RawTable:
    """A file's cells as they are stored.

    A format with no header is searched for the `wanted` columns, or all, within `most_bytes`.
    """
    table: RawTable
    file = file.fetched()
    # Each format's library is imported only when a file needs it.
    match identify(file):
        case "parquet":
            from shardfit.tables.formats.parquet import ParquetTable

            table = ParquetTable(file)
        case "xlsx":
            from shardfit.tables.formats.workbook import WorkbookTable

            table = WorkbookTable(file, settings)
        case "text":
            from shardfit.tables.formats.delimited import DelimitedTable
            from shardfit.tables.formats.json_lines import JsonLinesTable
            from shardfit.tables.formats.text import TextFile

            text = TextFile(file, settings.encoding)
            if JsonLinesTable.recognises(text):
                table = JsonLinesTable(text, wanted, most_bytes)
            else:
                table = DelimitedTable(text, settings)
    return _Partition(table, dict(file.partitions)) if file.partitions else table


class _Partition(RawTable):
    """A file, with the constant columns that its folders' names give it."""

    def __init__(self, table: RawTable, constants: dict[str, str]) -> None:
        header = table.header()
        added = [name for name in constants if name not in header]
        self._table = table
        self._constants = {at: constants[name] for at, name in enumerate(added, len(table.names))}
        self.names = [*table.names, *added]
        self.origin, self.unit, self.delimiter = table.origin, table.unit, table.delimiter

    def batches(self, positions: Sequence[int], reject: Reject) -> Iterator[Batch]:
        stored = [at for at in positions if at not in self._constants]
        for batch in self._table.batches(stored, reject):
            for at in self._constants.keys() & positions:
                batch.cells[at] = pa.repeat(pa.scalar(self._constants[at], TEXT), batch.rows)
            yield batch

    def skip_unless(self, conditions: Sequence[Condition]) -> None:
        self._table.skip_unless(conditions)

    def thin_to(self, size: int) -> float | None:
        return self._table.thin_to(size)

    def line_of(self, row: int) -> int:
        return self._table.line_of(row)
