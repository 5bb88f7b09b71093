"""From a table's own cells to the one schema that the pipeline reads."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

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
from shardfit.tables.spelling import DATES, NUMBERS, Kind, NeedsSurvey, ValueReader
from shardfit.tables.values import TEXT, Cells, as_text, contains, text_bytes

_BAD_ROW_OVERHEAD_BYTES = 300

_Key = tuple[str, Kind]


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
        may_lack: bool = False,
        selection: Selection | None = None,
        lot: str = "",
    ) -> None:
        header = table.header()
        self._table = table
        self._columns = columns
        self._settings = settings
        self._selection, self._lot = selection or Selection(), lot
        self._positions = header.locate(self._selection.beside(columns), may_lack)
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
            return self._values([key], self._filter_readers, batch, first_row)[key]

        return self._selection.rows(read, np.arange(first_row, first_row + batch.rows), self._lot)

    def read_all(self) -> pa.Table:
        """Every row in one table, which has the schema even if there are no rows."""
        tables = list(self) or [self._convert(Batch(0, {}), 0)]
        return tables[0] if len(tables) == 1 else pa.concat_tables(tables)

    def _start(self) -> None:
        self.bad_rows: list[BadRow] = []
        self._set_aside_bytes = 0
        self._readers: dict[_Key, ValueReader] = {}
        self._filter_readers: dict[_Key, ValueReader] = {}

    def _cells(self, batch: Batch, name: str) -> Cells:
        found = batch.cells.get(self._positions.get(name, -1))
        return pa.nulls(batch.rows, TEXT) if found is None else found

    def _convert(self, batch: Batch, first_row: int) -> pa.Table:
        def text(name: str) -> pa.Array:
            return self._tidy(as_text(self._cells(batch, name)), name, first_row)

        wanted = self._columns
        keys = {name: (name, NUMBERS) for name in wanted.numbers}
        keys |= {name: (name, DATES) for name in wanted.dates}
        target = [(wanted.target, NUMBERS)] if wanted.target and wanted.target_is_number else []
        values = self._values([*keys.values(), *target], self._readers, batch, first_row)
        converted = {name: text(name) for name in wanted.text}
        converted |= {name: values[key] for name, key in keys.items()}
        if self.id_column is not None:
            converted[ID] = text(self.id_column)
        if wanted.target is not None:
            converted[TARGET_TEXT] = text(wanted.target)
        if target:
            converted[TARGET] = values[target[0]]
        if not converted:  # Arrow keeps a row count only when columns are dropped.
            return pa.table({ID: pa.nulls(batch.rows)}).select([])
        return pa.Table.from_arrays(list(converted.values()), list(converted))

    def _values(
        self, keys: Sequence[_Key], readers: dict[_Key, ValueReader], batch: Batch, first_row: int
    ) -> dict[_Key, pa.Array]:
        """Columns of numbers or dates. All that are in doubt share one pass over the table."""

        def read(key: _Key) -> pa.Array:
            return pa.array(readers[key].read(self._cells(batch, key[0]), first_row))

        values = {}
        for key in dict.fromkeys(keys):
            if key not in readers:
                readers[key] = self._new_reader(*key)
            with suppress(NeedsSurvey):
                values[key] = read(key)
        if doubtful := {key: readers[key] for key in keys if key not in values}:
            self._survey(doubtful)
        return values | {key: read(key) for key in doubtful}

    def _survey(self, readers: dict[_Key, ValueReader]) -> None:
        positions = sorted({self._positions[name] for name, _ in readers})
        for batch in self._table.batches(positions, lambda row: None):
            readers = {
                key: reader
                for key, reader in readers.items()
                if not reader.survey(self._cells(batch, key[0]))
            }
            if not readers:
                return
        for reader in readers.values():
            reader.end_survey()

    def _new_reader(self, name: str, kind: Kind) -> ValueReader:
        decimal_comma = self._settings.decimal == "," if self._settings.decimal else None
        convention = self._settings.day_first if kind is DATES else decimal_comma
        place = partial(_place, self._table, name)
        return ValueReader(kind, place, convention, self._table.delimiter)

    def _tidy(self, text: pa.Array, name: str, first_row: int) -> pa.Array:
        if len(text_bytes(text)) > MAX_CELL_BYTES:
            row = pc.index(pc.greater(pc.binary_length(text), MAX_CELL_BYTES), True).as_py()
            if row >= 0:
                raise InputError(
                    f"{_place(self._table, name, first_row + row)}: the cell that starts "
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


def _place(table: RawTable, column: str, row: int) -> str:
    return f"{table.place(table.line_of(row))}, column {column!r}"
