"""Streaming a file of any supported format as tables of one schema."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from shardfit.tables.columns import Columns, ReadSettings
from shardfit.tables.conditions import Condition
from shardfit.tables.conversion import TableReader
from shardfit.tables.formats.content import identify
from shardfit.tables.formats.raw import BadRow, Batch, RawTable, Reject
from shardfit.tables.header import Header
from shardfit.tables.selection import Selection
from shardfit.tables.sources import SourceFile
from shardfit.tables.values import TEXT

__all__ = ["BadRow", "TableReader", "absent_columns", "column_names", "line_of", "open_table"]


def open_table(
    file: SourceFile,
    columns: Columns,
    settings: ReadSettings,
    absent: frozenset[str] = frozenset(),
    selection: Selection | None = None,
    lot: str = "",
) -> TableReader:
    """Check a file's header and get ready to stream it. Columns in `absent` may be missing."""
    table = open_raw(file, settings)
    if selection:
        table.skip_unless(selection.conditions)
    return TableReader(table, columns, settings, absent, selection, lot)


def column_names(file: SourceFile, settings: ReadSettings) -> list[str]:
    """The names of a file's columns, without spaces around them. Unnamed ones are left out."""
    return [name.strip() for name in open_raw(file, settings).header().names if name.strip()]


def absent_columns(
    files: Sequence[SourceFile], columns: Columns, settings: ReadSettings
) -> list[frozenset[str]]:
    """For each file, the wanted columns that it lacks. Each has to be in at least one file."""
    names: dict[str, None] = {}
    absent = []
    for file in files:
        header = open_raw(file, settings).header()
        names |= dict.fromkeys(header.names)
        absent.append(frozenset(name for name in columns.required if name not in header))
    for name in columns.required:
        if files and all(name in lacking for lacking in absent):
            if len(files) > 1:
                header = Header(list(names), f"{header.origin}, like the table's other files,")
            raise header.missing(name)
    return absent


def line_of(file: SourceFile, row: int, settings: ReadSettings) -> int:
    """The line on which a data row, counted from 0, starts. In Parquet, its number from 1."""
    return open_raw(file, settings).line_of(row)


def open_raw(file: SourceFile, settings: ReadSettings) -> RawTable:
    """A file's cells as they are stored."""
    table: RawTable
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
            is_json = JsonLinesTable.recognises(text)
            table = JsonLinesTable(text) if is_json else DelimitedTable(text, settings)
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
