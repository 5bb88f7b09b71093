"""Training on part of a table: the rows that meet conditions, and a seeded share of those."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from shardfit.settings import Role
from shardfit.tables.columns import Columns
from shardfit.tables.conditions import Condition
from shardfit.tables.dates import moments_as_days
from shardfit.tables.hashing import hash_strings, scramble
from shardfit.tables.header import name_key
from shardfit.tables.sources import SourceFile
from shardfit.tables.spelling import DATES, NUMBERS, read_sample
from shardfit.tables.values import TEXT, as_category


@dataclass(frozen=True)
class Selection:
    """Rows that share a value of `key` are sampled together."""

    where: tuple[str, ...] = ()
    share: float | None = None
    seed: int = 0
    key: str | None = None

    def __bool__(self) -> bool:
        return bool(self.where or self.share)

    @property
    def conditions(self) -> list[Condition]:
        return [Condition.parse(written) for written in self.where]

    @property
    def columns(self) -> list[str]:
        return [condition.column for condition in self.conditions]

    def beside(self, columns: Columns) -> Columns:
        """All that has to be read in order to select rows of these columns."""
        return replace(columns, text=(*columns.text, *self.columns))

    def describe(self) -> str:
        sample = f"a sample of {100 * self.share:g}% of " if self.share else ""
        return f"{sample}the rows" + (f" where {' and '.join(self.where)}" if self.where else "")

    def may_be_in(self, file: SourceFile) -> bool:
        """False where the names of a file's folders rule all of its rows out."""
        constants = {name_key(name): pa.array([text], TEXT) for name, text in file.partitions}
        for condition in self.conditions:
            if (cell := constants.get(name_key(condition.column))) is not None:
                if condition.role != "text":
                    cell = pa.array(
                        read_sample(cell, DATES if condition.role == "date" else NUMBERS)
                    )
                if not condition.holds(cell)[0].as_py():
                    return False
        return True

    def rows(
        self, read: Callable[[str, Role], pa.Array], positions: NDArray[np.int64], file: str
    ) -> NDArray[np.bool_]:
        """Which of these rows of a file are chosen. No row's lot depends on its batch."""
        chosen = np.ones(len(positions), bool)
        for condition in self.conditions:
            chosen &= np.asarray(condition.holds(read(condition.column, condition.role)))
        if self.share:
            lots = (
                hash_strings(as_category(read(self.key, "text")))
                if self.key
                else scramble(positions) ^ np.uint64(xxhash.xxh3_64_intdigest(file.encode()))
            )
            # Salted, or the sample would be the same rows as a fold.
            chosen &= scramble(scramble(lots, 11), self.seed) / 2.0**64 < self.share
        return chosen


def may_hold(condition: Condition, extremes: Sequence[Any], has_nulls: bool) -> bool:
    """False where a column's least and greatest values rule a condition out."""
    ends = pa.array(extremes)
    if condition.role == "text":
        # Cells are compared in their canonical form, which may be in another order.
        is_constant = pa.types.is_string(ends.type) and extremes[0] == extremes[1] and not has_nulls
        return not is_constant or bool(condition.holds(ends)[0].as_py())
    if condition.role == "date" and (
        pa.types.is_timestamp(ends.type) or pa.types.is_date(ends.type)
    ):
        low, high = moments_as_days(ends)
    elif condition.role == "number" and isinstance(extremes[0], int | float):
        low, high = map(float, extremes)
    else:
        return True
    if condition.comparison == "!=" or np.isnan(low + high):
        return True
    candidates = pa.array([low, high, np.clip(float(condition.value), low, high)])
    return bool(np.asarray(condition.holds(candidates)).any())
