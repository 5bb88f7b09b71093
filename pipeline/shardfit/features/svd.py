"""A text's TF-IDF in a few dense columns: a truncated SVD, by subspace iteration over blocks."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from shardfit.features.feature import RefinedFeature, Rows, View
from shardfit.features.hashed import NgramRange, Words
from shardfit.features.sparse import Sparse, side_by_side
from shardfit.settings import OneOrMore, Role
from shardfit.storage.place import Arrays

_SPARE_DIRECTIONS = 10  # without them, the last components would converge slowly


class Svd(RefinedFeature):
    """The leading `components` of some columns' word TF-IDF. Each of `passes` sharpens them."""

    kind: Literal["svd"]
    columns: OneOrMore[str]
    ngrams: NgramRange = (1, 1)
    letters: int | None = Field(None, ge=1)
    min_rows: int = Field(2, ge=1)
    max_columns: int = Field(30_000, ge=1)
    components: int = Field(32, ge=1, le=1_000)
    passes: int = Field(3, ge=1, le=100)

    @property
    def _words(self) -> Words:
        shared = {key: value for key, value in self if key in Words.model_fields}
        return Words.model_validate(shared | {"kind": "words"})

    @property
    def reads(self) -> Mapping[str, Role]:
        return dict.fromkeys(self.columns, "text")

    @property
    def refinements(self) -> int:
        return self.passes

    def summarise(self, rows: Rows) -> Arrays:
        return self._words.summarise(rows)

    def merge(self, summaries: Sequence[Arrays]) -> Arrays:
        return self._words.merge(summaries)

    def finish(self, summary: Arrays) -> Arrays:
        state = self._words.finish(summary)
        shape = len(state["buckets"]), self.components + _SPARE_DIRECTIONS
        return state | {"basis": np.random.default_rng(0).standard_normal(shape, np.float32)}

    def measure(self, state: Arrays, rows: Rows) -> Arrays:
        tfidf = side_by_side([self._words.load(state)(rows)])
        return {"product": tfidf.T @ (tfidf @ state["basis"])}

    def refine(self, state: Arrays, total: Arrays) -> Arrays:
        basis = np.zeros_like(state["basis"])
        if len(basis):
            directions, sizes, _ = np.linalg.svd(total["product"].astype("f8"), full_matrices=False)
            # Directions past the text's rank are rounding noise, and signs are arbitrary.
            signs = np.sign(np.sum(directions**3, axis=0)) * (sizes > 1e-6 * sizes[0])
            basis[:, : len(sizes)] = directions * signs
        return state | {"basis": basis}

    def load(self, state: Arrays) -> View:
        tfidf, basis = self._words.load(state), state["basis"][:, : self.components].copy()
        return lambda rows: Sparse.from_dense(side_by_side([tfidf(rows)]) @ basis)

    def most_columns(self, data_bytes: int) -> int:
        return self.components
