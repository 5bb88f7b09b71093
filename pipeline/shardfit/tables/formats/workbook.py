"""One sheet of an Excel workbook, which is held in memory."""

import zipfile
from collections.abc import Iterator, Sequence
from itertools import chain, islice, pairwise
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook
from python_calamine import SheetTypeEnum as SheetType
from python_calamine import SheetVisibleEnum as Visibility

from shardfit.errors import InputError, suggest
from shardfit.tables.columns import ReadSettings
from shardfit.tables.formats.content import UNPACKING_ERRORS, damage_errors
from shardfit.tables.formats.layout import SAMPLE_ROWS, check_last_row, find_header
from shardfit.tables.formats.raw import BadRow, Batch, RawTable, Reject
from shardfit.tables.formats.records import Record
from shardfit.tables.limits import MAX_WORKBOOK_BYTES, MEGABYTE, check_expansion
from shardfit.tables.sources import SourceFile
from shardfit.tables.values import as_text

_BATCH_ROWS = 4096

_Row = tuple[int, list[Any]]


class WorkbookTable(RawTable):
    """The sheet that the settings name, or else the first visible one that holds a table."""

    unit = "row"

    def __init__(self, file: SourceFile, settings: ReadSettings) -> None:
        with file.open() as stream, damage_errors(file.name, (CalamineError, *UNPACKING_ERRORS)):
            _check_size(file, zipfile.ZipFile(stream))
            stream.seek(0)
            with CalamineWorkbook.from_filelike(stream) as workbook:
                self._sheet = _choose_sheet(workbook, settings.sheet, file.name)
                others = [title for title in workbook.sheet_names if title != self._sheet.name]
        if others:
            self.advice = f"For another sheet, such as {others[0]!r}, set sheet under [read]."
        self.origin = f"{file.name}, sheet {self._sheet.name!r}"
        sample = list(map(_as_record, islice(_filled_rows(self._sheet), SAMPLE_ROWS)))
        header = find_header(sample, settings, self.origin)
        self._header_line, self.names = header.line, header.cells

    def batches(self, positions: Sequence[int], reject: Reject) -> Iterator[Batch]:
        rows = self._rows(reject)
        while batch := [cells for _, cells in islice(rows, _BATCH_ROWS)]:
            yield Batch.from_rows(batch, positions)

    def line_of(self, row: int) -> int:
        return next(islice(self._rows(lambda bad: None), row, None))[0]

    def _rows(self, reject: Reject) -> Iterator[_Row]:
        rows = (row for row in _filled_rows(self._sheet) if row[0] > self._header_line)
        for row, following in pairwise(chain(rows, [None])):
            assert row is not None
            if following is None and isinstance(last := check_last_row(_as_record(row)), BadRow):
                reject(last)
            else:
                yield row


def _check_size(file: SourceFile, archive: zipfile.ZipFile) -> None:
    sizes = {part.filename: part.file_size for part in archive.infolist()}
    check_expansion(file.name, file.size, sum(sizes.values()))
    if max(size for name, size in sizes.items() if name.endswith(".xml")) > MAX_WORKBOOK_BYTES:
        raise InputError(
            f"{file.name} has a sheet or text that unpacks to over "
            f"{MAX_WORKBOOK_BYTES // MEGABYTE:,} MB, which is the limit. Save the sheet as CSV."
        )


def _choose_sheet(workbook: CalamineWorkbook, wanted: str | None, name: str) -> CalamineSheet:
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetType.WorkSheet]
    titles = [sheet.name for sheet in sheets]
    if wanted is not None and wanted not in titles:
        raise InputError(f"{name} has no sheet {wanted!r}. {suggest(wanted, titles)}")
    if not titles:
        raise InputError(f"{name} has no sheet of cells. It needs a header and some rows.")
    visible = [sheet.name for sheet in sheets if sheet.visible == Visibility.Visible]
    notes = []
    for title in [wanted] if wanted else visible or titles[:1]:
        try:
            sheet = workbook.get_sheet_by_name(title, load_merged_cells=False)
        except CalamineError as error:
            raise InputError(
                f"{name}, sheet {title!r} can't be read ({error}). Delete any cells that are far "
                "from the table, or save the sheet as CSV."
            ) from None
        rows = [cells for _, cells in islice(_filled_rows(sheet), SAMPLE_ROWS)]
        if sum(len(cells) - cells.count(None) > 1 for cells in rows) > 1:
            return sheet
        notes.append(sheet)
    return max(notes, key=lambda sheet: sheet.height > 0)


def _filled_rows(sheet: CalamineSheet) -> Iterator[_Row]:
    rows = sheet.iter_rows(preserve_errors=True, empty_as_none=True) if sheet.height else ()
    for line, cells in enumerate(rows, 1):
        if any(cell is not None and str(cell).strip() for cell in cells):
            yield line, cells


def _as_record(row: _Row) -> Record:
    cells = as_text(row[1]).to_pylist()
    return Record(row[0], ",".join(cells), cells)
