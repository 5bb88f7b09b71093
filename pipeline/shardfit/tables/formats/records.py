"""Splitting delimited text into rows, one at a time, with every fault named by its line."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from shardfit.tables.formats.raw import BadRow
from shardfit.tables.limits import MAX_COLUMNS, MAX_ROW_BYTES
from shardfit.tables.numbers import is_number

_QUOTED = re.compile(r' *"([^"]*(?:""[^"]*)*)("?)')
# In the last column, pasted rows look exactly like swallowed ones. A few are taken as text.
_MOST_PASTED_ROWS = 5


@dataclass(frozen=True)
class Dialect:
    """How a file is written. `padded` means a space after each delimiter; `width` 0, unknown."""

    delimiter: str
    quotes: str = "checked"
    padded: bool = False
    width: int = 0


class Record(NamedTuple):
    """A row, which may span lines."""

    line: int
    text: str
    cells: list[str]


class _UnclosedQuote(Exception):
    def __init__(self, ran_out: bool) -> None:
        self.ran_out = ran_out


def split_records(
    text: str, line: int, dialect: Dialect, is_last: bool, start: int = 0
) -> Iterator[Record | BadRow]:
    """Split text that ends with a newline. Unless it `is_last`, an unfinished row is left over.

    A quote that doesn't close spoils its own line only: splitting resumes on the next.
    """
    while start < len(text):
        row = text[start : text.index("\n", start)]
        record: Record | BadRow
        if '"' not in row or dialect.quotes == "text":
            cells = row.split(dialect.delimiter, MAX_COLUMNS)
            if dialect.padded:
                cells = [cell.removeprefix(" ") for cell in cells]
            record = _checked(Record(line, row, cells), dialect)
        else:
            try:
                cells, end = _split_quoted(text, start, dialect)
                record = _checked(Record(line, text[start:end], cells), dialect)
            except _UnclosedQuote as quote:
                if quote.ran_out and not is_last and len(text) - start <= MAX_ROW_BYTES:
                    return
                cure = 'Close it, set quotes = "text" if the file never quotes its cells'
                record = BadRow(line, row, "a quote opens and never closes", cure)
        yield record
        start += len(record.text) + 1
        line += record.text.count("\n") + 1


def is_empty(cells: list[str]) -> bool:
    return not any(map(str.strip, cells))


def _split_quoted(text: str, start: int, dialect: Dialect) -> tuple[list[str], int]:
    """The cells of the row at `start`, and where it ends."""
    cells: list[str] = []
    line_end = text.index("\n", start)
    while len(cells) <= MAX_COLUMNS:
        end = None
        if quoted := _QUOTED.match(text, start):
            after = quoted.end()
            while dialect.delimiter != " " and text.startswith(" ", after):
                after += 1
            if quoted[2] and text[after] in (dialect.delimiter, "\n"):
                cells.append(quoted[1].replace('""', '"'))
                end = after
                line_end = text.index("\n", end) if end > line_end else line_end
            elif quoted.end() > line_end:
                raise _UnclosedQuote(ran_out=not quoted[2])
        # Any other quote is part of the text, as in 12" pizza or "Best" pizza.
        if end is None:
            if (end := text.find(dialect.delimiter, start, line_end)) < 0:
                end = line_end
            cells.append(text[start:end].removeprefix(" " if dialect.padded else ""))
        if end == line_end:
            break
        start = end + 1
    return cells, line_end


def _checked(record: Record, dialect: Dialect) -> Record | BadRow:
    line, text, cells = record
    if not dialect.width:
        return record
    if len(cells) != dialect.width and not is_empty(cells):
        reason = f"the header has {dialect.width} fields but this row has {len(cells)}"
        if len(cells) < dialect.width:
            return BadRow(line, text, reason)
        return BadRow(
            line, text, reason, f"Put quotes around text that holds {dialect.delimiter!r}"
        )
    if "\n" in text and dialect.quotes == "checked" and _hides_rows(cells, dialect.delimiter):
        last_line = line + text.count("\n")
        return BadRow(
            line,
            text.partition("\n")[0],
            f"a quote opens and takes in what look like whole rows, up to line {last_line}",
            'Close it, set quotes = "trusted" if those lines are one cell',
        )
    return record


def _hides_rows(cells: list[str], delimiter: str) -> bool:
    """Whether a cell's lines are really rows, between a stray quote and a later one."""
    for at, cell in enumerate(cells):
        line_breaks = cell.count("\n")
        if line_breaks <= (_MOST_PASTED_ROWS if at == len(cells) - 1 else 0):
            continue
        rows = [line.split(delimiter) for line in cell.split("\n")]
        rows[0] = cells[:at] + rows[0]
        rows[-1] += cells[at + 1 :]
        if all(len(row) == len(cells) for row in rows):
            ends = enumerate(zip(rows[0], rows[-1], strict=True))
            kinds = [(is_number(a), is_number(b)) for i, (a, b) in ends if i != at and a and b]
            if (True, True) in kinds and all(first == last for first, last in kinds):
                return True
    return False
