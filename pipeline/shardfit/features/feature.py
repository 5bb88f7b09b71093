"""What every feature view keeps to, and the rows that it is given."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache, reduce
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardfit.features import text
from shardfit.features.sparse import Sparse
from shardfit.features.terms import Terms
from shardfit.jit import Hashes, Packed
from shardfit.settings import Role, Settings
from shardfit.storage.place import Arrays
from shardfit.tables.hashing import combine, hash_categories
from shardfit.tables.values import as_array, as_text


class Rows:
    """A cleaned partition that hashes each column once, however many views use it."""

    def __init__(self, table: pa.Table) -> None:
        self.table = table
        self._words = cache(lambda name, letters: text.words(as_text(table[name]), letters))
        self._bags = cache(lambda name, bits: Bags.of(as_array(table[name]), bits))
        self._values: dict[str, Packed] = {}

    def words(self, columns: Sequence[str], letters: int | None = None) -> Terms:
        """The words of these columns, as if they were one text."""
        return reduce(Terms.followed_by, [self._words(name, letters) for name in columns])

    def category(self, columns: Sequence[str], seed: int = 0) -> Terms:
        """One term a row, for the combination of these columns' values."""
        self._hash_values(columns)
        hashes = combine((self._values[name] for name in columns), seed)
        return Terms(np.arange(len(hashes) + 1), (hashes >> 32).astype(np.uint32))

    def categories(self, crosses: Sequence[Sequence[str]]) -> Hashes:
        """A column of terms for each combination of columns, seeded by its position."""
        self._hash_values([name for cross in crosses for name in cross])
        hashes = [self.category(cross, seed).hashes for seed, cross in enumerate(crosses)]
        return np.array(hashes, np.uint32).reshape(len(crosses), len(self.table)).T

    def bags(self, column: str, bits: int) -> "Bags":
        return self._bags(column, bits)

    def _hash_values(self, names: Sequence[str]) -> None:
        """Columns of one type go end to end, since a call costs more than a short column does."""
        by_type: dict[pa.DataType, dict[str, pa.Array]] = defaultdict(dict)
        for name in names:
            if name not in self._values:
                cells = as_array(self.table[name])
                by_type[cells.type][name] = cells
        for columns in by_type.values():
            hashes = hash_categories(pa.chunked_array(columns.values()))
            self._values |= zip(columns, hashes.reshape(len(columns), len(self.table)), strict=True)


class Bags(NamedTuple):
    """Each row's distinct items, and for every entry of the bags its item there and its weight."""

    items: Terms
    slots: NDArray[np.intp]
    weights: NDArray[np.float64]

    @classmethod
    def of(cls, bags: pa.Array, bits: int) -> Self:
        entries = pa.Table.from_struct_array(bags.flatten())
        buckets = Rows(entries).category(["item"]).hashes >> np.uint32(32 - bits)
        owners = np.repeat(np.arange(len(bags)), np.asarray(bags.value_lengths()))
        pairs, slots = np.unique(owners << 32 | buckets, return_inverse=True)
        starts = np.searchsorted(pairs >> 32, np.arange(len(bags) + 1))
        return cls(Terms(starts, pairs.astype(np.uint32)), slots, entries["weight"].to_numpy())


View = Callable[[Rows], Sparse]


class Feature(Settings):
    """A view of the rows as a matrix, whose state is learned without the target.

    Fitting is a reduction: each block is summarised, summaries are merged, and the last one is
    finished into the state that the run stores.
    """

    @property
    @abstractmethod
    def reads(self) -> Mapping[str, Role]: ...

    @abstractmethod
    def summarise(self, rows: Rows) -> Arrays: ...

    @abstractmethod
    def merge(self, summaries: Sequence[Arrays]) -> Arrays: ...

    @abstractmethod
    def finish(self, summary: Arrays) -> Arrays: ...

    @abstractmethod
    def load(self, state: Arrays) -> View: ...

    @abstractmethod
    def most_columns(self, data_bytes: int) -> int:
        """How wide the view may turn out on so much data, for judging memory beforehand."""


class RefinedFeature(Feature):
    """A view whose finished state is improved by further passes over the training blocks."""

    @property
    @abstractmethod
    def refinements(self) -> int: ...

    @abstractmethod
    def measure(self, state: Arrays, rows: Rows) -> Arrays:
        """A block's part of the sums that the next state is made from."""

    @abstractmethod
    def refine(self, state: Arrays, total: Arrays) -> Arrays: ...
