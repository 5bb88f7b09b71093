"""From a table's own cells to the one schema that the pipeline reads."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa

from shardfit.tables.columns import ID, TARGET, TARGET_TEXT, Columns
from shardfit.tables.values import as_text


def convert(
    cells: Mapping[str, pa.Array], rows: int, columns: Columns, id_column: str | None
) -> pa.Table:
    def text(name: str) -> pa.Array:
        return as_text(cells[name] if name in cells else pa.nulls(rows))

    def number(name: str) -> pa.Array:
        values = np.array(pd.to_numeric(text(name).to_pandas(), errors="coerce"), dtype=float)
        return pa.array(np.where(np.isfinite(values), values, np.nan))

    def date(name: str) -> pa.Array:
        moments = pd.to_datetime(text(name).to_pandas(), errors="coerce", format="ISO8601")
        return pa.array(((moments - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy(float))

    converted = {name: text(name) for name in columns.text}
    converted |= {name: number(name) for name in columns.numbers}
    converted |= {name: date(name) for name in columns.dates}
    if id_column is not None:
        converted[ID] = text(id_column)
    if columns.target is not None:
        converted[TARGET_TEXT] = text(columns.target)
        if columns.target_is_number:
            converted[TARGET] = number(columns.target)
    return pa.table(converted)
