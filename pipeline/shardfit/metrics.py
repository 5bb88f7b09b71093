"""Scores, each computed from totals that add up over partitions."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from math import sqrt
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float64]
Task = Literal["regression", "classification"]

_LEAST_PROBABILITY = 1e-15
_THRESHOLDS = 200
_PARTS = 10


@dataclass(frozen=True, kw_only=True)
class Metric(ABC):
    """`transform` is the target transform under which squared error aims at this metric.

    A metric that `decides` judges the class chosen, and not its probability.
    """

    task: Task = "regression"
    transform: str = "none"
    decides: bool = False

    @property
    def higher_is_better(self) -> bool:
        return self.decides

    @abstractmethod
    def totals(self, truth: Numbers, predicted: Numbers, weights: Numbers) -> Numbers:
        """`predicted` has a row for each row: a value, or a probability for each class.

        A class is given by its position, or as -1 if training never saw it.
        """

    @abstractmethod
    def score(self, totals: Numbers, threshold: float | None = None) -> float: ...

    def threshold(self, totals: Numbers) -> float | None:
        """The probability from which to choose the last class, if the metric has a use for one."""
        return None


@dataclass(frozen=True)
class MeanOfRows(Metric):
    row_loss: Callable[[Numbers, Numbers], Numbers]
    from_mean: Callable[[float], float] = float

    def totals(self, truth: Numbers, predicted: Numbers, weights: Numbers) -> Numbers:
        return np.array([weights @ self.row_loss(truth, predicted), weights.sum()])

    def score(self, totals: Numbers, threshold: float | None = None) -> float:
        return self.from_mean(totals[0] / totals[1])


@dataclass(frozen=True)
class F1(Metric):
    """Totals are the weight of negatives and positives by probability, in ten parts of the rows.

    Without a threshold, each part is scored at the one that is best for the other nine.
    """

    def totals(self, truth: Numbers, predicted: Numbers, weights: Numbers) -> Numbers:
        totals = np.zeros((_PARTS, _THRESHOLDS, 2))
        steps = np.minimum(predicted[:, -1] * _THRESHOLDS, _THRESHOLDS - 1).astype(int)
        np.add.at(
            totals, (np.arange(len(truth)) % _PARTS, steps, (truth == 1).astype(int)), weights
        )
        return totals

    def score(self, totals: Numbers, threshold: float | None = None) -> float:
        whole, outcomes = totals.sum(axis=0), np.zeros(3)
        for part in totals:
            step = _best_step(whole - part) if threshold is None else threshold * _THRESHOLDS
            outcomes += _outcomes(part)[:, round(step)]
        return float(_f1(outcomes))

    def threshold(self, totals: Numbers) -> float:
        return _best_step(totals.sum(axis=0)) / _THRESHOLDS


def _outcomes(by_step: Numbers) -> Numbers:
    """For each threshold: the true positives, the rows chosen, and all positives."""
    from_step = np.cumsum(by_step[::-1], axis=0)[::-1]
    return np.array(
        [from_step[:, 1], from_step.sum(axis=1), np.full(len(by_step), from_step[0, 1])]
    )


def _f1(outcomes: Numbers) -> Numbers:
    scores: Numbers = 2 * outcomes[0] / np.maximum(outcomes[1] + outcomes[2], 1e-30)
    return scores


def _best_step(by_step: Numbers) -> int:
    """Neighbouring thresholds are averaged, since the best single one is mostly luck."""
    scores = np.pad(_f1(_outcomes(by_step)), 4, "edge")
    return int(np.convolve(scores, np.hanning(9), "valid").argmax())


def probability_of_truth(truth: Numbers, predicted: Numbers) -> Numbers:
    chosen = predicted[np.arange(len(truth)), truth.astype(int)]
    return np.where(truth < 0, 0, chosen).clip(_LEAST_PROBABILITY, 1)


METRICS: dict[str, Metric] = {
    "rmsle": MeanOfRows(
        lambda y, p: (np.log1p(p[:, 0]) - np.log1p(y)) ** 2, sqrt, transform="log1p"
    ),
    "rmse": MeanOfRows(lambda y, p: (p[:, 0] - y) ** 2, sqrt),
    "mae": MeanOfRows(lambda y, p: np.abs(p[:, 0] - y)),
    "log_loss": MeanOfRows(lambda y, p: -np.log(probability_of_truth(y, p)), task="classification"),
    "accuracy": MeanOfRows(lambda y, p: p.argmax(axis=1) == y, task="classification", decides=True),
    "f1": F1(task="classification", decides=True),
}
