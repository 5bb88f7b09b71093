"""Proving at array speed that a block of delimited text is safe to hand to Arrow's parser.

Arrow is fast but forgiving: a stray quote makes it swallow rows without a word.
"""

import re

import numpy as np
from numpy.typing import NDArray

from shardfit.tables.formats.raw import BadRow
from shardfit.tables.formats.records import Dialect, Record, split_records

_QUOTE, _NEWLINE = b'"\n'


def regular_rows(block: bytes, dialect: Dialect) -> tuple[bytes, int]:
    """A block's whole rows, written by the book, and their length in it; 0 if any is broken."""
    if not dialect.padded and (length := _regular_length(block, dialect)):
        return block[:length], length
    text = block.decode(errors="surrogateescape")
    rewritten, end = _rewritten(text, dialect)
    rows, rest = (part.encode(errors="surrogateescape") for part in (rewritten, text[end:]))
    is_regular = rows and _regular_length(rows, dialect) == len(rows)
    return (rows, len(block) - len(rest)) if is_regular else (b"", 0)


def _rewritten(text: str, dialect: Dialect) -> tuple[str, int]:
    """The whole rows with no padding and with stray quotes escaped, and where they ended."""
    mark = re.escape(dialect.delimiter)
    quoted = rf'(?<![^{mark}\n])"[^"]*+(?:""[^"]*+)*+"(?=[{mark}\n])'
    if dialect.quotes == "text":
        sound_rows = re.compile(".*", re.DOTALL)
    elif dialect.padded:
        sound_rows = re.compile(r'(?:[^"]*\n)?')
    else:
        sound_rows = re.compile(rf'(?:[^"]*\n|(?:[^"\n]*+{quoted})++[^"\n]*+\n)*+')
    pieces, start = [], 0
    while run := sound_rows.match(text, start):
        pieces.append(_unpadded(run[0], dialect.delimiter) if dialect.padded else run[0])
        record = next(split_records(text, 1, dialect, False, run.end()), None)
        if not isinstance(record, Record):
            return ("".join(pieces), run.end()) if record is None else ("", 0)
        cells = (cell.replace('"', '""') for cell in record.cells)
        pieces.append('"{}"\n'.format(f'"{dialect.delimiter}"'.join(cells)))
        start = run.end() + len(record.text) + 1
    return "", 0


def _unpadded(rows: str, delimiter: str) -> str:
    return rows.removeprefix(" ").replace(f"{delimiter} ", delimiter).replace("\n ", "\n")


def _regular_length(block: bytes, dialect: Dialect) -> int:
    """The length of a block's whole rows if all its quotes are by the book, or else 0."""
    if dialect.quotes == "text" or b'"' not in block:
        return len(block)
    content = np.frombuffer(block, np.uint8)
    quotes = np.flatnonzero(content == _QUOTE)
    # Quotes alternate, if a doubled one is seen as closing and reopening. The block ends with a
    # newline, which also serves as the byte before its first.
    neighbours = np.concatenate([content[quotes[::2] - 1], content[quotes[1::2] + 1]])
    if not np.isin(neighbours, (ord(dialect.delimiter), _NEWLINE, _QUOTE)).all():
        return 0
    newlines = np.flatnonzero(content == _NEWLINE)
    is_quoted = np.searchsorted(quotes, newlines) % 2 == 1
    row_ends = newlines[~is_quoted] + 1
    if row_ends.size == 0:
        return 0
    if dialect.quotes == "checked" and is_quoted.any():
        bounds = np.concatenate([[0], row_ends])
        for row in _crowded_rows(content, newlines, bounds, dialect):
            text = block[bounds[row] : bounds[row + 1]].decode(errors="replace")
            if isinstance(next(split_records(text, 1, dialect, is_last=True)), BadRow):
                return 0
    return int(row_ends[-1])


def _crowded_rows(
    content: NDArray[np.uint8],
    newlines: NDArray[np.intp],
    bounds: NDArray[np.intp],
    dialect: Dialect,
) -> NDArray[np.intp]:
    """The rows of several lines that have delimiters enough for each line to be a row."""
    lines = np.diff(np.searchsorted(newlines, bounds))
    delimiters = np.diff(np.searchsorted(np.flatnonzero(content == ord(dialect.delimiter)), bounds))
    return np.flatnonzero((lines > 1) & (delimiters >= lines * (dialect.width - 1)))
