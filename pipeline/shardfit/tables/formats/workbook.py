"""One sheet of an Excel workbook."""

import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain, islice, pairwise
from typing import Any

import openpyxl

from shardfit.errors import InputError, suggest
from shardfit.tables.columns import ReadSettings
from shardfit.tables.formats.content import damage_errors
from shardfit.tables.formats.layout import SAMPLE_ROWS, check_last_row, find_header
from shardfit.tables.formats.raw import BadRow, Batch, RawTable, Reject
from shardfit.tables.formats.records import Record
from shardfit.tables.limits import MAX_WORKBOOK_TEXT_BYTES, MEGABYTE, check_expansion
from shardfit.tables.sources import SourceFile
from shardfit.tables.values import as_text

_BATCH_ROWS = 4096
_LAST_ROW = 1 << 20  # Excel's own limit.

_STREAMED_OR_UNREAD = ("xl/worksheets/", "xl/media/", "xl/pivotCache/", "xl/calcChain")

_Row = tuple[int, list[Any]]


class WorkbookTable(RawTable):
    """The sheet that the settings name, or else the first visible one that holds a table."""

    unit = "row"

    def __init__(self, file: SourceFile, settings: ReadSettings) -> None:
        self._file = file
        with self._workbook() as workbook:
            self._sheet = _choose_sheet(workbook, settings.sheet, file.name)
            sample = list(map(_as_record, islice(_filled_rows(workbook[self._sheet]), SAMPLE_ROWS)))
            if others := [title for title in workbook.sheetnames if title != self._sheet]:
                self.advice = f"For another sheet, such as {others[0]!r}, set sheet under [read]."
        self.origin = f"{file.name}, sheet {self._sheet!r}"
        header = find_header(sample, settings, self.origin)
        self._header_line, self.names = header.line, header.cells

    def batches(self, positions: Sequence[int], reject: Reject) -> Iterator[Batch]:
        rows = self._rows(reject)
        while batch := [[cells[at] for at in positions] for _, cells in islice(rows, _BATCH_ROWS)]:
            yield Batch(
                len(batch), dict(zip(positions, map(list, zip(*batch, strict=True)), strict=True))
            )

    def line_of(self, row: int) -> int:
        return next(islice(self._rows(lambda bad: None), row, None))[0]

    def _rows(self, reject: Reject) -> Iterator[_Row]:
        with self._workbook() as workbook:
            rows = (
                row for row in _filled_rows(workbook[self._sheet]) if row[0] > self._header_line
            )
            for row, following in pairwise(chain(rows, [None])):
                assert row is not None
                row[1].extend([None] * (len(self.names) - len(row[1])))
                if following is None and isinstance(
                    last := check_last_row(_as_record(row)), BadRow
                ):
                    reject(last)
                else:
                    yield row

    @contextmanager
    def _workbook(self) -> Iterator[Any]:
        name = self._file.name
        # openpyxl meets a malformed part with whichever exception its parser happens on.
        with self._file.open() as stream, damage_errors(name, (Exception,)):
            parts = zipfile.ZipFile(stream).infolist()
            check_expansion(name, self._file.size, sum(part.file_size for part in parts))
            held = (part for part in parts if not part.filename.startswith(_STREAMED_OR_UNREAD))
            if sum(part.file_size for part in held) > MAX_WORKBOOK_TEXT_BYTES:
                raise InputError(
                    f"{name} holds over {MAX_WORKBOOK_TEXT_BYTES // MEGABYTE} MB of text, which "
                    "is the limit for a workbook. Save the sheet as CSV."
                )
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # About styles.
                workbook = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            with closing(workbook):
                yield workbook


def _choose_sheet(workbook: Any, wanted: str | None, name: str) -> str:
    titles: list[str] = [sheet.title for sheet in workbook.worksheets]
    if wanted is None:
        visible = (title for title in titles if workbook[title].sheet_state == "visible")
        return max(visible, key=lambda title: _promise(workbook[title]), default=titles[0])
    if wanted not in titles:
        raise InputError(f"{name} has no sheet {wanted!r}. {suggest(wanted, titles)}")
    return wanted


def _promise(sheet: Any) -> int:
    """2 for a sheet with several rows of several cells, 1 for mere notes, 0 for an empty one."""
    rows = [cells for _, cells in islice(_filled_rows(sheet), SAMPLE_ROWS)]
    wide = sum(len(cells) - cells.count(None) > 1 for cells in rows)
    return bool(rows) + (wide > 1)


def _filled_rows(sheet: Any) -> Iterator[_Row]:
    sheet.reset_dimensions()  # Some programs record a wrong size, which would cut rows off.
    for line, cells in enumerate(islice(sheet.iter_rows(values_only=True), _LAST_ROW), 1):
        if any(cell is not None and str(cell).strip() for cell in cells):
            yield line, list(cells)


def _as_record(row: _Row) -> Record:
    cells = as_text(row[1]).to_pylist()
    return Record(row[0], ",".join(cells), cells)
