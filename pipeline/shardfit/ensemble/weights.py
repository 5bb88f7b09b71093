"""A blend's weights, and the two ways to fit them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from shardfit.metrics import Numbers

# As if this many rows had favoured a plain mean: it decides only where real rows are few.
_PRIOR_ROWS = 1.0
_NEGLIGIBLE = 1e-3


@dataclass(frozen=True)
class Blend:
    """Weights for the models' predictions, on the scale that they share.

    `threshold` is the probability from which the last of two classes is chosen.
    """

    weights: dict[str, float]
    intercept: float = 0.0
    threshold: float | None = None

    def __call__(self, predictions: Mapping[str, Numbers]) -> Numbers:
        weighted = [weight * predictions[name] for name, weight in self.weights.items() if weight]
        return sum(weighted, np.full_like(next(iter(predictions.values())), self.intercept))


def least_squares_weights(
    names: list[str], predictions: Numbers, truth: Numbers, weights: Numbers
) -> Blend:
    """Non-negative weights and an intercept. They needn't add up to 1, so useless models get 0."""
    from scipy.optimize import nnls

    columns = np.column_stack([predictions, truth])
    means = weights @ columns / (weights.sum() + _PRIOR_ROWS)
    gram = (columns - means).T * weights @ (columns - means)
    root = np.linalg.cholesky(gram[:-1, :-1] + _PRIOR_ROWS * np.eye(len(names)))
    shares = nnls(root.T, np.linalg.solve(root, gram[:-1, -1] + _PRIOR_ROWS / len(names)))[0]
    intercept = float(means[-1] - shares @ means[:-1])
    return Blend(dict(zip(names, shares.tolist(), strict=True)), intercept)


def convex_weights(
    names: list[str], probabilities: Numbers, truth: Numbers, weights: Numbers
) -> Blend:
    """The mixture with the least log loss, from each model's probability of the true class."""
    from scipy.optimize import minimize

    total = weights.sum() + _PRIOR_ROWS

    def loss(shares: Numbers) -> tuple[float, Numbers]:
        """Adding the shares' sum puts the least value where that sum is 1, with no constraint."""
        mixed = probabilities @ shares + 1e-300
        value = shares.sum() - weights @ np.log(mixed) / total
        return value, 1 - (weights / mixed) @ probabilities / total

    even = np.full(len(names), 1 / len(names))
    shares = minimize(loss, even, jac=True, bounds=[(1e-9, None)] * len(names)).x
    shares[shares < _NEGLIGIBLE * shares.sum()] = 0
    return Blend(dict(zip(names, (shares / shares.sum()).tolist(), strict=True)))
