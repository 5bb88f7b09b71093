"""Where a table starts and ends among the titles and totals that people put around it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from shardfit.errors import InputError
from shardfit.tables.columns import ReadSettings
from shardfit.tables.formats.raw import BadRow
from shardfit.tables.formats.records import Dialect, Record, is_empty, split_records
from shardfit.tables.numbers import is_number

SAMPLE_ROWS = 200
_DELIMITERS = "\t;|,"  # Of equals the first wins, since text and numbers hold commas too.
_TOTAL = re.compile(r"(?:(?:grand )?totals?|sum|summe|gesamt|итого|всего|合計|合计):?", re.I)


def find_dialect(head: str, settings: ReadSettings) -> tuple[Dialect, list[Record]]:
    """The delimiter that gives most of the rows one width, and the first rows as it splits them."""
    dialects = [Dialect(mark, settings.quotes) for mark in settings.delimiter or _DELIMITERS]
    likeliest = max(dialects, key=lambda dialect: sum(_widths(_first_rows(head, dialect, 1))))
    sample = _first_rows(head, likeliest, SAMPLE_ROWS)
    # None can do better than the one that splits the first row most, if all the others match it.
    if len(widths := _widths(sample)) == 1 and max(widths) > 1 and sample[0].line == 1:
        return likeliest, sample
    options = [(dialect, _first_rows(head, dialect, SAMPLE_ROWS)) for dialect in dialects]
    return max(options, key=lambda option: _merit(option[1]))


def _first_rows(head: str, dialect: Dialect, count: int) -> list[Record]:
    rows = [
        Record(row.line, row.text, row.text.split(dialect.delimiter))
        if isinstance(row, BadRow)
        else row
        for row in islice(split_records(head, 1, dialect, is_last=True), count)
    ]
    return [row for row in rows if not is_empty(row.cells)]


def _widths(sample: Sequence[Record]) -> Counter[int]:
    return Counter(len(record.cells) for record in sample)


def _merit(sample: Sequence[Record]) -> tuple[float, ...]:
    width, rows = max(_widths(sample).items(), key=lambda item: item[::-1], default=(1, 0))
    first_width = len(sample[0].cells) if sample else 1
    share = rows / max(len(sample), 1)
    # A delimiter in the first line counts even when most rows are broken.
    return width > 1, first_width > 1 or width > 1, share, first_width == width, width


def fit_dialect(dialect: Dialect, header: Record) -> Dialect:
    """Complete a dialect from the header's line."""
    gaps = len(header.cells) - 1
    padded = gaps > 0 and header.text.count(f"{dialect.delimiter} ") >= gaps
    return replace(dialect, padded=padded, width=len(header.cells))


def find_header(sample: Sequence[Record], settings: ReadSettings, origin: str) -> Record:
    """Among a file's first filled rows, the first that names every column in common use."""
    if not sample:
        raise InputError(f"{origin} is empty. It needs a header and some rows.")
    if settings.header_line is not None:
        for record in sample:
            if record.line == settings.header_line:
                return record
        raise InputError(
            f"{origin} has no header on line {settings.header_line}. "
            "Correct header_line under [read] in the recipe."
        )
    if len(sample[0].cells) == max(_widths(sample)) and all(map(str.strip, sample[0].cells[1:])):
        return sample[0]
    filled = [{at for at, cell in enumerate(record.cells) if cell.strip()} for record in sample]
    uses = Counter(at for positions in filled for at in positions)
    # The first column goes unnamed when it is a data frame's index.
    used = {at for at, count in uses.items() if 2 * count > len(sample)} - {0}
    index = next((index for index, positions in enumerate(filled) if used <= positions), 0)
    if index and _has_number(sample[index]):
        # That is data already, under a header that leaves a column unnamed.
        named = (above for above in range(index) if len(filled[above]) > 1)
        index = max((above for above in named if not _has_number(sample[above])), default=index)
    return sample[index]


def check_last_row(record: Record) -> Record | BadRow:
    """Refuse a spreadsheet's row of totals, which would otherwise be one very dear item."""
    label, *rest = [cell.strip() for cell in record.cells if cell.strip()] or [""]
    has_gaps = len(rest) + 1 < len(record.cells)
    if _TOTAL.fullmatch(label) and has_gaps and rest and all(map(is_number, rest)):
        return BadRow(record.line, record.text, "the last row holds totals", "Delete it")
    return record


def _has_number(record: Record) -> bool:
    return any(map(is_number, record.cells))
