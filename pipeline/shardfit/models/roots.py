"""A model's own view of the target, which makes it err differently from the others."""

from dataclasses import dataclass

import numpy as np

from shardfit.jit import Floats, Matrix
from shardfit.prepare.target import NumberTarget


@dataclass(frozen=True)
class Root:
    """A root of the target, scaled so that it agrees with the shared encoding at -1 and 1."""

    target: NumberTarget
    degree: float

    def __call__(self, encoded: Floats) -> Floats:
        middle, step = self._line()
        return np.asarray((self._root(encoded) - middle) / step, np.float32)

    def back(self, outputs: Matrix) -> Matrix:
        middle, step = self._line()
        values = np.maximum(outputs[:, :1].astype(np.float64) * step + middle, 0) ** self.degree
        return np.hstack([self.target.encode(values), outputs[:, 1:]], dtype=np.float32)

    def _root(self, encoded: np.ndarray) -> np.ndarray:
        return self.target.decode(encoded) ** (1 / self.degree)

    def _line(self) -> tuple[float, float]:
        low, high = self._root(np.array([-1.0, 1.0]))
        return (high + low) / 2, (high - low) / 2
