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
_CACHED_KEYS = 1_000
_LARGEST = 1e100  # the sum of any number of squares stays finite


def row_keys(table: pa.Table, columns: Sequence[str]) -> Packed:
    """A 64-bit hash of each row's combination of these columns' values."""
    return np.broadcast_to(combine(hash_categories(table[name]) for name in columns), len(table))


def matrix_of(table: pa.Table, columns: Sequence[str]) -> Numbers:
    """These columns of numbers, side by side."""
    numbers = np.array([table[name].to_numpy() for name in columns], np.float64)
    return numbers.clip(-_LARGEST, _LARGEST, out=numbers).reshape(len(columns), len(table)).T


def positions(keys: Packed, wanted: Packed) -> NDArray[np.intp]:
    """Where each wanted key is among the sorted `keys`, or -1."""
    found = np.full(len(wanted), -1)
    if len(keys):
        # Among many keys, searches in rising order find the last one's path still in the cache.
        order = np.argsort(wanted) if len(keys) > _CACHED_KEYS else slice(None)
        rising = wanted[order]
        at = np.searchsorted(keys, rising).clip(max=len(keys) - 1)
        found[order] = np.where(keys[at] == rising, at, -1)
    return found


def values_at(values: Numbers, found: NDArray[np.intp], default: float = np.nan) -> Numbers:
    """The values at these `positions`."""
    return np.where(found < 0, default, values[found] if len(values) else default)


def _lots(table: pa.Table) -> Packed:
    return scramble(table[ROW].to_numpy(), seed=5)


def _runs(keys: Packed) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Where each run of equal keys starts, and its length."""
    starts = np.flatnonzero(np.append(len(keys) > 0, keys[1:] != keys[:-1]))
    return starts, np.diff(starts, append=len(keys))


def _order(keys: Packed, ties: Packed | Numbers) -> NDArray[np.intp]:
    """By key and then by `ties`. NumPy's plain sorts are vectorised, and its `lexsort` is not."""
    by_ties = np.argsort(ties)
    ranks = np.unique(keys[by_ties], return_inverse=True)[1]
    return np.take(by_ties, np.sort(ranks << 32 | np.arange(len(keys))) & 0xFFFFFFFF)


@dataclass(frozen=True)
class Totals:
    """For each key in rising order, its rows and the moments of some columns' known numbers."""

    keys: Packed
    rows: Numbers
    known: Numbers
    sums: Numbers
    squares: Numbers  # about the key's mean
    low: Numbers
    high: Numbers

    @classmethod
    def of(cls, keys: Packed, values: Numbers, by: Sequence[str]) -> Self:
        """`keys` are each row's, from the columns `by`."""
        order = np.argsort(keys)
        values = values[order]
        known, sums = 1.0 - np.isnan(values), np.nan_to_num(values)
        each_row = keys[order], np.ones(len(keys)), known, sums, 0 * known, values, values
        return cls._added_up(cls(*each_row), by)

    @classmethod
    def merged(cls, parts: Sequence[Self], by: Sequence[str]) -> Self:
        order = np.argsort(np.concatenate([part.keys for part in parts]), kind="stable")
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        return cls._added_up(cls(*(np.concatenate(each)[order] for each in fields)), by)

    @classmethod
    def _added_up(cls, whole: Self, by: Sequence[str]) -> Self:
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
    room: int

    @classmethod
    def of(cls, table: pa.Table, columns: Sequence[str]) -> Self:
        values, room = matrix_of(table, columns), _SAMPLED_ROWS // len(columns)
        return cls.merged([cls(row_keys(table, ()), _lots(table), values, room)])

    @classmethod
    def known(
        cls, table: pa.Table, column: str, keys: Packed | None = None, room: int | None = None
    ) -> Self:
        """A sample of the rows in which a column is not missing."""
        keys, values = row_keys(table, ()) if keys is None else keys, matrix_of(table, [column])
        known = ~np.isnan(values[:, 0])
        whole = cls(keys[known], _lots(table)[known], values[known], room or _SAMPLED_ROWS)
        return cls.merged([whole])

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        keys = np.concatenate([part.keys for part in parts])
        lots = np.concatenate([part.lots for part in parts])
        values = np.concatenate([part.values for part in parts])
        order, room = _order(keys, lots), parts[0].room
        starts, sizes = _runs(keys[order])
        # A share only shrinks as parts merge, so no row that is dropped would be wanted later.
        share = max(_FEWEST_SAMPLED, room // max(1, len(starts)))
        kept = order[np.arange(len(order)) - np.repeat(starts, sizes) < share]
        return cls(keys[kept], lots[kept], values[kept], room)

    def medians(self) -> tuple[Packed, Numbers]:
        """The keys in rising order, and each one's median of a `known` sample."""
        rising = self.values[_order(self.keys, self.values[:, 0]), 0]
        starts, sizes = _runs(self.keys)
        middles = rising[starts + (sizes - 1) // 2] + rising[starts + sizes // 2]
        return self.keys[starts], middles / 2
