"""The view of a bag: the items that a roll-up gathered, with their weights."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from shardfit.features.feature import Rows, View
from shardfit.features.hashed import Hashed, inverse_frequencies
from shardfit.features.sparse import Sparse
from shardfit.features.terms import Terms
from shardfit.features.vocabulary import Vocabulary
from shardfit.jit import Floats, Hashes
from shardfit.settings import Role
from shardfit.storage.place import Arrays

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
        idf = inverse_frequencies(state)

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
            known = columns >= 0
            return Sparse(
                items.only(known).starts, columns[known], amounts[known], vocabulary.width
            )

        return view

    def _amounts(self, rows: Rows) -> tuple[Terms, Floats]:
        """Each row's distinct items that have an amount, and those amounts."""
        items, slots, weights = rows.bags(self.column, self.hash_bits)
        if self.value in ("presence", "count"):
            amounts = np.bincount(slots).clip(max=1 if self.value == "presence" else _LARGEST)
            return items, amounts.astype(np.float32)
        signed = weights if self.value == "quantity" else -weights
        sums = np.bincount(slots, np.where(signed > 1 / _LARGEST, signed, 0))
        return items.only(sums > 0), sums[sums > 0].clip(max=_LARGEST).astype(np.float32)
