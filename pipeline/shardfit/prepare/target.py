"""The target as models learn it: transformed, then standardised."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from shardfit.metrics import Numbers


@dataclass(frozen=True)
class Transform:
    forward: Callable[[Numbers], Numbers]
    back: Callable[[Numbers], Numbers]
    takes_negatives: bool


TRANSFORMS = {
    "none": Transform(np.positive, np.positive, takes_negatives=True),
    "log1p": Transform(np.log1p, np.expm1, takes_negatives=False),
    "sqrt": Transform(np.sqrt, np.square, takes_negatives=False),
}


@dataclass(frozen=True)
class Moments:
    """The count, mean, spread and range of some numbers, in a form that adds up exactly."""

    count: int = 0
    mean: float = 0.0
    squares: float = 0.0
    low: float = np.inf
    high: float = -np.inf

    @classmethod
    def of(cls, numbers: Numbers) -> Self:
        known = numbers[~np.isnan(numbers)]
        if not len(known):
            return cls()
        mean = float(known.mean())
        squares = float(np.square(known - mean).sum())
        return cls(len(known), mean, squares, float(known.min()), float(known.max()))

    def __add__(self, other: "Moments") -> "Moments":
        count, gap = self.count + other.count, other.mean - self.mean
        share = other.count / max(count, 1)
        squares = self.squares + other.squares + gap * gap * self.count * share
        low, high = min(self.low, other.low), max(self.high, other.high)
        return Moments(count, self.mean + gap * share, squares, low, high)

    @property
    def scale(self) -> float:
        """The standard deviation, or 1 where the numbers don't vary."""
        return float(np.sqrt(self.squares / self.count)) if self.high > self.low else 1.0


@dataclass(frozen=True)
class Target:
    """`moments` are those of the transformed target, on training rows."""

    transform: str
    moments: Moments

    def encode(self, values: Numbers) -> Numbers:
        transformed = TRANSFORMS[self.transform].forward(values)
        return (transformed - self.moments.mean) / self.moments.scale

    def decode(self, outputs: NDArray[Any]) -> Numbers:
        """Back in the user's units, and within the range that training saw."""
        transformed = outputs.astype(np.float64) * self.moments.scale + self.moments.mean
        within = np.clip(transformed, self.moments.low, self.moments.high)
        return TRANSFORMS[self.transform].back(within)
