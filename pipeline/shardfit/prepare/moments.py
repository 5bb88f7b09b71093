"""Summaries of numbers that add up exactly over partitions."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from shardfit.metrics import Numbers


@dataclass(frozen=True)
class Moments:
    """The count (or total weight), mean, spread and range of the numbers that aren't NaN."""

    count: float = 0.0
    mean: float = 0.0
    squares: float = 0.0
    low: float = np.inf
    high: float = -np.inf

    @classmethod
    def of(cls, numbers: Numbers, weights: Numbers | None = None) -> Self:
        left_out = np.isnan(numbers) if weights is None else np.isnan(numbers) | ~(weights > 0)
        if left_out.any():
            numbers, weights = numbers[~left_out], None if weights is None else weights[~left_out]
        if not len(numbers):
            return cls()
        count = len(numbers) if weights is None else weights.sum()
        mean = (numbers if weights is None else numbers * weights).sum() / count
        squares = np.square(numbers - mean)
        spread = squares.sum() if weights is None else weights @ squares
        return cls(*map(float, (count, mean, spread, numbers.min(), numbers.max())))

    def __add__(self, other: "Moments") -> "Moments":
        count, gap = self.count + other.count, other.mean - self.mean
        share = other.count / count if count else 0.0
        squares = self.squares + other.squares + gap * gap * self.count * share
        low, high = min(self.low, other.low), max(self.high, other.high)
        return Moments(count, self.mean + gap * share, squares, low, high)

    @property
    def scale(self) -> float:
        """The standard deviation, or 1 where the numbers don't vary."""
        return float(np.sqrt(self.squares / self.count)) if self.high > self.low else 1.0
