"""CSV and its kin. Arrow parses each block, but one with a broken row is split row by row."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from shardfit.errors import InputError
from shardfit.tables.ahead import one_ahead
from shardfit.tables.columns import ReadSettings
from shardfit.tables.formats.layout import check_last_row, find_dialect, find_header, fit_dialect
from shardfit.tables.formats.raw import BadRow, Batch, RawTable, Reject
from shardfit.tables.formats.records import Record, is_empty, split_records
from shardfit.tables.formats.regular import regular_rows
from shardfit.tables.formats.text import TextFile
from shardfit.tables.limits import batches_at_once
from shardfit.tables.values import BLANK, TEXT


class DelimitedTable(RawTable):
    def __init__(self, text: TextFile, settings: ReadSettings) -> None:
        dialect, sample = find_dialect(text.head, settings)
        header = find_header(sample, settings, text.name)
        if "\0" in header.text:
            raise InputError(f"{text.name} is not text. Save the table as CSV, Parquet or xlsx.")
        self._text = text
        self._dialect = fit_dialect(dialect, header)
        self._header_end = header.line + header.text.count("\n")
        self.names, self.origin, self.delimiter = header.cells, text.name, dialect.delimiter

    def batches(self, positions: Sequence[int], reject: Reject) -> Iterator[Batch]:
        for _, _, batch in one_ahead(self._parse(positions, reject)):
            yield batch

    def line_of(self, row: int) -> int:
        for line, block, batch in self._parse([], lambda bad_row: None):
            if row < batch.rows:
                records = split_records(block.decode(errors="replace"), line, self._dialect, True)
                rows = (r for r in records if isinstance(r, Record) and not is_empty(r.cells))
                return next(islice(rows, row, None)).line
            row -= batch.rows
        raise IndexError("The file has fewer rows.")

    def _parse(
        self, positions: Sequence[int], reject: Reject
    ) -> Iterator[tuple[int, bytes, Batch]]:
        """Each batch, after the first line and the text of the block that it came from."""
        unfinished = b""
        blocks = self._text.blocks(batches_at_once(len(positions)))
        for current, following in pairwise(chain(blocks, [None])):
            assert current is not None
            line, block = current
            if line == 1:
                line, block = self._header_end + 1, block.split(b"\n", self._header_end)[-1]
            line, block = line - unfinished.count(b"\n"), unfinished + block
            is_last = following is None
            (regular, length), batch = regular_rows(block, self._dialect), None
            if length and not (is_last and (length < len(block) or self._ends_in_totals(block))):
                batch = self._parse_regular(regular, positions)
            if batch is None:
                text = self._text.decode(block, line)
                rows, rest = self._split(text, line, is_last, reject)
                batch, length = Batch.from_rows(rows, positions), len(block) - len(rest.encode())
            unfinished = block[length:]
            yield line, block, batch

    def _parse_regular(self, rows: bytes, positions: Sequence[int]) -> Batch | None:
        """Arrow's reading of regular rows, without the empty ones, or None if any is broken."""
        # The first column is seldom blank, so it shows most cheaply that no row is empty.
        included = sorted({0, *positions})
        try:
            table = self._read(rows, included)
            if (is_blank := _blank_rows(table)).any():
                if len(included) < self._dialect.width:
                    is_blank = _blank_rows(self._read(rows, range(self._dialect.width)))
                table = table.filter(~is_blank)
        except pa.ArrowInvalid:
            return None
        columns = dict(zip(included, table.columns, strict=True))
        return Batch(table.num_rows, {at: columns[at] for at in positions})

    def _read(self, rows: bytes, positions: Sequence[int]) -> pa.Table:
        names = [str(at) for at in range(self._dialect.width)]
        included = [names[at] for at in positions]
        return csv.read_csv(
            pa.BufferReader(rows),
            csv.ReadOptions(column_names=names, block_size=len(rows) + 1, use_threads=False),
            csv.ParseOptions(
                delimiter=self.delimiter,
                quote_char=self._dialect.quotes != "text" and '"',
                newlines_in_values=True,
            ),
            csv.ConvertOptions(
                column_types=dict.fromkeys(included, TEXT), include_columns=included
            ),
        )

    def _split(
        self, text: str, line: int, is_last: bool, reject: Reject
    ) -> tuple[list[list[str]], str]:
        """The cells of each good row, and the text of an unfinished one."""
        rows, length = [], 0
        for record in split_records(text, line, self._dialect, is_last):
            length += len(record.text) + 1
            if isinstance(record, BadRow):
                reject(record)
            elif not is_empty(record.cells):
                rows.append(record.cells)
                last = record
        if is_last and rows and isinstance(totals := check_last_row(last), BadRow):
            reject(totals)
            rows.pop()
        return rows, text[length:]

    def _ends_in_totals(self, block: bytes) -> bool:
        filled = block.rstrip(f'\n \t"{self.delimiter}'.encode())
        line = block[filled.rfind(b"\n") + 1 :].partition(b"\n")[0].decode(errors="replace")
        record = next(split_records(f"{line}\n", 1, self._dialect, is_last=True))
        return isinstance(record, Record) and isinstance(check_last_row(record), BadRow)


def _blank_rows(table: pa.Table) -> NDArray[np.bool_]:
    is_blank = np.ones(table.num_rows, np.bool_)
    for column in table.itercolumns():
        is_blank &= np.asarray(pc.equal(pc.utf8_trim_whitespace(column), BLANK))
        if not is_blank.any():
            break
    return is_blank
