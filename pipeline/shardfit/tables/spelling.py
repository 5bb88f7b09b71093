"""Reading a column of numbers or dates, some of whose cells can be read in two ways."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardfit.errors import InputError
from shardfit.tables.dates import cast_dates, date_readings, moments_as_days
from shardfit.tables.numbers import cast_numbers, number_readings
from shardfit.tables.values import BLANK, Cells, as_array, as_text, contains, string_buffers

MISSING = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "none"])
"""What programs write in place of a number or a date that they lack."""
# A few mistyped cells don't outvote a column.
_DECIDING_SHARE = 0.9
_SAMPLE_CELLS = 100
_VOTERS = 20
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


class NeedsSurvey(Exception):
    """The cells in hand have two readings, and the rest of their column may tell which is meant."""


class ValueReader:
    """Reads one column, batch by batch, under one convention.

    Unless `convention` is given, the first cells that fit only one of the two settle
    it. A cell that fits only the other is still read. `place` names a row's cell in messages.
    """

    def __init__(
        self,
        kind: Kind,
        place: Callable[[int], str],
        convention: bool | None,
        delimiter: str | None,
    ) -> None:
        self._kind = kind
        self._place = place
        self._convention = convention
        self._delimiter = delimiter
        self._is_surveyed = self._suggests_thousands = False
        self.unreadable = 0

    def read(self, cells: Cells, first_row: int) -> NDArray[np.float64]:
        values, text = self._split(cells)
        if text is not None:
            parsed = self._parse(text, first_row)
            values = parsed if values is None else np.where(np.isnan(values), parsed, values)
        assert values is not None
        if (infinite := np.isinf(values)).any():
            self.unreadable += int(np.count_nonzero(infinite))
            return np.where(infinite, np.nan, values)
        return values

    def _split(self, cells: Cells) -> tuple[NDArray[np.float64] | None, pa.Array | None]:
        """The cells that are values already, and those that have to be parsed."""
        if isinstance(cells, list):
            if self._kind is DATES:
                return None, as_text(cells)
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
        return None, as_text(array)

    def _parse(self, text: pa.Array, first_row: int) -> NDArray[np.float64]:
        is_open = self._convention is None and self._kind is NUMBERS and self._delimiter == ","
        if is_open and contains(text, ".") and not contains(text, ","):
            self._convention = False
        values, rows = _cast(text, self._kind, self._convention)
        if not rows.size:
            return values
        rest = text.take(rows)
        if self._convention is None:
            self._convention = self._settle(rest, first_row + rows)
            if self._convention is not None:
                return self._parse(text, first_row)
        readings, blank = _read_both_ways(rest, self._kind)
        values[rows] = _preferring(readings, self._convention)
        self.unreadable += int(np.count_nonzero(np.isnan(values[rows]) & ~blank))
        return values

    def _settle(self, unread: pa.Array, rows: NDArray[np.intp]) -> bool | None:
        """The column's convention, or None while none of its cells has needed one."""
        # A few cells nearly always decide, which spares a clean column the slow parser.
        for cells in (unread[:_SAMPLE_CELLS], unread):
            readings, _ = _read_both_ways(cells, self._kind)
            if (convention := _vote(readings)) is not None:
                return convention
            if (doubtful := np.flatnonzero(_in_doubt(readings))).size:
                if not self._is_surveyed:
                    raise NeedsSurvey
                raise InputError(
                    f"{self._place(int(rows[doubtful[0]]))}: {cells[doubtful[0]].as_py()!r} "
                    f"{self._kind.question} under [read] in the recipe."
                )
        return None

    def survey(self, cells: Cells) -> bool:
        """Look through the column's next cells, and tell whether they settle its convention."""
        if (text := self._split(cells)[1]) is not None:
            readings, _ = _read_both_ways(_telling(text, self._kind), self._kind)
            self._convention = _vote(readings)
            # 1.234 beside 950, or with a currency sign, is not how a program prints decimals.
            self._suggests_thousands |= not np.isnan(readings).all()
        return self._convention is not None

    def end_survey(self) -> None:
        """No cell of the column has settled its convention."""
        self._is_surveyed = True
        # Where commas are decimal marks, programs separate cells with something else.
        is_plain = self._delimiter != ";" and not self._suggests_thousands
        if self._kind is NUMBERS and (self._delimiter == "," or is_plain):
            self._convention = False


def read_sample(text: pa.Array, kind: Kind) -> NDArray[np.float64]:
    """Cells under the convention that they suggest, or the American one where they don't."""
    values, rows = _cast(text, kind, None)
    if rows.size:
        distinct = text.take(rows).unique()
        spread = distinct[:: len(distinct) // _VOTERS + 1]
        if (convention := _vote(_read_both_ways(spread, kind)[0])) is None:
            convention = bool(_vote(_read_both_ways(_telling(distinct, kind), kind)[0]))
        values, rows = _cast(text, kind, convention)
        values[rows] = _preferring(_read_both_ways(text.take(rows), kind)[0], convention)
    return np.where(np.isinf(values), np.nan, values)


def _cast(
    text: pa.Array, kind: Kind, convention: bool | None
) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """The values that can be read at array speed, and the rows of the other filled cells."""
    offsets, _ = string_buffers(text)
    filled = offsets[1:] > offsets[:-1]
    if not filled.all():
        text = pc.if_else(pc.equal(text, BLANK), None, text)
    values = kind.cast(text, convention)
    return values, (np.isnan(values) & filled).nonzero()[0]


def _read_both_ways(text: pa.Array, kind: Kind) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Each cell's two readings, and whether it is blank. Each distinct cell is parsed once."""
    encoded = text.dictionary_encode()
    distinct, codes = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    readings = np.array([kind.readings(cell) for cell in distinct], np.float64)
    blank = np.array([cell.strip().lower() in MISSING for cell in distinct], np.bool_)
    return readings.reshape(-1, 2)[codes], blank[codes]


def _telling(text: pa.Array, kind: Kind) -> pa.Array:
    """Without the many cells like 1.234, which could not settle a convention."""
    if kind is DATES:
        return text
    return text.filter(pc.invert(pc.match_substring_regex(text, _PLAIN_BUT_DOUBTFUL)))


def _preferring(readings: NDArray[np.float64], convention: bool | None) -> NDArray[np.float64]:
    preferred, other = readings.T[::-1] if convention else readings.T
    return np.asarray(np.where(np.isnan(preferred), other, preferred))


def _in_doubt(readings: NDArray[np.float64]) -> NDArray[np.bool_]:
    return np.asarray((readings[:, 0] != readings[:, 1]) & ~np.isnan(readings).any(axis=1))


def _vote(readings: NDArray[np.float64]) -> bool | None:
    """The convention of nearly all the cells that fit only one, if there is one."""
    fits = ~np.isnan(readings)
    votes = (fits & ~fits[:, ::-1]).sum(axis=0)
    if votes.any() and votes.max() >= _DECIDING_SHARE * votes.sum():
        return bool(votes.argmax())
    return None
