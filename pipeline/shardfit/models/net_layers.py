"""The dense layers of a net: small enough for NumPy and BLAS, a batch at a time."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from shardfit.jit import Float as Scalar
from shardfit.jit import Floats, Matrix, OutFloats, kernel

_FIRST_BIAS = 0.01  # the sparse layer starts at zero, and its units must start alive
_MOMENTUM, _MEMORY, _EPSILON = np.float32(0.9), np.float32(0.999), np.float32(1e-6)


class Layers:
    """Rectified layers of these `sizes`, whose parameters are views of one flat array.

    The first size is the sparse layer's, of which only the bias is here.
    """

    def __init__(self, sizes: Sequence[int], flat: np.ndarray | None = None) -> None:
        shapes = [(1, sizes[0])]
        for fan_in, fan_out in pairwise(sizes):
            shapes += [(fan_in, fan_out), (1, fan_out)]
        ends = list(accumulate(rows * columns for rows, columns in shapes))
        self.flat = np.zeros(ends[-1], np.float32) if flat is None else flat
        pieces = zip(np.split(self.flat, ends[:-1]), shapes, strict=True)
        self.first_bias, *rest = (piece.reshape(shape) for piece, shape in pieces)
        self.weights, self.biases = rest[::2], rest[1::2]

    def randomise(self, random: np.random.Generator) -> None:
        self.first_bias[:] = _FIRST_BIAS * random.uniform(-0.5, 1.5, self.first_bias.shape)
        for weights in self.weights:
            gain = 1 if weights is self.weights[-1] else 2
            weights[:] = random.normal(0, np.sqrt(gain / len(weights)), weights.shape)

    def forward(self, sparse_sums: Matrix, kept: Matrix | None = None) -> list[Matrix]:
        """Every layer's activations; the last are the outputs. `kept` is dropout's factors."""
        activations = [sparse_sums + self.first_bias]
        if kept is not None:
            activations[0] *= kept
        for weights, bias in zip(self.weights, self.biases, strict=True):
            rectified = np.maximum(activations[-1], 0, out=activations[-1])
            activations.append(rectified @ weights + bias)
        return activations

    def backward(
        self,
        activations: list[Matrix],
        slopes: Matrix,
        gradient: "Layers",
        kept: Matrix | None = None,
    ) -> Matrix:
        """Fill `gradient` from the slopes at the outputs; return those at the sparse sums."""
        for layer in reversed(range(len(self.weights))):
            np.matmul(activations[layer].T, slopes, out=gradient.weights[layer])
            slopes.sum(axis=0, out=gradient.biases[layer][0])
            slopes = slopes @ self.weights[layer].T
            slopes *= activations[layer] > 0
        if kept is not None:
            slopes *= kept
        slopes.sum(axis=0, out=gradient.first_bias[0])
        return slopes


def adam_step(
    parameters: OutFloats, gradient: Floats, moments: np.ndarray, rate: float, step: int
) -> None:
    corrected = rate * np.sqrt(1 - float(_MEMORY) ** step) / (1 - float(_MOMENTUM) ** step)
    _adam(parameters, gradient, moments[0], moments[1], corrected)


@kernel
def _adam(
    parameters: OutFloats, gradient: Floats, mean: OutFloats, square: OutFloats, rate: Scalar
) -> None:
    one, tiny = np.float32(1), np.float32(1e-30)
    for at in range(len(parameters)):
        # The tiny term keeps a dead unit's moments from becoming denormal, which is slow.
        mean[at] = _MOMENTUM * mean[at] + (one - _MOMENTUM) * gradient[at] + tiny
        square[at] = _MEMORY * square[at] + (one - _MEMORY) * gradient[at] ** 2 + tiny
        parameters[at] -= rate * mean[at] / (np.sqrt(square[at]) + _EPSILON)
