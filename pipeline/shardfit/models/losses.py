"""Losses of linear models, as Newton's method needs them.

Scores have the shape (rows, problems, outputs), and the target one value for each row.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from shardfit.jit import Floats

Array = np.ndarray


def softmax(scores: Array) -> Array:
    powers: Array = np.exp(scores - scores.max(axis=-1, keepdims=True))
    powers /= powers.sum(axis=-1, keepdims=True)
    return powers


def one_hot(target: Floats, classes: int) -> Array:
    indicators = np.zeros((len(target), classes), np.float32)
    indicators[np.arange(len(target)), target.astype(int)] = 1
    return indicators


class Loss(ABC):
    is_quadratic: ClassVar[bool] = False
    """Whether its curvature is 1 everywhere, so that one Newton step solves it."""

    @abstractmethod
    def at(self, scores: Array, target: Floats) -> tuple[Array, Array, Array]:
        """Each score's share of the loss, the slope, and the curvature along that score."""

    def bend(self, scores: Array, target: Floats, change: Array) -> Array:
        """How the slopes move when the scores move by `change`."""
        moved: Array = self.at(scores, target)[2] * change
        return moved


class Squared(Loss):
    is_quadratic = True

    def at(self, scores: Array, target: Floats) -> tuple[Array, Array, Array]:
        errors = scores - target[:, None, None]
        return errors * errors / 2, errors, np.ones_like(errors)


@dataclass(frozen=True)
class EpsilonInsensitive(Loss):
    """Nothing within `epsilon` of the target, then quadratic for `corner`, and linear beyond."""

    epsilon: float
    corner: float

    def at(self, scores: Array, target: Floats) -> tuple[Array, Array, Array]:
        errors = scores - target[:, None, None]
        excess = np.maximum(np.abs(errors) - self.epsilon, 0)
        within = np.minimum(excess, self.corner)
        # Where it is linear, the curvature of the parabola that touches it keeps steps in bounds.
        curvature = (excess > 0) * within / np.maximum(excess, 1e-30)
        return within * (excess - within / 2), np.sign(errors) * within, curvature


class SquaredHinge(Loss):
    """Each class against the rest."""

    def at(self, scores: Array, target: Floats) -> tuple[Array, Array, Array]:
        signs = 2 * one_hot(target, scores.shape[-1])[:, None] - 1
        shortfall = np.maximum(1 - signs * scores, 0)
        return shortfall * shortfall / 2, -signs * shortfall, (shortfall > 0).astype(np.float32)

    def bend(self, scores: Array, target: Floats, change: Array) -> Array:
        falls_short, own = scores > -1, (np.arange(len(target)), slice(None), target.astype(int))
        falls_short[own] = scores[own] < 1
        moved: Array = change * falls_short
        return moved


class CrossEntropy(Loss):
    def at(self, scores: Array, target: Floats) -> tuple[Array, Array, Array]:
        shares, truth = softmax(scores), one_hot(target, scores.shape[-1])[:, None]
        return -truth * np.log(shares + 1e-30), shares - truth, shares * (1 - shares)

    def bend(self, scores: Array, target: Floats, change: Array) -> Array:
        shares = softmax(scores)
        moved: Array = shares * (change - np.vecdot(shares, change)[..., None])
        return moved
