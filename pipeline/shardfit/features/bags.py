"""The view of a bag: the items that a roll-up gathered, with their weights."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import pyarrow as pa

from shardfit.features.feature import Rows, View
from shardfit.features.hashed import Hashed
from shardfit.features.sparse import Sparse
from shardfit.features.terms import Terms
from shardfit.features.vocabulary import Vocabulary
from shardfit.jit import Floats, Hashes
from shardfit.settings import Role
from shardfit.storage.place import Arrays
from shardfit.tables.values import as_array

_LARGEST = 1e15  # its square fits in 32 bits


class Bag(Hashed):
    """A column for each item. `quantity` adds its positive weights, and `returns` its negative."""

    kind: Literal["bag"]
    column: str
    value: Literal["presence", "count", "quantity", "returns"] = "count"
    scale: Literal["none", "log", "share", "tfidf"] = "none"

    @property
    def reads(self) -> Mapping[str, Role]:
        return {self.column: "bag"}

    def buckets(self, rows: Rows) -> Hashes:
        return self._amounts(rows)[0].hashes

    def load(self, state: Arrays) -> View:
        vocabulary = Vocabulary(state["buckets"], self.hash_bits)
        idf = (np.log((1.0 + state["rows"]) / (1.0 + state["counts"])) + 1).astype(np.float32)

        def view(rows: Rows) -> Sparse:
            items, amounts = self._amounts(rows)
            if self.scale == "tfidf":
                return vocabulary.unit_rows(items, amounts, idf, sublinear=True)
            if self.scale == "log":
                amounts = np.log1p(amounts)
            elif self.scale == "share":
                owners = np.repeat(np.arange(len(rows.table)), np.diff(items.starts))
                amounts = (amounts / np.bincount(owners, amounts)[owners]).astype(np.float32)
            columns = vocabulary.columns(items.hashes)
            known = np.flatnonzero(columns >= 0)
            starts = np.searchsorted(known, items.starts)
            return Sparse(starts, columns[known], amounts[known], vocabulary.width)

        return view

    def _amounts(self, rows: Rows) -> tuple[Terms, Floats]:
        """Each row's distinct items that have an amount, and those amounts."""
        bags = as_array(rows.table[self.column])
        entries = pa.Table.from_struct_array(bags.flatten())
        buckets = Rows(entries).category(["item"]).hashes >> np.uint32(32 - self.hash_bits)
        owners = np.repeat(np.arange(len(bags)), np.asarray(bags.value_lengths()))
        weights = np.ones(len(entries))
        if self.value in ("quantity", "returns"):
            weights = entries["weight"].to_numpy() * (1 if self.value == "quantity" else -1)
        counted = weights > 1 / _LARGEST
        pairs, slots = np.unique((owners << 32 | buckets)[counted], return_inverse=True)
        amounts = np.bincount(slots, weights[counted], len(pairs))
        amounts = np.minimum(amounts, 1 if self.value == "presence" else _LARGEST)
        starts = np.searchsorted(pairs >> 32, np.arange(len(bags) + 1))
        return Terms(starts, pairs.astype(np.uint32)), amounts.astype(np.float32)
