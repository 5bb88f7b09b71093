"""Tables that are already in memory, under the same rules as files."""

from typing import Any

import pyarrow as pa

from shardfit.tables.columns import Columns, ReadSettings
from shardfit.tables.conversion import convert
from shardfit.tables.header import Header


def from_memory(data: Any, columns: Columns, settings: ReadSettings) -> pa.Table:
    if isinstance(data, dict):
        data = [data]
    table = pa.Table.from_pylist(data) if isinstance(data, list) else pa.table(data)
    header = Header(table.column_names, "The data")
    cells = {name: table.column(position) for name, position in header.locate(columns).items()}
    return convert(cells, table.num_rows, columns, header.id_column(columns))
