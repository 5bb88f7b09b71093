"""Writing a table, whole or not at all."""

import codecs
import os
import posixpath
import uuid
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardfit.errors import InputError
from shardfit.storage.place import Place
from shardfit.storage.stores import is_local, open_store, store_errors
from shardfit.tables.values import BLANK, TEXT, as_text, contains, text_bytes
from shardfit_cluster.errors import without_credentials

_DELIMITERS = {".csv": ",", ".tsv": "\t", ".parquet": None}
_ROWS_AT_ONCE = 1 << 16


def check_writable(url: str) -> None:
    """Refuse a destination that `write_table` could not write, and leave nothing behind."""
    _delimiter(url)
    store, path = open_store(url)
    with store_errors(url, "write"):
        if store.isdir(path):
            raise InputError(f"{without_credentials(url)} is a folder. Name a file to write.")
        if is_local(store):
            folder = next(parent for parent in Path(path).parents if parent.exists())
            if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
                raise InputError(f"Can't write {url}: {folder} is not a folder that you may write.")
        else:
            probe = posixpath.join(posixpath.dirname(path), f".{uuid.uuid4().hex}.partial")
            store.pipe_file(probe, b"")
            store.rm_file(probe)


def write_table(url: str, tables: Iterable[pa.Table], for_spreadsheet: bool = False) -> None:
    """Stream tables of one schema to a `.csv`, `.tsv` or `.parquet` file.

    The file appears, or replaces an older one, only when it is complete. `for_spreadsheet` makes
    text files safe to open in one: it marks them as UTF-8, and puts an apostrophe before text
    that would be run as a formula.
    """
    check_writable(url)
    delimiter = _delimiter(url)
    remaining = iter(tables)
    first = next(remaining, pa.table({}))
    with ExitStack() as stack:
        with store_errors(url, "write"):
            stream = stack.enter_context(Place.at(url).create())
        if delimiter is None:
            from pyarrow.parquet import ParquetWriter

            with ParquetWriter(stream, first.schema, compression="zstd") as writer:
                for table in chain([first], remaining):
                    writer.write_table(table)
        elif first.num_columns:
            if for_spreadsheet:
                stream.write(codecs.BOM_UTF8)
            header = pa.table([[name] for name in first.column_names], first.column_names)
            for table in chain([header, first], remaining):
                for batch in table.to_batches(_ROWS_AT_ONCE):
                    stream.write(_lines(batch, delimiter, for_spreadsheet).data)
        with store_errors(url, "write"):
            stack.close()


def _delimiter(url: str) -> str | None:
    suffix = posixpath.splitext(without_credentials(url))[1].lower()
    if suffix not in _DELIMITERS:
        raise InputError(
            f"Can't tell which format to write {without_credentials(url)} in. "
            "End its name with .csv, .tsv or .parquet."
        )
    return _DELIMITERS[suffix]


def _lines(batch: pa.RecordBatch, delimiter: str, for_spreadsheet: bool) -> NDArray[np.uint8]:
    """Rows as text. Arrow's own writer would put every text cell in quotes."""
    columns = [as_text(column) for column in batch.columns]
    if for_spreadsheet:
        columns = [_without_formulas(column) for column in columns]
    columns = [_quoted(column, delimiter) for column in columns]
    if len(columns) == 1:  # An empty line would not be read as a row.
        columns = [pc.if_else(pc.equal(columns[0], BLANK), pa.scalar('""', TEXT), columns[0])]
    rows = pc.binary_join_element_wise(*columns, pa.scalar(delimiter, TEXT))
    return text_bytes(pc.binary_join_element_wise(rows, BLANK, pa.scalar("\n", TEXT)))


def _without_formulas(text: pa.Array) -> pa.Array:
    is_number = pc.match_substring_regex(text, r"^[-+][\d.]+([eE][-+]?\d+)?$")
    return pc.if_else(is_number, text, pc.replace_substring_regex(text, r"^\s*[-+=@]", r"'\0"))


def _quoted(text: pa.Array, delimiter: str) -> pa.Array:
    special = f'"\r\n{delimiter}'
    if not any(contains(text, character) for character in special):
        return text
    escaped = pc.replace_substring(text, '"', '""')
    quoted = pc.binary_join_element_wise(BLANK, escaped, BLANK, pa.scalar('"', TEXT))
    return pc.if_else(pc.match_substring_regex(text, f"[{special}]"), quoted, text)
