"""The view of numeric columns."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple
from typing import Literal

import numpy as np

from shardfit.features.feature import Feature, Rows, View
from shardfit.features.sparse import Sparse
from shardfit.metrics import Numbers as Doubles
from shardfit.prepare.moments import Moments
from shardfit.settings import OneOrMore, Role
from shardfit.storage import Arrays

_LARGEST = 1e100  # the sum of any number of squares stays finite


class Numbers(Feature):
    """Standardised numbers, held to the range that training saw. `log` tames long tails."""

    kind: Literal["numbers"]
    columns: OneOrMore[str]
    log: bool = False

    @property
    def reads(self) -> Mapping[str, Role]:
        return dict.fromkeys(self.columns, "number")

    def summarise(self, rows: Rows) -> Arrays:
        return _store([Moments.of(column) for column in self._values(rows)])

    def merge(self, summaries: Sequence[Arrays]) -> Arrays:
        by_column = zip(*map(_restore, summaries), strict=True)
        return _store([sum(column, Moments()) for column in by_column])

    def finish(self, summary: Arrays) -> Arrays:
        return summary

    def load(self, state: Arrays) -> View:
        mean, scale, low, high = np.array(
            [
                (column.mean, column.scale or 1.0, column.low, column.high)
                if column.count
                else [np.nan] * 4
                for column in _restore(state)
            ]
        ).T
        return lambda rows: Sparse.from_dense((self._values(rows).T.clip(low, high) - mean) / scale)

    def most_columns(self, data_bytes: int) -> int:
        return len(self.columns)

    def _values(self, rows: Rows) -> Doubles:
        values = np.array([rows.table[name].to_numpy() for name in self.columns])
        values = values.clip(-_LARGEST, _LARGEST)
        return np.sign(values) * np.log1p(np.abs(values)) if self.log else values


def _store(columns: list[Moments]) -> Arrays:
    return {"moments": np.array([astuple(column) for column in columns])}


def _restore(arrays: Arrays) -> list[Moments]:
    return [Moments(*column) for column in arrays["moments"]]
