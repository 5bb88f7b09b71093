"""The view of numeric columns."""

import re
from collections.abc import Mapping, Sequence
from itertools import combinations_with_replacement
from math import comb
from typing import Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from shardfit.features.feature import Feature, Rows, View
from shardfit.features.sparse import Sparse
from shardfit.metrics import Numbers as Doubles
from shardfit.prepare.moments import Moments
from shardfit.prepare.summaries import matrix_of
from shardfit.settings import OneOrMore, Role
from shardfit.storage.place import Arrays

_LARGEST = 1e18  # its square is finite in single precision
_MOST_TERMS = 5_000
_AS_THEY_ARE = Moments(count=1, mean=0, squares=1, low=-_LARGEST, high=_LARGEST)
_RANGE = re.compile(r"(.*)\{(\d{1,4})\.\.(\d{1,4})\}(.*)")


class Numbers(Feature):
    """Numbers that `scale` standardises and holds to the range that training saw.

    `log` first tames long tails. After the columns come their powers up to `degree`, and with
    `interactions` their products too. `size_{1..3}` stands for three columns.
    """

    kind: Literal["numbers"]
    columns: OneOrMore[str]
    log: bool = False
    scale: bool = True
    degree: int = Field(1, ge=1, le=5)
    interactions: bool = False

    @field_validator("columns")
    @classmethod
    def _expand_ranges(cls, columns: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for written in columns for name in _expand(written))

    @model_validator(mode="after")
    def _check_terms(self) -> Self:
        if self.interactions and self.degree == 1:
            raise ValueError("interactions needs a degree of 2 or more.")
        if self.degree > 1 and (terms := self.most_columns(0)) > _MOST_TERMS:
            raise ValueError(
                f"This makes {terms:,} terms, and {_MOST_TERMS:,} is the most. "
                "Lower the degree, or name fewer columns."
            )
        return self

    @property
    def reads(self) -> Mapping[str, Role]:
        return dict.fromkeys(self.columns, "number")

    @property
    def terms(self) -> list[tuple[str, ...]]:
        """For each column of the view, the columns that it is the product of."""
        return [tuple(self.columns[at] for at in term) for each in self._factors for term in each]

    @property
    def _factors(self) -> list[list[tuple[int, ...]]]:
        positions, degrees = range(len(self.columns)), range(1, self.degree + 1)
        if self.interactions:
            return [list(combinations_with_replacement(positions, degree)) for degree in degrees]
        return [[(at,) * degree for at in positions] for degree in degrees]

    def summarise(self, rows: Rows) -> Arrays:
        return _store([Moments.of(column) for column in self._values(rows).T])

    def merge(self, summaries: Sequence[Arrays]) -> Arrays:
        by_column = zip(*map(_restore, summaries), strict=True)
        return _store([sum(column, Moments()) for column in by_column])

    def finish(self, summary: Arrays) -> Arrays:
        return summary if self.scale else _store([_AS_THEY_ARE] * len(self.columns))

    def load(self, state: Arrays) -> View:
        mean, scale, low, high = np.array(
            [
                (column.mean, column.scale or 1.0, column.low, column.high)
                if column.count
                else [np.nan] * 4
                for column in _restore(state)
            ]
        ).T
        products = [np.array(factors).T for factors in self._factors[1:]]

        def view(rows: Rows) -> Sparse:
            values = self._values(rows)
            values.clip(low, high, out=values)
            values -= mean
            values /= scale
            terms = [values[:, each].prod(axis=1).clip(-_LARGEST, _LARGEST) for each in products]
            return Sparse.from_dense(np.hstack([values, *terms]) if terms else values)

        return view

    def most_columns(self, data_bytes: int) -> int:
        if self.interactions:
            return comb(len(self.columns) + self.degree, self.degree) - 1
        return len(self.columns) * self.degree

    def _values(self, rows: Rows) -> Doubles:
        values = matrix_of(rows.table, self.columns)
        return np.copysign(np.log1p(np.abs(values)), values, out=values) if self.log else values


def _expand(written: str) -> list[str]:
    if (match := _RANGE.fullmatch(written)) is None:
        return [written]
    before, first, last, after = match.groups()
    if int(first) > int(last):
        raise ValueError(f"The range in {written!r} must rise.")
    return [f"{before}{number}{after}" for number in range(int(first), int(last) + 1)]


def _store(columns: list[Moments]) -> Arrays:
    return {"moments": np.array([[*vars(column).values()] for column in columns])}


def _restore(arrays: Arrays) -> list[Moments]:
    return [Moments(*column) for column in arrays["moments"].tolist()]
