"""Summaries of rows that are bounded in size, and the same however the rows are partitioned."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardfit.errors import InputError
from shardfit.jit import Packed
from shardfit.metrics import Numbers
from shardfit.tables.hashing import combine, hash_categories, scramble
from shardfit.tables.ingest import ROW

MOST_KEYS = 10_000_000
_SAMPLED_ROWS = 200_000
_FEWEST_SAMPLED = 25  # of each key, however many keys share the sample
_LARGEST = 1e100  # the sum of any number of squares stays finite


def row_keys(table: pa.Table, columns: Sequence[str]) -> Packed:
    """A 64-bit hash of each row's combination of these columns' values."""
    return np.broadcast_to(combine(hash_categories(table[name]) for name in columns), len(table))


def matrix_of(table: pa.Table, columns: Sequence[str]) -> Numbers:
    """These columns of numbers, side by side."""
    numbers = np.array([table[name].to_numpy() for name in columns], np.float64)
    return numbers.clip(-_LARGEST, _LARGEST, out=numbers).reshape(len(columns), len(table)).T


def look_up(keys: Packed, values: Numbers, wanted: Packed, default: float = np.nan) -> Numbers:
    """The value of each wanted key among the sorted `keys`."""
    if not len(keys):
        return np.full(len(wanted), default)
    at = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return np.where(keys[at] == wanted, values[at], default)


def _runs(keys: Packed) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Where each run of equal keys starts, and its length."""
    starts = np.flatnonzero(np.append(len(keys) > 0, keys[1:] != keys[:-1]))
    return starts, np.diff(starts, append=len(keys))


@dataclass(frozen=True)
class Groups:
    """For each key in rising order, its rows and the moments of some columns' known numbers."""

    keys: Packed
    rows: Numbers
    known: Numbers
    sums: Numbers
    squares: Numbers  # about the key's mean
    low: Numbers
    high: Numbers

    @classmethod
    def of(cls, table: pa.Table, by: Sequence[str], columns: Sequence[str] = ()) -> Self:
        values = matrix_of(table, columns)
        known, sums = 1.0 - np.isnan(values), np.nan_to_num(values)
        each_row = row_keys(table, by), np.ones(len(table)), known, sums, 0 * known, values, values
        return cls.merged([cls(*each_row)], by)

    @classmethod
    def merged(cls, parts: Sequence[Self], by: Sequence[str]) -> Self:
        joined = [
            np.concatenate(each) for each in zip(*(vars(p).values() for p in parts), strict=True)
        ]
        order = np.argsort(joined[0], kind="stable")
        whole = cls(*(each[order] for each in joined))
        starts, sizes = _runs(whole.keys)
        if len(starts) > MOST_KEYS:
            raise InputError(
                f"{' and '.join(map(repr, by))} has over {MOST_KEYS:,} distinct values: too many "
                "to store a figure for each. Use a coarser key, such as a slice of it."
            )
        rows, known, sums = (
            np.add.reduceat(x, starts) for x in (whole.rows, whole.known, whole.sums)
        )
        gaps = whole.sums / whole.known.clip(1) - np.repeat(sums / known.clip(1), sizes, axis=0)
        squares = np.add.reduceat(whole.squares + whole.known * gaps**2, starts)
        low, high = np.fmin.reduceat(whole.low, starts), np.fmax.reduceat(whole.high, starts)
        return cls(whole.keys[starts], rows, known, sums, squares, low, high)

    @property
    def means(self) -> Numbers:
        return np.where(self.known > 0, self.sums / self.known.clip(1), np.nan)

    @property
    def deviations(self) -> Numbers:
        return np.where(self.known > 0, np.sqrt(self.squares / self.known.clip(1)), np.nan)


@dataclass(frozen=True)
class Sample:
    """Of each key, the rows whose numbers hash lowest. The keys have equal shares of the room."""

    keys: Packed
    lots: Packed
    values: Numbers

    @classmethod
    def of(cls, table: pa.Table, columns: Sequence[str], by: Sequence[str] = ()) -> Self:
        lots = scramble(table[ROW].to_numpy(), seed=5)
        return cls.merged([cls(row_keys(table, by), lots, matrix_of(table, columns))])

    @classmethod
    def known(cls, table: pa.Table, column: str, by: Sequence[str] = ()) -> Self:
        """A sample of the rows in which a column is not missing."""
        narrow = table.select(list({ROW, column, *by}))
        return cls.of(narrow.filter(~np.isnan(table[column].to_numpy())), [column], by)

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        keys = np.concatenate([part.keys for part in parts])
        lots = np.concatenate([part.lots for part in parts])
        values = np.concatenate([part.values for part in parts])
        order = np.lexsort((lots, keys))
        starts, sizes = _runs(keys[order])
        # A share only shrinks as parts merge, so no row that is dropped would be wanted later.
        share = max(_FEWEST_SAMPLED, _SAMPLED_ROWS // values.shape[1] // max(1, len(starts)))
        kept = order[np.arange(len(order)) - np.repeat(starts, sizes) < share]
        return cls(keys[kept], lots[kept], values[kept])

    def medians(self) -> tuple[Packed, Numbers]:
        """The keys in rising order, and each one's median of a `known` sample."""
        rising = self.values[np.lexsort((self.values[:, 0], self.keys)), 0]
        starts, sizes = _runs(self.keys)
        middles = rising[starts + (sizes - 1) // 2] + rising[starts + sizes // 2]
        return self.keys[starts], middles / 2
