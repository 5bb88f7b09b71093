"""Scores, each a function of a mean over rows so that partitions can be added up."""

from collections.abc import Callable
from dataclasses import dataclass
from math import sqrt

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float64]


@dataclass(frozen=True)
class Metric:
    """`transform` is the target transform under which squared error aims at this metric."""

    row_loss: Callable[[Numbers, Numbers], Numbers]
    from_mean: Callable[[float], float]
    transform: str = "none"

    def total(self, truth: Numbers, predicted: Numbers) -> float:
        return float(self.row_loss(truth, predicted).sum())

    def score(self, total: float, rows: int) -> float:
        return self.from_mean(total / rows)


METRICS = {
    "rmsle": Metric(lambda truth, guess: (np.log1p(guess) - np.log1p(truth)) ** 2, sqrt, "log1p"),
    "rmse": Metric(lambda truth, guess: (guess - truth) ** 2, sqrt),
    "mae": Metric(lambda truth, guess: np.abs(guess - truth), float),
}
