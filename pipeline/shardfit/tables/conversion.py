"""From a table's own cells to the one schema that the pipeline reads."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardfit.errors import InputError
from shardfit.settings import Role
from shardfit.tables.columns import ID, ROW, TARGET, TARGET_TEXT, Columns, ReadSettings
from shardfit.tables.formats.raw import BadRow, Batch, RawTable
from shardfit.tables.limits import MAX_CELL_BYTES, MAX_SET_ASIDE_BYTES, MEGABYTE
from shardfit.tables.selection import Selection
from shardfit.tables.spelling import DATES, NUMBERS, Kind, ValueReader
from shardfit.tables.values import TEXT, Cells, as_text, contains, text_bytes

_BAD_ROW_OVERHEAD_BYTES = 300


@dataclass(frozen=True)
class _Column:
    table: RawTable
    name: str
    position: int

    def batches(self) -> Iterator[Cells]:
        for batch in self.table.batches([self.position], lambda row: None):
            yield batch.cells[self.position]

    def place(self, row: int) -> str:
        return f"{self.table.place(self.table.line_of(row))}, column {self.name!r}"


class TableReader:
    """Iterates over a table as Arrow tables of a few megabytes, none of them empty.

    Text is `large_string`, blank where missing. Numbers and dates (days since 1970) are `float64`,
    NaN where missing. The header is checked at once, and the rows as they are reached.
    With a `selection`, only its rows are given, with their positions in the table as ROW; `lot`
    makes one file's sample differ from another's.
    """

    def __init__(
        self,
        table: RawTable,
        columns: Columns,
        settings: ReadSettings,
        absent: frozenset[str] = frozenset(),
        selection: Selection | None = None,
        lot: str = "",
    ) -> None:
        header = table.header()
        self._table = table
        self._columns = columns
        self._settings = settings
        self._positions = header.locate(columns, absent)
        self._selection, self._lot = selection or Selection(), lot
        self._positions |= header.locate(Columns(tuple(self._selection.columns)), absent)
        self.id_column = header.id_column(columns)
        self._start()

    @property
    def unreadable(self) -> dict[str, int]:
        """By number or date column that had any, the filled cells so far that were not read."""
        readers = self._filter_readers | self._readers
        counts = {name: reader.unreadable for (name, _), reader in readers.items()}
        return {name: count for name, count in counts.items() if count}

    def __iter__(self) -> Iterator[pa.Table]:
        self._start()
        first_row = 0
        for batch in self._table.batches(sorted(set(self._positions.values())), self._reject):
            first_row += batch.skipped
            if batch.rows and not self._selection:
                yield self._convert(batch, first_row)
            elif batch.rows and len(rows := np.flatnonzero(self.chosen(batch, first_row))):
                table = self._convert(batch, first_row).take(rows)
                yield table.append_column(ROW, pa.array(first_row + rows))
            first_row += batch.rows

    def chosen(self, batch: Batch, first_row: int) -> NDArray[np.bool_]:
        """Which rows of a batch the selection takes."""

        def read(name: str, role: Role) -> pa.Array:
            if role == "text":
                return as_text(self._cells(batch, name))
            key = name, DATES if role == "date" else NUMBERS
            if key not in self._filter_readers:
                self._filter_readers[key] = self._new_reader(*key)
            return pa.array(self._filter_readers[key].read(self._cells(batch, name), first_row))

        return self._selection.rows(read, np.arange(first_row, first_row + batch.rows), self._lot)

    def read_all(self) -> pa.Table:
        """Every row in one table, which has the schema even if there are no rows."""
        tables = list(self) or [self._convert(Batch(0, {}), 0)]
        return tables[0] if len(tables) == 1 else pa.concat_tables(tables)

    def _start(self) -> None:
        self.bad_rows: list[BadRow] = []
        self._set_aside_bytes = 0
        self._readers: dict[tuple[str, Kind], ValueReader] = {}
        self._filter_readers: dict[tuple[str, Kind], ValueReader] = {}

    def _cells(self, batch: Batch, name: str) -> Cells:
        found = batch.cells.get(self._positions.get(name, -1))
        return pa.nulls(batch.rows, TEXT) if found is None else found

    def _convert(self, batch: Batch, first_row: int) -> pa.Table:
        def text(name: str) -> pa.Array:
            return self._tidy(as_text(self._cells(batch, name)), name, first_row)

        def values(name: str, kind: Kind) -> pa.Array:
            return pa.array(self._reader(name, kind).read(self._cells(batch, name), first_row))

        wanted = self._columns
        converted = {name: text(name) for name in wanted.text}
        converted |= {name: values(name, NUMBERS) for name in wanted.numbers}
        converted |= {name: values(name, DATES) for name in wanted.dates}
        if self.id_column is not None:
            converted[ID] = text(self.id_column)
        if wanted.target is not None:
            converted[TARGET_TEXT] = text(wanted.target)
            if wanted.target in wanted.numbers and wanted.target_is_number:
                converted[TARGET] = converted[wanted.target]
            elif wanted.target_is_number:
                converted[TARGET] = values(wanted.target, NUMBERS)
        if not converted:  # Arrow keeps a row count only when columns are dropped.
            return pa.table({ID: pa.nulls(batch.rows)}).select([])
        return pa.Table.from_arrays(list(converted.values()), list(converted))

    def _column(self, name: str) -> _Column:
        return _Column(self._table, name, self._positions.get(name, -1))

    def _reader(self, name: str, kind: Kind) -> ValueReader:
        if (name, kind) not in self._readers:
            self._readers[name, kind] = self._new_reader(name, kind)
        return self._readers[name, kind]

    def _new_reader(self, name: str, kind: Kind) -> ValueReader:
        decimal_comma = self._settings.decimal == "," if self._settings.decimal else None
        convention = self._settings.day_first if kind is DATES else decimal_comma
        return ValueReader(kind, self._column(name), convention, self._table.delimiter)

    def _tidy(self, text: pa.Array, name: str, first_row: int) -> pa.Array:
        if len(text_bytes(text)) > MAX_CELL_BYTES:
            row = pc.index(pc.greater(pc.binary_length(text), MAX_CELL_BYTES), True).as_py()
            if row >= 0:
                raise InputError(
                    f"{self._column(name).place(first_row + row)}: the cell that starts "
                    f"{text[row].as_py()[:40]!r} is over the limit of "
                    f"{MAX_CELL_BYTES // MEGABYTE} MB. Shorten it, or leave the column out."
                )
        return pc.replace_substring_regex(text, r"\r\n?", "\n") if contains(text, "\r") else text

    def _reject(self, row: BadRow) -> None:
        shown = row.text if len(row.text) <= 120 else f"{row.text[:120]}..."
        problem = f"{self._table.place(row.line)}: {row.reason}: {shown!r}."
        if self._settings.bad_rows == "error":
            raise InputError(
                f'{problem} {row.cure}, or set bad_rows = "set_aside" under [read] in the recipe '
                "to train without such rows."
            )
        self._set_aside_bytes += len(row.text) + _BAD_ROW_OVERHEAD_BYTES
        if self._set_aside_bytes > MAX_SET_ASIDE_BYTES:
            raise InputError(
                f"{problem} With {len(self.bad_rows):,} bad rows before it, that is too many to "
                f"set aside. {row.cure}."
            )
        self.bad_rows.append(row)
