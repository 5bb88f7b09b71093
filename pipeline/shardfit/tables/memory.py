"""Tables that are already in memory, under the same rules as files."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from shardfit.errors import InputError
from shardfit.tables.columns import Columns, ReadSettings
from shardfit.tables.conversion import TableReader
from shardfit.tables.formats.raw import Batch, RawTable, Reject
from shardfit.tables.values import Cells, as_text, typed


def from_memory(data: Any, columns: Columns, settings: ReadSettings) -> pa.Table:
    """Read a dict (one row, or columns), a list of dicts, a pandas frame or an Arrow table."""
    return open_memory(data, columns, settings).read_all()


def open_memory(data: Any, columns: Columns, settings: ReadSettings) -> TableReader:
    """Like `from_memory`, for a caller that wants the id column's name or the unreadable counts."""
    if isinstance(data, list | tuple) and not data:
        data = {name: [] for name in columns.required}
    return TableReader(_MemoryTable(data), columns, settings)


def as_arrow(data: Any) -> pa.Table:
    """All of the columns, typed where their cells are of one type and else as text."""
    table = _MemoryTable(data)
    cells = next(table.batches(range(len(table.names)), lambda row: None)).cells.values()
    return pa.Table.from_arrays([_storable(column) for column in cells], table.names)


def _storable(cells: Cells) -> pa.Array | pa.ChunkedArray:
    if not isinstance(cells, list):
        return as_text(cells) if pa.types.is_nested(cells.type) else cells
    if all(cell is None or isinstance(cell, float) for cell in cells):
        return pa.array(cells, pa.float64())
    return as_text(cells)


class _MemoryTable(RawTable):
    unit = "row"
    origin = "The data"

    def __init__(self, data: Any) -> None:
        if isinstance(data, pa.Table | pa.RecordBatch):
            names, self._columns, self._rows = data.column_names, data.columns, data.num_rows
        elif hasattr(data, "iloc") and data.ndim == 2:
            names, self._rows = data.columns, len(data)
            self._columns = [column for _, column in data.items()]
        else:
            by_name, self._rows = _as_columns(data)
            names, self._columns = by_name, list(by_name.values())
        self.names = [str(name) for name in names]

    def batches(self, positions: Sequence[int], reject: Reject) -> Iterator[Batch]:
        yield Batch(self._rows, {at: _as_cells(self._columns[at]) for at in positions})

    def line_of(self, row: int) -> int:
        return row + 1


def _as_columns(data: Any) -> tuple[Mapping[Any, Any], int]:
    if isinstance(data, Mapping) and data and all(map(_is_column, data.values())):
        lengths = {name: len(column) for name, column in data.items()}
        if len(set(lengths.values())) > 1:
            raise InputError(f"The data's columns differ in length: {lengths}.")
        return data, max(lengths.values())
    rows = data if isinstance(data, list | tuple) else [data]
    for row in rows:
        if not isinstance(row, Mapping):
            raise InputError(
                f"Can't read rows from an object of type {type(row).__name__}. "
                "Pass a dict, a list of dicts, a pandas frame or an Arrow table."
            )
    names = {name: None for row in rows for name in row}
    return {name: [row.get(name) for row in rows] for name in names}, len(rows)


def _is_column(value: object) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | Mapping)


def _as_cells(column: Any) -> Cells:
    if isinstance(column, list):
        return typed(column)
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return _validated(column)
    # Arrow would force one type on mixed objects, and round a long id that is beside a float.
    if str(getattr(column, "dtype", "object")) == "object":
        return typed(column.tolist() if hasattr(column, "tolist") else list(column))
    try:
        array = pa.array(column, from_pandas=True) if _is_plain(column) else None
    except (pa.ArrowException, TypeError, UnicodeError):
        array = None
    return list(column) if array is None else _validated(array)


def _validated(array: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Arrow takes the bytes of text on trust, and so do the kernels that walk them."""
    try:
        array.validate(full=True)
    except pa.ArrowInvalid as error:
        raise InputError(f"The data is damaged: {error}.") from None
    return array


def _is_plain(column: Any) -> bool:
    """Whether Arrow has a type of its own for the column's, which it lacks for periods."""
    return not str(column.dtype).startswith(("period", "interval"))
