"""A recipe's row filter: comparisons such as `cost > 0` or `state == 'sold'`."""

import re
from dataclasses import dataclass
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from shardfit.prepare.step import Column
from shardfit.settings import Role
from shardfit.tables.values import as_category

_COMPARISONS = {
    "==": "equal",
    "!=": "not_equal",
    "<=": "less_equal",
    ">=": "greater_equal",
    "<": "less",
    ">": "greater",
}
_CONDITION = re.compile(
    rf"""\s*(?P<column>[^=!<>]*[^=!<>\s])\s*(?P<comparison>{"|".join(_COMPARISONS)})\s*
    (?:(?P<number>[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)|'(?P<single>[^']*)'|"(?P<double>[^"]*)")
    \s*""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Condition:
    column: str
    comparison: str
    value: float | str

    @classmethod
    def parse(cls, written: str) -> Self:
        match = _CONDITION.fullmatch(written)
        if match is None:
            raise ValueError(
                f"{written!r} is not a condition. Write a column, one of {' '.join(_COMPARISONS)}, "
                "and a number or quoted text."
            )
        quoted = match["single"] or match["double"] or ""
        value = float(match["number"]) if match["number"] else quoted
        return cls(match["column"], match["comparison"], value)

    @property
    def role(self) -> Role:
        return "text" if isinstance(self.value, str) else "number"

    def holds(self, cells: Column) -> Column:
        """Where it is true. A missing number differs from everything, and is in no order."""
        if isinstance(self.value, str):
            operands = [as_category(cells), as_category(pa.array([self.value]))[0]]
        else:
            operands = [cells, pa.scalar(self.value)]
        return pc.call_function(_COMPARISONS[self.comparison], operands)
