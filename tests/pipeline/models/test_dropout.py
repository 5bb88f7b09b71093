import numpy as np
from numpy.testing import assert_allclose

from shardfit.models.net_layers import Layers


def test_gradients_under_dropout_match_differences():
    random, sizes = np.random.default_rng(0), (6, 4, 3)
    count = len(Layers(sizes).flat)
    layers, gradient = Layers(sizes, random.normal(size=count)), Layers(sizes, np.zeros(count))
    sums, slopes = random.normal(size=(5, 6)), random.normal(size=(5, 3))
    kept = (random.random(sums.shape) > 0.4) / 0.6

    def differences(values):
        found = np.zeros(values.shape)
        for at in np.ndindex(values.shape):
            for step in (1e-6, -1e-6):
                values[at] += step
                found[at] += np.vdot(layers.forward(sums, kept)[-1], slopes) / step / 2
                values[at] -= step
        return found

    at_sums = layers.backward(layers.forward(sums, kept), slopes, gradient, kept)
    assert_allclose(at_sums, differences(sums), atol=1e-6)
    assert_allclose(gradient.flat, differences(layers.flat), atol=1e-6)
