"""Products of sparse rows with a narrow dense matrix: the hot loops of ridge and the nets.

Each kernel is compiled for its width. It works on the rows that `starts` spans, so a slice of
`starts` is a batch. Time goes on fetching weights, so rows of weights are asked for ahead of use.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardfit.features.sparse import Sparse, split_by_view
from shardfit.jit import (
    ByteMatrix,
    Float,
    Floats,
    Indices,
    Int,
    Matrix,
    Offsets,
    OutFloats,
    OutMatrix,
    inline,
    kernel,
    span,
)
from shardfit.models.lanes import add_scaled, load, prefetch, store

_AHEAD = 16  # entries between asking for a row of weights and using it
_DENSE_SHARE = 0.05  # from this share of entries on, code for dense rows is the faster


def aligned_zeros(rows: int, width: int) -> OutMatrix:
    """A matrix that starts on a cache line, so that no row touches more lines than it must."""
    spare = np.zeros(rows * width + 16, np.float32)
    first = -spare.ctypes.data % 64 // 4
    return spare[first : first + rows * width].reshape(rows, width)


def multiply(views: Sequence[Sparse], weights: Matrix) -> OutMatrix:
    """`X @ weights`, where X is the views side by side."""
    out = np.zeros((views[0].rows, weights.shape[1]), np.float32)
    for view, part in zip(views, split_by_view(weights, views), strict=True):
        gather(weights.shape[1])(view.starts, view.columns, view.values, part, out)
    return out


def add_transposed(views: Sequence[Sparse], by_row: Matrix, out: OutMatrix) -> None:
    """`out += X.T @ by_row`, where X is the views side by side."""
    for view, part in zip(views, split_by_view(out, views), strict=True):
        scatter(out.shape[1])(view.starts, view.columns, view.values, by_row, part)


def add_moments(
    views: Sequence[Sparse], by_row: Matrix, sums: OutMatrix, squares: OutMatrix
) -> None:
    """`sums += X.T @ by_row` and `squares += (X * X).T @ by_row`, in one sweep."""
    parts = zip(views, split_by_view(sums, views), split_by_view(squares, views), strict=True)
    for view, *outs in parts:
        scatter_moments(sums.shape[1])(view.starts, view.columns, view.values, by_row, *outs)


def row_slices(views: Sequence[Sparse], rows: int) -> Iterator[tuple[slice, list[Sparse]]]:
    """The views so many rows at a time, without copying their entries."""

    def cut(view: Sparse, start: int) -> Sparse:
        starts = view.starts[start : start + rows + 1]
        own = slice(starts[0], starts[-1])
        return Sparse(starts - starts[0], view.columns[own], view.values[own], view.width)

    for start in range(0, views[0].rows, rows):
        yield slice(start, start + rows), [cut(view, start) for view in views]


def is_dense(views: Sequence[Sparse]) -> bool:
    cells = sum(view.rows * view.width for view in views)
    return sum(len(view.values) for view in views) > _DENSE_SHARE * cells


def to_dense(views: Sequence[Sparse], absent: float = 0) -> OutMatrix:
    """The views side by side."""
    dense = np.full((views[0].rows, sum(view.width for view in views)), absent, np.float32)
    first = 0
    for view in views:
        _spread(view.starts, view.columns, view.values, first, dense)
        first += view.width
    return dense


@kernel
def _spread(starts: Offsets, columns: Indices, values: Floats, first: Int, out: OutMatrix) -> None:
    for row in range(len(out)):
        for at in span(starts, row):
            out[row, np.uint64(first + columns[at])] = values[at]


@inline
def _column_ahead(columns: Indices, at: Any) -> Any:
    return columns[min(at + np.uint64(_AHEAD), np.uint64(len(columns) - 1))]


@cache
def gather(width: int, quantised: bool = False) -> Callable[..., None]:
    """`out += X @ weights`, for float32 weights or for quantised int8 ones."""

    def gather_rows(
        starts: Offsets, columns: Indices, values: Floats, weights: NDArray[Any], out: OutMatrix
    ) -> None:
        for row in range(len(starts) - 1):
            total = load(out, row, width)
            for at in span(starts, row):
                if width > 1:
                    prefetch(weights, _column_ahead(columns, at), width)
                total = add_scaled(total, values[at], load(weights, columns[at], width))
            store(out, row, total)

    gather_rows.__annotations__["weights"] = ByteMatrix if quantised else Matrix
    return kernel(gather_rows, f"{width}_{quantised}")


@cache
def scatter(width: int) -> Callable[..., None]:
    """`out += X.T @ by_row`."""

    def scatter_rows(
        starts: Offsets, columns: Indices, values: Floats, by_row: Matrix, out: OutMatrix
    ) -> None:
        for row in range(len(starts) - 1):
            lanes = load(by_row, row, width)
            for at in span(starts, row):
                if width > 1:
                    prefetch(out, _column_ahead(columns, at), width)
                column = columns[at]
                store(out, column, add_scaled(load(out, column, width), values[at], lanes))

    return kernel(scatter_rows, str(width))


@cache
def scatter_moments(width: int) -> Callable[..., None]:
    def scatter_moments_of_rows(
        starts: Offsets,
        columns: Indices,
        values: Floats,
        by_row: Matrix,
        sums: OutMatrix,
        squares: OutMatrix,
    ) -> None:
        for row in range(len(starts) - 1):
            lanes = load(by_row, row, width)
            for at in span(starts, row):
                if width > 1:
                    prefetch(sums, _column_ahead(columns, at), width)
                    prefetch(squares, _column_ahead(columns, at), width)
                column, value = columns[at], values[at]
                store(sums, column, add_scaled(load(sums, column, width), value, lanes))
                square = value * value
                store(squares, column, add_scaled(load(squares, column, width), square, lanes))

    return kernel(scatter_moments_of_rows, str(width))


@cache
def descend(width: int) -> Callable[..., None]:
    """An Adagrad step on the rows of `weights` that a batch touches, with one history per column.

    `gradients` are those of the loss for `X @ weights`, and `energies` their rows' mean squares.
    """

    def descend_rows(
        starts: Offsets,
        columns: Indices,
        values: Floats,
        gradients: Matrix,
        energies: Floats,
        rate: Float,
        weights: OutMatrix,
        history: OutFloats,
    ) -> None:
        for row in range(len(starts) - 1):
            lanes, energy = load(gradients, row, width), energies[row]
            for at in span(starts, row):
                prefetch(weights, _column_ahead(columns, at), width)
                column, value = np.uint32(columns[at]), values[at]
                history[column] += value * value * energy
                step = -rate * value / np.sqrt(history[column])
                store(weights, column, add_scaled(load(weights, column, width), step, lanes))

    return kernel(descend_rows, str(width))
