"""The elastic net and the lasso: a Gram matrix from one pass, then coordinate descent."""

from collections.abc import Mapping, Sequence
from functools import partial
from math import ceil
from typing import Annotated, ClassVar, Literal

import numba
import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from shardfit.errors import InputError
from shardfit.jit import Int, kernel
from shardfit.metrics import Task
from shardfit.models.gram import grams_of
from shardfit.models.linear import Linear, store_linear
from shardfit.models.model import Problem, Training
from shardfit.models.passes import Passes, fit_in_lanes

MOST_COLUMNS = 3_000
_LANE_BYTES = 8 * 10**6  # problems with larger matrices than this share passes with fewer others

Double = Annotated[float, numba.float64]
Doubles = Annotated[np.ndarray, numba.float64[::1]]
DoubleMatrix = Annotated[np.ndarray, numba.float64[:, ::1]]


class ElasticNet(Linear):
    """scikit-learn's objective, on the standardised target. An `l1_share` of 1 is the lasso."""

    tasks: ClassVar[tuple[Task, ...]] = ("regression",)

    kind: Literal["elastic_net"]
    alpha: PositiveFloat = 1e-3
    l1_share: float = Field(0.5, ge=0, le=1)
    tolerance: PositiveFloat = 1e-5
    max_steps: PositiveInt = 10_000

    def fit(self, problems: Sequence[Problem], training: Training) -> None:
        width = self.width(training.widths)
        if width > MOST_COLUMNS:
            raise InputError(
                f"models.{training.name}: Its inputs have {width:,} columns, and an elastic net "
                f"takes {MOST_COLUMNS:,}. Give it a selection with max_columns, or use a ridge."
            )
        fit = partial(self._fit, scales=self.scale_by_column(training.widths))
        lanes_each = ceil(8 * (width + 2) ** 2 / _LANE_BYTES)
        fit_in_lanes(fit, problems, training, self.memory(training.widths), lanes_each)

    def memory(self, widths: Mapping[str, int]) -> int:
        return 4 * 8 * min(self.width(widths), MOST_COLUMNS) ** 2

    def _fit(self, passes: Passes, *, scales: np.ndarray) -> None:
        grams, factors = grams_of(passes, self, len(scales)), np.append(scales, [1, 1])
        l1, l2 = self.alpha * self.l1_share, self.alpha * (1 - self.l1_share)
        for problem, gram in zip(passes.problems, grams, strict=True):
            gram *= np.outer(factors, factors / (gram[-1, -1] or 1))
            means = gram[-1].copy()
            gram -= np.outer(means, means)
            weights, slopes = np.zeros(len(scales)), gram[-2, :-2].copy()
            _descend(gram, slopes, weights, l1, l2, self.tolerance, self.max_steps)
            intercept = means[-2] - means[:-2] @ weights
            store_linear(passes.name, problem.place, weights * scales, intercept)


@kernel
def _descend(
    covariance: DoubleMatrix,
    slopes: Doubles,
    weights: Doubles,
    l1: Double,
    l2: Double,
    tolerance: Double,
    most_sweeps: Int,
) -> None:
    # `slopes` is kept equal to each column's covariance with the residual, so a weight that
    # stays at zero costs nothing.
    for _ in range(most_sweeps):
        largest = 0.0
        for column in range(len(weights)):
            variance = covariance[column, column]
            if variance < 1e-12:
                continue
            pull = slopes[column] + variance * weights[column]
            change = np.sign(pull) * max(abs(pull) - l1, 0) / (variance + l2) - weights[column]
            if change:
                weights[column] += change
                for other in range(len(weights)):
                    slopes[other] -= change * covariance[column, other]
                largest = max(largest, abs(change) * np.sqrt(variance))
        if largest < tolerance:
            break
