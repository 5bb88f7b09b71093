"""What every feature view keeps to, and the rows that it is given."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cache, reduce

import numpy as np
import pyarrow as pa

from shardfit.features import text
from shardfit.features.sparse import Sparse
from shardfit.features.terms import Terms
from shardfit.settings import Role, Settings
from shardfit.storage.place import Arrays
from shardfit.tables.hashing import combine, hash_categories
from shardfit.tables.values import as_text


class Rows:
    """A cleaned partition that hashes each column once, however many views use it."""

    def __init__(self, table: pa.Table) -> None:
        self.table = table
        self._words = cache(lambda name, letters: text.words(as_text(table[name]), letters))
        self._values = cache(lambda name: hash_categories(table[name]))

    def words(self, columns: Sequence[str], letters: int | None = None) -> Terms:
        """The words of these columns, as if they were one text."""
        return reduce(Terms.followed_by, [self._words(name, letters) for name in columns])

    def category(self, columns: Sequence[str], seed: int = 0) -> Terms:
        """One term a row, for the combination of these columns' values."""
        hashes = combine(map(self._values, columns), seed)
        return Terms(np.arange(len(hashes) + 1), (hashes >> 32).astype(np.uint32))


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
