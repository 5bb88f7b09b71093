"""Proving at array speed that a block of delimited text is safe to hand to Arrow's parser.

Arrow is fast but forgiving: a stray quote makes it swallow rows without a word.
"""

import numpy as np
from numpy.typing import NDArray

from shardfit.tables.formats.raw import BadRow
from shardfit.tables.formats.records import Dialect, split_records

_QUOTE, _NEWLINE = b'"\n'


def regular_length(block: bytes, dialect: Dialect) -> int:
    """The length of a block's whole rows if all its quotes are by the book, or else 0."""
    if dialect.padded:
        return 0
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
