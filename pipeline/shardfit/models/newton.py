"""One solver for penalised linear models over all the blocks: Newton's method, whose steps are
found by preconditioned conjugate gradients. A step of those is one pass over the blocks.

Vectors have the shape (problems, outputs, columns + 1): the intercept is the last column.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod

import numpy as np

from shardfit.features.sparse import Sparse
from shardfit.jit import Matrix
from shardfit.models.losses import Array, Loss
from shardfit.models.model import Inputs
from shardfit.models.passes import Blocks, Passes
from shardfit.models.products import add_transposed, aligned_zeros, multiply
from shardfit.storage.place import Arrays

_MOST_NEWTON_STEPS = 50
_ROUGH = 0.05  # a Newton step is good enough when one more pass adds this share to its gain
_ROUNDING = 1e-6  # of an objective that is summed in single precision


@dataclass(frozen=True)
class Newton:
    """Minimises the loss plus half of `penalty` times each weight squared.

    A problem is solved when a step lowers that by less than `tolerance` of its value. It then
    stays put, so its answer doesn't depend on the problems that share its passes.
    """

    passes: Passes
    inputs: Inputs
    loss: Loss
    outputs: int
    penalty: Array
    tolerance: float
    most_passes: int

    def solve(self) -> Array:
        sums = _Sums(self.inputs, self.loss, (len(self.passes.problems), self.outputs))
        weights = np.zeros((*sums.lanes, self.penalty.shape[-1]), np.float32)
        here = self._survey(sums, {"width": np.array(self.penalty.shape[-1])}, weights)
        moving = np.ones(len(weights), bool)
        for number in range(1, _MOST_NEWTON_STEPS + 1):
            step = self._newton_step(sums, weights, here, moving)
            if self.loss.is_quadratic:
                return step
            for _ in range(10):
                there = self._survey(sums, {"weights": weights + step}, weights + step)
                worse = there["objective"] > here["objective"] * (1 + _ROUNDING)
                if not worse.any():
                    break
                step[worse] /= 2
            moving &= here["objective"] - there["objective"] > self.tolerance * there["objective"]
            weights, here = weights + step, there
            self.passes.report(number, here["objective"][0] / self.passes.problems[0].rows)
            if not moving.any():
                break
        return weights

    def _survey(self, sums: "_Sums", given: Arrays, weights: Array) -> Arrays:
        found = self.passes.total(sums.survey, given)
        found["objective"] += _dot(weights, self.penalty * weights) / 2
        found["gradient"] += self.penalty * weights
        return found

    def _newton_step(self, sums: "_Sums", weights: Array, here: Arrays, moving: Array) -> Array:
        precondition = self._preconditioner(here)
        residual = -here["gradient"]
        step, direction = np.zeros_like(residual), precondition(residual)
        alignment, gained = _dot(residual, direction), np.zeros(len(step))
        moving = moving & (alignment > 0)
        at = {} if self.loss.is_quadratic else {"weights": weights}
        for number in range(1, self.most_passes + 1):
            if not moving.any():
                break
            bent = self.passes.total(sums.curvature_product, at | {"direction": direction})["bent"]
            bent += self.penalty * direction
            length = _ratio(alignment, _dot(direction, bent), moving)
            step += length * direction
            residual -= length * bent
            gain = length.ravel() * alignment / 2
            gained += gain
            objective = here["objective"] - gained
            if self.loss.is_quadratic:
                self.passes.report(number, 2 * objective[0] / self.passes.problems[0].rows)
            enough = self.tolerance * objective if self.loss.is_quadratic else _ROUGH * gained

            smoothed = precondition(residual)
            previous, alignment = alignment, _dot(residual, smoothed)
            moving &= (gain > enough) & (alignment > 0)
            direction *= _ratio(alignment, previous, moving)
            direction += smoothed
        return step

    def _preconditioner(self, here: Arrays) -> Callable[[Array], Array]:
        """The inverse diagonal as if columns were centred, which frees them from the intercept."""
        total = here["x"][..., -1:] + np.float32(1e-6)
        means = here["x"] / total
        means[..., -1] = 0
        diagonal = np.maximum(here["xx"] - here["x"] * means, 0) + self.penalty
        diagonal[..., -1:] = total

        def precondition(residual: Array) -> Array:
            smoothed: Array = (residual - means * residual[..., -1:]) / diagonal
            smoothed[..., -1] -= np.vecdot(means, smoothed)
            return smoothed

        return precondition


@dataclass(frozen=True)
class _Sums:
    """What the workers add up. There, a vector has a row of lanes for each column."""

    inputs: Inputs
    loss: Loss
    lanes: tuple[int, int]

    def survey(self, blocks: Blocks, given: Arrays) -> Arrays:
        """The loss and its gradient, and the columns' sums and squares weighted by curvature."""
        at = self._by_column(given["weights"]) if "weights" in given else None
        width, lanes = int(given["width"]) if at is None else len(at), prod(self.lanes)
        both, squares = aligned_zeros(width, 2 * lanes), aligned_zeros(width, lanes)
        objective = np.zeros(self.lanes[0])
        for views, target, weights in blocks:
            inputs = self.inputs.select(views)
            scores = (
                np.zeros((len(target), *self.lanes), "f4")
                if at is None
                else self._scores(inputs, at)
            )
            losses, slopes, curvature = (
                a * weights[..., None] for a in self.loss.at(scores, target)
            )
            objective += losses.sum(axis=(0, 2), dtype=np.float64)
            _add(inputs, np.hstack([slopes, curvature]), both)
            _add([view.scaled(view.values) for view in inputs], curvature, squares)
        vectors = {"gradient": both[:, :lanes], "x": both[:, lanes:], "xx": squares}
        return {"objective": objective} | {name: self._by_lane(v) for name, v in vectors.items()}

    def curvature_product(self, blocks: Blocks, given: Arrays) -> Arrays:
        """The loss's Hessian times the direction."""
        direction = self._by_column(given["direction"])
        at = self._by_column(given["weights"]) if "weights" in given else None
        bent = aligned_zeros(*direction.shape)
        for views, target, weights in blocks:
            inputs = self.inputs.select(views)
            change = self._scores(inputs, direction)
            if at is not None:
                change = self.loss.bend(self._scores(inputs, at), target, change)
            _add(inputs, change * weights[..., None], bent)
        return {"bent": self._by_lane(bent)}

    def _scores(self, inputs: list[Sparse], vector: Matrix) -> Array:
        scores: Array = multiply(inputs, vector) + vector[-1]
        return scores.reshape(-1, *self.lanes)

    def _by_column(self, vector: Array) -> Matrix:
        by_column = aligned_zeros(vector.shape[-1], prod(self.lanes))
        by_column[:] = vector.reshape(-1, vector.shape[-1]).T
        return by_column

    def _by_lane(self, by_column: Matrix) -> Array:
        return np.ascontiguousarray(by_column.T).reshape(*self.lanes, -1)


def _add(inputs: list[Sparse], by_row: Array, out: Matrix) -> None:
    by_row = np.ascontiguousarray(by_row.reshape(len(by_row), -1), np.float32)
    add_transposed(inputs, by_row, out)
    out[-1] += np.ones(len(by_row), np.float32) @ by_row


def _dot(left: Array, right: Array) -> Array:
    products: Array = np.vecdot(left, right).sum(axis=1, dtype=np.float64)
    return products


def _ratio(above: Array, below: Array, moving: Array) -> Array:
    """A factor for each problem's vector: 0 for those that are solved."""
    ratio: Array = np.divide(above, below, out=np.zeros_like(above), where=moving & (below > 0))
    return ratio.astype(np.float32)[:, None, None]
