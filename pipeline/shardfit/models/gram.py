"""The products of every pair of columns, from one pass: all that a narrow linear fit needs."""

from collections.abc import Sequence

import numpy as np

from shardfit.features.sparse import Sparse, side_by_side
from shardfit.models.model import Inputs
from shardfit.models.passes import Blocks, Passes
from shardfit.models.products import is_dense, row_slices, to_dense
from shardfit.storage.place import Arrays

_ROWS_AT_A_TIME = 1_024


def grams_of(passes: Passes, inputs: Inputs, width: int) -> np.ndarray:
    """For each problem, the weighted products of the unscaled columns, the target and 1."""

    def sums(blocks: Blocks, given: Arrays) -> Arrays:
        grams = np.zeros((problems, width + 2, width + 2))
        for views, target, weights in blocks:
            last = Sparse.from_dense(np.column_stack([target, np.ones_like(target)]))
            roots = np.sqrt(weights.max(axis=1, keepdims=True), dtype=np.float64)
            gram = _gram([*inputs.select(views), last], roots)
            for lane in np.flatnonzero(weights.any(axis=0)):
                grams[lane] += gram
        return {"grams": grams}

    problems = len(passes.problems)
    return passes.total(sums)["grams"]


def _gram(views: Sequence[Sparse], roots: np.ndarray) -> np.ndarray:
    if not is_dense(views):
        rows = side_by_side(views).multiply(roots).tocsr()
        return np.asarray((rows.T @ rows).toarray())
    gram = np.zeros((sum(view.width for view in views),) * 2)
    for some, sliced in row_slices(views, _ROWS_AT_A_TIME):
        dense = to_dense(sliced) * roots[some]
        gram += dense.T @ dense
    return gram
