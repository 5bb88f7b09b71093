"""The sparse products against NumPy, and the net's gradients against finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from shardfit.features.sparse import Sparse
from shardfit.models.net_layers import Layers
from shardfit.models.products import add_transposed, descend, multiply, row_slices, to_dense


def sparse_views(random, rows, widths):
    """Views with empty rows and columns, and the dense matrix of them side by side."""
    dense = [random.normal(size=(rows, width)).astype(np.float32) for width in widths]
    dense = [np.where(random.random(part.shape) < 0.3, part, np.nan) for part in dense]
    return list(map(Sparse.from_dense, dense)), np.nan_to_num(np.hstack(dense))


@pytest.mark.parametrize("lanes", [1, 5, 18])
@pytest.mark.parametrize("rows", [0, 1, 40])
def test_products(rows, lanes):
    random = np.random.default_rng(0)
    views, dense = sparse_views(random, rows, [3, 0, 20])
    weights, by_row = (random.normal(size=(n, lanes)).astype(np.float32) for n in (23, rows))
    assert_allclose(multiply(views, weights), dense @ weights, atol=1e-5)

    # A row beyond the end shows a store that is too wide.
    out = np.ones((24, lanes), np.float32)
    add_transposed(views, by_row, out[:23])
    assert_allclose(out, np.vstack([1 + dense.T @ by_row, np.ones(lanes)]), atol=1e-5)


def test_slices_of_rows_spread_out_to_the_whole():
    views, dense = sparse_views(np.random.default_rng(0), 40, [3, 0, 20])
    slices = list(row_slices(views, 16))
    assert [len(dense[some]) for some, _ in slices] == [16, 16, 8]
    assert_allclose(np.vstack([to_dense(sliced) for _, sliced in slices]), dense)


@pytest.mark.parametrize("sizes", [(16, 1), (16, 6, 4, 1)], ids=str)
def test_the_nets_gradients_agree_with_finite_differences(sizes):
    random = np.random.default_rng(0)
    [view], dense = sparse_views(random, 12, [7])
    table = random.normal(size=(7, sizes[0])).astype(np.float32)
    target = random.normal(size=(12, 1)).astype(np.float32)
    layers, gradient = Layers(sizes), Layers(sizes)
    layers.flat[:] = random.normal(0, 0.5, len(layers.flat))

    activations = layers.forward(multiply([view], table))
    slopes = layers.backward(activations, activations[-1] - target, gradient)
    # With a history that stays at 1 and a rate of 1, Adagrad's step is minus the gradient.
    step, history, energies = np.zeros_like(table), np.ones(7, "f4"), np.zeros(12, "f4")
    descend(sizes[0])(view.starts, view.columns, view.values, slopes, energies, 1.0, step, history)

    def loss(parameters):
        table_, flat = np.split(parameters, [table.size])
        outputs = Layers(sizes, flat).forward(dense @ table_.reshape(table.shape))[-1]
        return np.sum((outputs - target) ** 2) / 2

    at = np.concatenate([table.ravel(), layers.flat], dtype=np.float64)
    numeric = [(loss(at + nudge) - loss(at - nudge)) / 2e-6 for nudge in 1e-6 * np.eye(len(at))]
    assert np.count_nonzero(step) > step.size / 4
    assert_allclose(np.append(-step, gradient.flat), numeric, rtol=2e-3, atol=1e-4)
