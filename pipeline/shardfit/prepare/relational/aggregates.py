"""What a group's rows come to, written as `sum(weight)` or `bag(item, quantity)`."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardfit.errors import suggest
from shardfit.prepare.relational.keys import Groups
from shardfit.settings import Role
from shardfit.tables.values import BLANK, as_category

Doubles = NDArray[np.float64]

_CALL = re.compile(r"\s*(\w+)\s*\((.*)\)\s*")


def read_input(table: pa.Table, name: str, role: Role) -> Any:
    return as_category(table[name]) if role == "text" else table[name].to_numpy()


def _is_filled(cells: pa.Array) -> NDArray[np.bool_]:
    return np.asarray(pc.not_equal(cells, BLANK))


def _count(groups: Groups, cells: pa.Array | None = None) -> Doubles:
    return groups.total(np.ones(len(groups.of_row)) if cells is None else _is_filled(cells))


def _distinct(groups: Groups, cells: pa.Array) -> Doubles:
    codes = np.asarray(cells.dictionary_encode().indices)
    pairs = pc.unique(pa.array((groups.of_row << 32 | codes)[_is_filled(cells)]))
    return np.bincount(np.asarray(pairs) >> 32, minlength=groups.count).astype(np.float64)


def _sum(groups: Groups, values: Doubles) -> Doubles:
    return groups.total(np.where(np.isnan(values), 0, values))


def _mean(groups: Groups, values: Doubles) -> Doubles:
    known = groups.total(~np.isnan(values))
    return _sum(groups, values) / np.where(known, known, np.nan)


def _deviation(groups: Groups, values: Doubles) -> Doubles:
    return np.sqrt(_mean(groups, (values - _mean(groups, values)[groups.of_row]) ** 2))


def _extreme(choose: np.ufunc, groups: Groups, values: Doubles) -> Doubles:
    extremes = np.full(groups.count, np.nan)
    choose.at(extremes, groups.of_row, values)
    return extremes


def _first(groups: Groups, cells: pa.Array) -> pa.Array:
    return cells.take(groups.first(_is_filled(cells))).fill_null(BLANK)


def _bag(groups: Groups, items: pa.Array, weights: Doubles | None = None) -> pa.Array:
    rows = np.flatnonzero(_is_filled(items))
    rows = rows[np.argsort(groups.of_row[rows], kind="stable")]
    starts = np.searchsorted(groups.of_row[rows], np.arange(groups.count + 1))
    amounts = np.ones(len(rows)) if weights is None else weights[rows]
    entries = pa.StructArray.from_arrays([items.take(rows), amounts], ["item", "weight"])
    return pa.LargeListArray.from_arrays(starts, entries)


class _Function(NamedTuple):
    compute: Callable[..., Any]
    takes: tuple[Role, ...] = ("number",)
    gives: Role = "number"
    fewest: int = 1


_FUNCTIONS = {
    "count": _Function(_count, ("text",), fewest=0),
    "distinct": _Function(_distinct, ("text",)),
    "sum": _Function(_sum),
    "mean": _Function(_mean),
    "deviation": _Function(_deviation),
    "min": _Function(partial(_extreme, np.fmin)),
    "max": _Function(partial(_extreme, np.fmax)),
    "first": _Function(_first, ("text",), "text"),
    "bag": _Function(_bag, ("text", "number"), "bag"),
}


@dataclass(frozen=True)
class Aggregate:
    """Missing numbers and blank text are passed over."""

    function: _Function
    columns: tuple[str, ...]

    @classmethod
    def parse(cls, written: str) -> Self:
        if (call := _CALL.fullmatch(written)) is None:
            raise ValueError(f"{written!r} is not an aggregate, such as 'sum(COLUMN)'.")
        if (function := _FUNCTIONS.get(call[1])) is None:
            raise ValueError(f"There is no aggregate {call[1]!r}. {suggest(call[1], _FUNCTIONS)}")
        columns = tuple(filter(None, map(str.strip, call[2].split(","))))
        if len(columns) not in (allowed := range(function.fewest, len(function.takes) + 1)):
            counts = " or ".join(map(str, allowed))
            raise ValueError(f"{written!r} names {len(columns)} columns. Give {call[1]} {counts}.")
        return cls(function, columns)

    @property
    def reads(self) -> Mapping[str, Role]:
        return dict(zip(self.columns, self.function.takes, strict=False))

    def of(self, read: Callable[[str, Role], Any], groups: Groups) -> pa.Array:
        """One value for each group. `read` gives a column as `read_input` does."""
        inputs = map(read, self.columns, self.function.takes)
        with np.errstate(over="ignore", invalid="ignore"):
            values = self.function.compute(groups, *inputs)
        if isinstance(values, np.ndarray):
            return pa.array(np.where(np.isfinite(values), values, np.nan))
        return values
