"""Reading a column of numbers or dates, some of whose cells can be read in two ways."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardfit.errors import InputError
from shardfit.tables.dates import cast_dates, date_readings, moments_as_days
from shardfit.tables.numbers import cast_numbers, number_readings
from shardfit.tables.values import BLANK, Cells, as_array, as_text, contains

MISSING = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "none"])
"""What programs write in place of a number or a date that they lack."""
# A few mistyped cells don't outvote a column.
_DECIDING_SHARE = 0.9
_SAMPLE_CELLS = 100
_PLAIN_BUT_DOUBTFUL = r"^ *-?[1-9]\d{0,2}\.\d{3} *$"


@dataclass(frozen=True)
class Kind:
    """Numbers or dates. Each has two conventions: False is the American one, True the European."""

    readings: Callable[[str], tuple[float, float]]
    cast: Callable[[pa.Array, bool | None], NDArray[np.float64]]
    question: str


NUMBERS = Kind(
    number_readings,
    cast_numbers,
    'has either decimals or thousands. Set decimal = "." or decimal = ","',
)
DATES = Kind(
    date_readings,
    cast_dates,
    "has either the day or the month first. Set day_first = true or day_first = false",
)


class Column(Protocol):
    """What a reader needs to know of a column beyond the cells in hand."""

    def batches(self) -> Iterable[Cells]:
        """The whole column, from its start."""

    def place(self, row: int) -> str:
        """The file, line and column of a cell, for a message."""


class ValueReader:
    """Reads one column, batch by batch, under one convention.

    Unless `convention` is given, the first cells that fit only one of the two settle
    it. A cell that fits only the other is still read.
    """

    def __init__(
        self, kind: Kind, column: Column, convention: bool | None, delimiter: str | None
    ) -> None:
        self._kind = kind
        self._column = column
        self._convention = convention
        self._delimiter = delimiter
        self.unreadable = 0

    def read(self, cells: Cells, first_row: int) -> NDArray[np.float64]:
        values, text = self._split(cells)
        if text is not None:
            values = np.where(np.isnan(values), self._parse(text, first_row), values)
        infinite = np.isinf(values)
        self.unreadable += int(np.count_nonzero(infinite))
        return np.where(infinite, np.nan, values)

    def _split(self, cells: Cells) -> tuple[NDArray[np.float64], pa.Array | None]:
        """The cells that are values already, and those that have to be parsed."""
        if isinstance(cells, list):
            if self._kind is DATES:
                return np.full(len(cells), np.nan), as_text(cells)
            typed = [
                cell if isinstance(cell, float | np.floating | Decimal) else None for cell in cells
            ]
            rest = [
                cell if value is None else None for cell, value in zip(cells, typed, strict=True)
            ]
            has_text = any(cell is not None for cell in rest)
            return np.array(typed, np.float64), as_text(rest) if has_text else None
        array = as_array(cells)
        if self._kind is DATES:
            if pa.types.is_timestamp(array.type) or pa.types.is_date(array.type):
                return moments_as_days(array), None
        elif pa.types.is_decimal(array.type):
            return cast_numbers(array.cast(pa.large_string()), False), None
        elif pa.types.is_floating(array.type) or pa.types.is_integer(array.type):
            return array.to_numpy(zero_copy_only=False).astype(np.float64), None
        return np.full(len(array), np.nan), as_text(array)

    def _parse(self, text: pa.Array, first_row: int) -> NDArray[np.float64]:
        filled = pc.not_equal(text, BLANK)
        values = self._kind.cast(pc.if_else(filled, text, None), self._convention)
        if not (failed := np.isnan(values)).any():
            return values
        rows = np.flatnonzero(failed & filled.to_numpy(zero_copy_only=False))
        rest = text.take(rows)
        if self._convention is None and rows.size:
            self._convention = self._settle(text, rest, first_row + rows)
            if self._convention is not None:
                return self._parse(text, first_row)
        readings, blank = self._read_both_ways(rest)
        preferred, other = readings.T[::-1] if self._convention else readings.T
        values[rows] = np.where(np.isnan(preferred), other, preferred)
        self.unreadable += int(np.count_nonzero(np.isnan(values[rows]) & ~blank))
        return values

    def _settle(self, text: pa.Array, unread: pa.Array, rows: NDArray[np.intp]) -> bool | None:
        """The column's convention, or None while none of its cells has needed one."""
        is_plain = self._kind is NUMBERS and contains(text, ".") and not contains(text, ",")
        if is_plain and self._delimiter == ",":
            return False
        # A few cells nearly always decide, which spares a clean column the slow parser.
        for cells in (unread[:_SAMPLE_CELLS], unread):
            readings, _ = self._read_both_ways(cells)
            if (convention := _vote(readings)) is not None:
                return convention
            if (doubtful := np.flatnonzero(_in_doubt(readings))).size:
                if (convention := self._survey()) is not None:
                    return convention
                raise InputError(
                    f"{self._column.place(int(rows[doubtful[0]]))}: {cells[doubtful[0]].as_py()!r} "
                    f"{self._kind.question} under [read] in the recipe."
                )
        return None

    def _read_both_ways(self, text: pa.Array) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """Each cell's two readings, and whether it is blank. Each distinct cell is parsed once."""
        encoded = text.dictionary_encode()
        distinct, codes = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
        readings = np.array([self._kind.readings(cell) for cell in distinct], np.float64)
        blank = np.array([cell.strip().lower() in MISSING for cell in distinct], np.bool_)
        return readings.reshape(-1, 2)[codes], blank[codes]

    def _survey(self) -> bool | None:
        """Look through the whole column for what settles its convention."""
        suggests_thousands = False
        for cells in self._column.batches():
            if (text := self._split(cells)[1]) is None:
                continue
            if self._kind is NUMBERS:
                text = text.filter(pc.invert(pc.match_substring_regex(text, _PLAIN_BUT_DOUBTFUL)))
            readings, _ = self._read_both_ways(text)
            if (convention := _vote(readings)) is not None:
                return convention
            # 1.234 beside 950, or with a currency sign, is not how a program prints decimals.
            suggests_thousands |= not np.isnan(readings).all()
        if self._kind is DATES or self._delimiter == ";":
            return None
        # Where commas are decimal marks, programs separate cells with something else.
        return False if self._delimiter == "," or not suggests_thousands else None


def read_sample(text: pa.Array, kind: Kind) -> NDArray[np.float64]:
    """Cells under the convention that they suggest, or the American one where they don't."""
    encoded = text.dictionary_encode()
    distinct = encoded.dictionary
    values = kind.cast(pc.if_else(pc.equal(distinct, BLANK), None, distinct), None)
    unread = np.flatnonzero(np.isnan(values))
    readings = np.array([kind.readings(cell) for cell in distinct.take(unread).to_pylist()])
    readings = readings.reshape(-1, 2)
    preferred, other = readings.T[::-1] if _vote(readings) else readings.T
    values[unread] = np.where(np.isnan(preferred), other, preferred)
    values[np.isinf(values)] = np.nan
    return np.asarray(values[encoded.indices.to_numpy()], np.float64)


def _in_doubt(readings: NDArray[np.float64]) -> NDArray[np.bool_]:
    return np.asarray((readings[:, 0] != readings[:, 1]) & ~np.isnan(readings).any(axis=1))


def _vote(readings: NDArray[np.float64]) -> bool | None:
    """The convention of nearly all the cells that fit only one, if there is one."""
    fits = ~np.isnan(readings)
    votes = (fits & ~fits[:, ::-1]).sum(axis=0)
    if votes.any() and votes.max() >= _DECIDING_SHARE * votes.sum():
        return bool(votes.argmax())
    return None
