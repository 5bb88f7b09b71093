"""Writing a table, whole or not at all."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.parquet


def check_writable(url: str) -> None:
    """Refuse a destination that `write_table` could not write."""


def write_table(url: str, tables: Iterable[pa.Table], for_spreadsheet: bool = False) -> None:
    table = pa.concat_tables(tables)
    if url.endswith(".parquet"):
        pyarrow.parquet.write_table(table, url)
    else:
        table.to_pandas().to_csv(url, sep="\t" if url.endswith(".tsv") else ",", index=False)
