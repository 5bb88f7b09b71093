"""A recipe's row filter: comparisons such as `cost > 0`, `state == 'sold'`, `day < 2026-01-31`."""

import math
import re
from dataclasses import dataclass
from typing import Annotated, Self

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BeforeValidator

from shardfit.settings import Role
from shardfit.tables.dates import date_readings
from shardfit.tables.values import as_category

_COMPARISONS = {
    "==": "equal",
    "!=": "not_equal",
    "<=": "less_equal",
    ">=": "greater_equal",
    "<": "less",
    ">": "greater",
}
_DATE = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d)?)?"
_CONDITION = re.compile(
    rf"""\s*(?P<column>[^=!<>]*[^=!<>\s])\s*(?P<comparison>{"|".join(_COMPARISONS)})\s*
    (?:(?P<quote>['"]?)(?P<date>{_DATE})(?P=quote)
    |(?P<number>[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)|'(?P<single>[^']*)'|"(?P<double>[^"]*)")
    \s*""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Condition:
    """A date's `value` is in days since 1970. One without a time stands for its whole day."""

    column: str
    comparison: str
    value: float | str
    date: str | None = None

    @classmethod
    def parse(cls, written: str) -> Self:
        match = _CONDITION.fullmatch(written)
        if match is None:
            raise ValueError(
                f"{written!r} is not a condition. Write a column, one of {' '.join(_COMPARISONS)}, "
                "and a number or quoted text, or a date such as 2026-01-31."
            )
        if match["date"]:
            if math.isnan(days := date_readings(match["date"])[0]):
                raise ValueError(f"{match['date']} is not a date. Write it as year-month-day.")
            return cls(match["column"], match["comparison"], days, match["date"])
        quoted = match["single"] or match["double"] or ""
        value = float(match["number"]) if match["number"] else quoted
        return cls(match["column"], match["comparison"], value)

    @property
    def role(self) -> Role:
        if self.date:
            return "date"
        return "text" if isinstance(self.value, str) else "number"

    def holds(self, cells: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
        """Where it is true. A missing number differs from everything, and is in no order."""
        if isinstance(self.value, str):
            operands = [as_category(cells), as_category(pa.array([self.value]))[0]]
        else:
            is_whole_day = self.date and ":" not in self.date
            operands = [pc.floor(cells) if is_whole_day else cells, pa.scalar(self.value)]
        return pc.call_function(_COMPARISONS[self.comparison], operands)


def _check_conditions(given: object) -> object:
    conditions = [given] if isinstance(given, str) else given
    for written in conditions if isinstance(conditions, list | tuple) else ():
        Condition.parse(str(written))
    return conditions


Conditions = Annotated[tuple[str, ...], BeforeValidator(_check_conditions)]
