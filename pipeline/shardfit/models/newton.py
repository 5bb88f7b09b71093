"""One solver for penalised linear models over all the blocks: Newton's method, whose steps are
found by preconditioned conjugate gradients. A step of those is one pass over the blocks.

Vectors have the shape (problems, columns + 1, outputs): the intercept is the last column. With
many classes they are large, so they are changed in place and let go early.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

import numpy as np

from shardfit.features.sparse import Sparse
from shardfit.jit import Floats, Matrix
from shardfit.models.losses import Array, Loss
from shardfit.models.model import Inputs
from shardfit.models.passes import Blocks, Passes
from shardfit.models.preconditioners import Axes, Preconditioner, by_diagonal
from shardfit.models.products import (
    add_moments,
    add_transposed,
    aligned_zeros,
    multiply,
    row_slices,
)
from shardfit.storage.place import Arrays

_MOST_NEWTON_STEPS = 50
_MOST_HALVINGS = 10
_ROUGH = 0.05  # a Newton step is good enough when one more pass adds this share to its gain
_ROUNDING = 1e-6  # of an objective that is summed in single precision
_SCORES_AT_A_TIME = 2**17  # so that a loss's temporaries stay in cache


@dataclass(frozen=True)
class Newton:
    """Minimises the loss plus half of `penalty` times each weight squared.

    A problem is solved when a step lowers that by less than `tolerance` of its value. It then
    stays put, so its answer doesn't depend on the problems that share its passes. With the
    columns' `axes`, it takes fewer passes.
    """

    passes: Passes
    inputs: Inputs
    loss: Loss
    outputs: int
    penalty: Array
    tolerance: float
    most_passes: int
    axes: Axes | None

    @property
    def _sums(self) -> "_Sums":
        problems, width, _ = self.penalty.shape
        return _Sums(self.inputs, self.loss, width, (problems, self.outputs), self.axes is None)

    def solve(self) -> Array:
        weights = np.zeros((*self.penalty.shape[:2], self.outputs), np.float32)
        here = self.passes.total(self._sums.survey)
        moving = np.ones(len(weights), bool)
        for number in range(1, _MOST_NEWTON_STEPS + 1):
            before = here["objective"]
            step = self._newton_step(weights, here, moving)
            if self.loss.is_quadratic:
                return step
            weights += step
            for _ in range(_MOST_HALVINGS):
                here.clear()
                here = self._survey(weights)
                worse = here["objective"] > before * (1 + _ROUNDING)
                if not worse.any():
                    break
                for problem in np.flatnonzero(worse):
                    step[problem] /= 2
                    weights[problem] -= step[problem]
            del step
            moving &= before - here["objective"] > self.tolerance * here["objective"]
            self.passes.report(number, here["objective"][0] / self.passes.problems[0].rows)
            if not moving.any():
                break
        return weights

    def _survey(self, weights: Array) -> Arrays:
        found = self.passes.total(self._sums.survey, {"weights": weights})
        pull = self.penalty * weights
        found["objective"] += _dot(weights, pull) / 2
        found["gradient"] += pull
        return found

    def _preconditioner(self, here: Arrays) -> Preconditioner:
        if self.axes is None:
            return by_diagonal(here["sums"], here["squares"], here["curvatures"], self.penalty)
        return self.axes.preconditioner(here["curvatures"])

    def _newton_step(self, weights: Array, here: Arrays, moving: Array) -> Array:
        """It uses up the vectors of `here`."""
        precondition = self._preconditioner(here)
        residual = np.negative(here["gradient"], out=here["gradient"])
        step, direction = np.zeros_like(residual), precondition(residual)
        alignment, gained = _dot(residual, direction), np.zeros(len(step))
        moving = moving & (alignment > 0)
        given = {"direction": direction} | ({} if self.loss.is_quadratic else {"weights": weights})
        for number in range(1, self.most_passes + 1):
            if not moving.any():
                break
            bent = self.passes.total(self._sums.curvature_product, given)["bent"]
            bent += self.penalty * direction
            length = _ratio(alignment, _dot(direction, bent), moving)
            residual -= np.multiply(bent, length, out=bent)
            step += np.multiply(direction, length, out=bent)
            del bent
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
            del smoothed
        return step


@dataclass(frozen=True)
class _Sums:
    """What the workers add up. There, a vector has a row of lanes for each of `width` columns."""

    inputs: Inputs
    loss: Loss
    width: int
    lanes: tuple[int, int]
    wants_diagonal: bool

    def survey(self, blocks: Blocks, given: Arrays) -> Arrays:
        """The loss, its gradient and curvature, and columns' sums and squares weighted by that."""
        at = self._by_column(given["weights"]) if "weights" in given else None
        names = ["gradient", "sums", "squares"] if self.wants_diagonal else ["gradient"]
        vectors = {name: aligned_zeros(self.width, prod(self.lanes)) for name in names}
        objective, curvatures = np.zeros(self.lanes[0]), np.zeros(self.lanes)
        for inputs, target, weights in self._slices(blocks):
            scores = (
                np.zeros((len(target), *self.lanes), "f4")
                if at is None
                else self._scores(inputs, at)
            )
            losses, slopes, curvature = (a * weights for a in self.loss.at(scores, target))
            objective += losses.sum(axis=(0, 2), dtype=np.float64)
            curvatures += _total(_flat(curvature)).reshape(self.lanes)
            _add(inputs, slopes, vectors["gradient"])
            if self.wants_diagonal:
                add_moments(inputs, _flat(curvature), vectors["sums"], vectors["squares"])
        by_problem = {name: self._by_problem(vector) for name, vector in vectors.items()}
        return by_problem | {"objective": objective, "curvatures": curvatures}

    def curvature_product(self, blocks: Blocks, given: Arrays) -> Arrays:
        """The loss's Hessian times the direction."""
        direction = self._by_column(given["direction"])
        at = self._by_column(given["weights"]) if "weights" in given else None
        bent = aligned_zeros(*direction.shape)
        for inputs, target, weights in self._slices(blocks):
            change = self._scores(inputs, direction)
            if at is not None:
                change = self.loss.bend(self._scores(inputs, at), target, change)
            _add(inputs, change * weights, bent)
        return {"bent": self._by_problem(bent)}

    def _slices(self, blocks: Blocks) -> Iterator[tuple[list[Sparse], Floats, Array]]:
        rows = _SCORES_AT_A_TIME // prod(self.lanes)
        for views, target, weights in blocks:
            for some, inputs in row_slices(self.inputs.select(views), rows):
                yield inputs, target[some], weights[some, :, None]

    def _scores(self, inputs: list[Sparse], vector: Matrix) -> Array:
        scores: Array = multiply(inputs, vector)
        scores += vector[-1]
        return scores.reshape(-1, *self.lanes)

    def _by_column(self, vector: Array) -> Matrix:
        if len(vector) == 1:
            return np.asarray(vector[0])
        by_column = aligned_zeros(self.width, prod(self.lanes))
        by_column.reshape(-1, *self.lanes)[:] = vector.swapaxes(0, 1)
        return by_column

    def _by_problem(self, by_column: Matrix) -> Array:
        return np.ascontiguousarray(by_column.reshape(-1, *self.lanes).swapaxes(0, 1))


def _add(inputs: list[Sparse], by_row: Array, out: Matrix) -> None:
    add_transposed(inputs, _flat(by_row), out)
    out[-1] += _total(_flat(by_row))


def _flat(by_row: Array) -> Matrix:
    return np.ascontiguousarray(by_row.reshape(len(by_row), -1), np.float32)


def _total(by_row: Matrix) -> Floats:
    """A product, since NumPy's own sum is slow down narrow columns."""
    return np.ones(len(by_row), np.float32) @ by_row


def _dot(left: Array, right: Array) -> Array:
    """Summed in stretches, since single precision would lose the end of a long vector."""
    stretches = left.shape[0], left.shape[2], -1
    products = np.vecdot(left.reshape(stretches), right.reshape(stretches))
    return np.asarray(products.sum(axis=1, dtype=np.float64))


def _ratio(above: Array, below: Array, moving: Array) -> Array:
    """A factor for each problem's vector: 0 for those that are solved."""
    ratio: Array = np.divide(above, below, out=np.zeros_like(above), where=moving & (below > 0))
    return ratio.astype(np.float32)[:, None, None]
