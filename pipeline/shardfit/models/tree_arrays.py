"""Decision trees as plain arrays, and predicting from them without the library that grew them."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from shardfit.features.sparse import Sparse, side_by_side
from shardfit.jit import Floats, Indices, Matrix, Offsets, OutFloats, OutMatrix, kernel, span
from shardfit.storage.place import Arrays


class Tree(NamedTuple):
    """Nodes from the root on. A row goes left if its value in the column is at most the threshold.

    A leaf has no `left` (-1), and adds its row of `values` to the outputs from `first_output` on.
    """

    column: np.ndarray
    threshold: np.ndarray
    left: np.ndarray
    right: np.ndarray
    values: np.ndarray
    first_output: int = 0


def pack(trees: Sequence[Tree]) -> Arrays:
    """All the trees' nodes in one set of arrays. Only leaves keep their values."""
    roots = [0, *accumulate(len(tree.left) for tree in trees)][:-1]
    is_leaf = np.concatenate([tree.left < 0 for tree in trees])
    shifts = np.repeat(roots, [len(tree.left) for tree in trees])
    exact = np.concatenate([tree.threshold for tree in trees])
    # Rounded down, a threshold parts single-precision values just as it did before.
    rounded = exact.astype(np.float32)
    rounded = np.where(rounded > exact, np.nextafter(rounded, np.float32(-np.inf)), rounded)
    integers = {
        "roots": np.array(roots),
        "first_outputs": np.array([tree.first_output for tree in trees]),
        "column": np.where(is_leaf, -1, np.concatenate([tree.column for tree in trees])),
        # In a leaf, this is the row of its values.
        "left": np.where(
            is_leaf, np.cumsum(is_leaf) - 1, np.concatenate([t.left for t in trees]) + shifts
        ),
        "right": np.concatenate([tree.right for tree in trees]) + shifts,
    }
    values = np.vstack([tree.values[tree.left < 0] for tree in trees], dtype=np.float32)
    packed = {name: array.astype(np.int32) for name, array in integers.items()}
    return packed | {"threshold": rounded, "values": values}


def sum_leaves(packed: Arrays, inputs: Sequence[Sparse], outputs: int) -> OutMatrix:
    """For each row, the sum of the leaves that it reaches. An absent entry is 0."""
    rows = side_by_side(inputs)
    out = np.zeros((rows.shape[0], outputs), np.float32)
    names = "roots", "first_outputs", "column", "threshold", "left", "right", "values"
    starts, columns = rows.indptr.astype(np.int64), rows.indices.astype(np.int32, copy=False)
    dense = np.zeros(rows.shape[1], np.float32)
    _walk(starts, columns, rows.data, dense, out, *(packed[name] for name in names))
    return out


@kernel
def _walk(
    starts: Offsets,
    columns: Indices,
    entries: Floats,
    dense: OutFloats,
    out: OutMatrix,
    roots: Indices,
    first_outputs: Indices,
    column: Indices,
    threshold: Floats,
    left: Indices,
    right: Indices,
    values: Matrix,
) -> None:
    # A row is spread out once for all the trees, so that no node has to search it.
    for row in range(len(out)):
        for at in span(starts, row):
            dense[columns[at]] = entries[at]
        for tree in range(len(roots)):
            node = roots[tree]
            while column[node] >= 0:
                node = left[node] if dense[column[node]] <= threshold[node] else right[node]
            for output in range(values.shape[1]):
                out[row, first_outputs[tree] + output] += values[left[node], output]
        for at in span(starts, row):
            dense[columns[at]] = 0
