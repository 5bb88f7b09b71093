"""Cheap guesses at the inverse of a Hessian, which spare conjugate gradients most of their passes.

Both treat the columns as if they were centred, which frees them from the intercept.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from shardfit.models.losses import Array

Preconditioner = Callable[[Array], Array]

_ROUNDING = 1e-9


def by_diagonal(sums: Array, squares: Array, curvatures: Array, penalty: Array) -> Preconditioner:
    """From the columns' `sums` and `squares`, weighted by curvature. It overwrites both."""
    total = (curvatures[:, None] + 1e-6).astype(np.float32)
    means = np.divide(sums, total, out=sums)
    diagonal = np.subtract(squares, means * means * total, out=squares)
    np.maximum(diagonal, 0, out=diagonal)
    diagonal += penalty
    diagonal[:, -1:] = total

    def precondition(residual: Array) -> Array:
        smoothed: Array = means * -residual[:, -1:]
        smoothed += residual
        smoothed /= diagonal
        smoothed[:, -1] -= np.einsum("pco,pco->po", means, smoothed)
        return smoothed

    return precondition


@dataclass(frozen=True)
class Axes:
    """For each problem: its columns' means, and the principal axes of their spread, scaled so
    that the penalty along each is 1."""

    means: Array
    directions: Array
    variances: Array

    @classmethod
    def of(cls, grams: Array, penalty: Array) -> Self:
        grams /= np.maximum(grams[:, -1:, -1:], 1e-30)
        means, units = grams[:, -1:, :-2], penalty[:, :-1].astype(np.float64) ** -0.5
        covariances = grams[:, :-2, :-2] - means.mT * means
        variances, directions = np.linalg.eigh(units * covariances * units.mT)
        # Along an axis without spread there is only rounding to follow.
        variances = np.maximum(variances, _ROUNDING * variances[:, -1:])
        return cls(means, units * directions, variances[..., None])

    def preconditioner(self, curvatures: Array) -> Preconditioner:
        """As if rows shared each output's total curvature evenly, which for a ridge is exact.

        Where columns are correlated, the diagonal takes many passes, each of which gains too
        little to tell it from the last.
        """
        totals = curvatures[:, None] + 1e-6

        def precondition(residual: Array) -> Array:
            along = self.directions.mT @ (residual[:, :-1] - self.means.mT * residual[:, -1:])
            slopes = self.directions @ (along / (totals * self.variances + 1))
            intercepts = residual[:, -1:] / totals - self.means @ slopes
            return np.concatenate([slopes, intercepts], axis=1, dtype=np.float32)

        return precondition
