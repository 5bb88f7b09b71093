"""What a profile gathers from each partition: summaries that merge, and stay bounded in size."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import add
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardfit.inference.roles import ColumnRole
from shardfit.metrics import Numbers
from shardfit.prepare.moments import Moments
from shardfit.prepare.text_steps import Split
from shardfit.report.naming import spell_words
from shardfit.tables.hashing import hash_strings, scramble
from shardfit.tables.ingest import ROW
from shardfit.tables.values import TEXT, as_array, as_category

_SAMPLED_ROWS = 100_000
_SAMPLED_CELLS = 3_000_000
_SAMPLED_TEXTS = 40_000
_VALUES_KEPT = 400_000  # over all columns
_FEWEST_KEPT = 200
_VALUE_LETTERS = 200
_TEXT_LETTERS = 1_000
_LARGEST = 1e90  # the sum of any number of cubes stays finite


class Column(NamedTuple):
    """`detail` is a path's separator, or why the column is unusable."""

    name: str
    role: ColumnRole
    detail: str = ""
    levels: int = 0


Key = tuple[str, int]
"""A column's name, and a level of its path or else 0."""


@dataclass(frozen=True)
class Shape:
    """Moments, with the sum of cubes about the mean."""

    moments: Moments
    cubes: float

    @classmethod
    def of(cls, numbers: Numbers) -> Self:
        moments = Moments.of(numbers)
        gaps = numbers - moments.mean
        return cls(moments, float(np.nansum(gaps * gaps * gaps)))

    def __add__(self, other: Self) -> Self:
        whole, cubes = self.moments + other.moments, 0.0
        for part in (self, other):
            gap = part.moments.mean - whole.mean
            cubes += part.cubes + 3 * gap * part.moments.squares + part.moments.count * gap**3
        return type(self)(whole, cubes)

    @property
    def skew(self) -> float:
        return self.cubes / max(1, self.moments.count) / (self.moments.scale**3 or 1)


@dataclass(frozen=True)
class Tally:
    """By `value`, commonest first: `rows`, and the outcome's `known` rows, `total` and `highest`.

    Once rare values have been dropped for room it is not `whole`, and counts may be a little low.
    """

    table: pa.Table
    whole: bool

    @classmethod
    def of(cls, parts: Sequence[pa.Table], room: int, whole: bool = True) -> Self:
        ways = [("rows", "sum"), ("known", "sum"), ("total", "sum"), ("highest", "max")]
        merged = pa.concat_tables(parts).group_by("value", use_threads=False).aggregate(ways)
        merged = merged.rename_columns({f"{name}_{way}": name for name, way in ways})
        order = pc.sort_indices(merged, [("rows", "descending"), ("value", "ascending")])
        return cls(merged.take(order[:room]), whole and len(merged) <= room)


@dataclass
class Survey:
    """`sample` holds numbers, a text's length, or a category's hash, for the same random rows.

    A text column's tally is of the rows that hold a word, among `texts` rows.
    """

    rows: int
    outcome: Numbers
    texts: int
    missing: Counter[str] = field(default_factory=Counter)
    shapes: dict[str, Shape] = field(default_factory=dict)
    tallies: dict[Key, Tally] = field(default_factory=dict)
    sample: dict[Key, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True)
class Surveyor:
    """The outcome is the target's value or, if it has classes, whether it is the class `focus`."""

    columns: Sequence[Column]
    target: str
    focus: str | None
    rows: int

    def __call__(self, table: pa.Table, partition: int) -> Survey:
        lots = scramble(table[ROW].to_numpy(), seed=7) / 2.0**64 * self.rows
        sampled = lots < min(_SAMPLED_ROWS, _SAMPLED_CELLS // len(self.columns))
        read = lots < self._share(_SAMPLED_TEXTS, "text")
        outcome = self._outcome(table[self.target])
        survey = Survey(len(table), outcome[sampled], int(read.sum()))
        for column in self.columns:
            name, cells = column.name, table[column.name]
            if column.role in ("number", "date"):
                numbers = cells.to_numpy().clip(-_LARGEST, _LARGEST)
            else:
                lengths = pc.utf8_length(pc.utf8_trim_whitespace(cells)).to_numpy()
                numbers = np.where(lengths > 0, lengths, np.nan)
            survey.missing[name] = int(np.isnan(numbers).sum())
            if column.role in ("number", "date", "text"):
                survey.shapes[name], survey.sample[name, 0] = Shape.of(numbers), numbers[sampled]
            if column.role == "text":
                words = _words(cells.filter(read), outcome[read])
                survey.tallies[name, 0] = Tally.of([words], self._values_kept)
            if column.role in ("category", "path"):
                encoded = as_array(cells).dictionary_encode()
                codes = np.asarray(encoded.indices)
                totals = _by_code(codes, outcome, len(encoded.dictionary))
                for level, values in enumerate(_levels(column, encoded.dictionary)):
                    tally = Tally.of([pa.table({"value": values} | totals)], self._values_kept)
                    survey.tallies[name, level] = tally
                    survey.sample[name, level] = hash_strings(values)[codes[sampled]]
        return survey

    def merge(self, parts: list[Survey]) -> Survey:
        first = parts[0]
        tallies = {key: [p.tallies[key] for p in parts] for key in first.tallies}
        return Survey(
            sum(p.rows for p in parts),
            np.concatenate([p.outcome for p in parts]),
            sum(p.texts for p in parts),
            reduce(add, (p.missing for p in parts)),
            {name: reduce(add, (p.shapes[name] for p in parts)) for name in first.shapes},
            {
                key: Tally.of([t.table for t in own], self._values_kept, all(t.whole for t in own))
                for key, own in tallies.items()
            },
            {key: np.concatenate([p.sample[key] for p in parts]) for key in first.sample},
        )

    @property
    def _values_kept(self) -> int:
        return self._share(_VALUES_KEPT, "category", "path", "text")

    def _share(self, room: int, *roles: ColumnRole) -> int:
        sharing = sum(1 + column.levels for column in self.columns if column.role in roles)
        return max(_FEWEST_KEPT, room // max(1, sharing))

    def _outcome(self, cells: pa.ChunkedArray) -> Numbers:
        if self.focus is None:
            return np.asarray(cells).clip(-_LARGEST, _LARGEST)
        encoded = as_array(cells).dictionary_encode()
        classes = as_category(encoded.dictionary).to_numpy(zero_copy_only=False)
        outcomes: Numbers = np.where(classes == "", np.nan, classes == self.focus)
        return outcomes[np.asarray(encoded.indices, np.intp)]


def _levels(column: Column, distinct: pa.Array) -> Iterator[pa.Array]:
    """For each distinct cell: the whole value, and then each level of it."""
    levels = [distinct]
    if column.levels:
        into = tuple(map(str, range(column.levels)))
        split = Split(step="split", column="path", separator=column.detail, into=into)
        levels += split.apply(pa.table({"path": distinct})).values()
    return (as_category(pc.utf8_slice_codeunits(each, 0, _VALUE_LETTERS)) for each in levels)


def _words(cells: pa.ChunkedArray, outcome: Numbers) -> pa.Table:
    texts = pc.utf8_slice_codeunits(cells, 0, _TEXT_LETTERS).to_pylist()
    held = pa.array((set(spell_words(text)) for text in texts), pa.list_(TEXT))
    words, rows = held.flatten().dictionary_encode(), np.asarray(held.value_parent_indices())
    totals = _by_code(np.asarray(words.indices), outcome[rows], len(words.dictionary))
    return pa.table({"value": words.dictionary} | totals)


def _by_code(codes: np.ndarray, outcome: Numbers, count: int) -> dict[str, np.ndarray]:
    known, highest = ~np.isnan(outcome), np.full(count, -np.inf)
    np.maximum.at(highest, codes[known], outcome[known])
    return {
        "rows": np.bincount(codes, minlength=count),
        "known": np.bincount(codes[known], minlength=count),
        "total": np.bincount(codes[known], outcome[known], count).astype(np.float64),
        "highest": highest,
    }
