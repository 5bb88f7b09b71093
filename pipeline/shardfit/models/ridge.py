"""Ridge regression over all the blocks at once, by preconditioned conjugate gradients."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from shardfit.jit import Matrix
from shardfit.models.linear import Linear, store_linear
from shardfit.models.model import Problem, Training
from shardfit.models.passes import Blocks, Passes, fit_in_lanes
from shardfit.models.products import add_transposed, aligned_zeros, multiply
from shardfit.storage import Arrays


class Ridge(Linear):
    """Minimises squared error plus `alpha` times the squared weights; the intercept is free.

    It stops when a step lowers that objective by less than `tolerance` of its value.
    """

    kind: Literal["ridge"]
    alpha: PositiveFloat = 3.0
    tolerance: float = Field(1e-3, ge=0)
    max_steps: PositiveInt = 200

    def fit(self, problems: Sequence[Problem], training: Training) -> None:
        solve = partial(self._solve, widths=training.widths)
        fit_in_lanes(solve, problems, training, self.memory(training.widths))

    def _solve(self, passes: Passes, *, widths: Mapping[str, int]) -> None:
        """Vectors have a row for each lane. Columns are centred without being made dense."""
        # Scaling a column up is the same as lowering its penalty.
        penalty = self.alpha / self.scale_by_column(widths) ** 2
        sums = passes.total(partial(self._moments, width=len(penalty), lanes=len(passes.rows)))
        rows = passes.rows[:, None]
        means, target_mean = sums["x"] / rows, sums["y"][:, None].astype(np.float32) / rows
        preconditioner = 1 / (np.maximum(sums["xx"] - sums["x"] * means, 0) + penalty)
        residual = sums["xy"] - sums["x"] * target_mean
        objective = sums["yy"] - sums["y"] ** 2 / passes.rows

        weights, direction = np.zeros_like(residual), preconditioner * residual
        alignment = np.vecdot(residual, direction)
        moving = alignment > 0
        for step in range(1, self.max_steps + 1):
            if not moving.any():
                break
            given = {"direction": direction, "mean": np.vecdot(means, direction)}
            product = passes.total(self._normal_product, given)["product"]
            product += penalty * direction
            length = _ratio(alignment, np.vecdot(direction, product), moving)
            weights += length[:, None] * direction
            residual -= length[:, None] * product
            gain = length * alignment
            objective -= gain
            passes.report(step, objective[0] / passes.rows[0])

            smoothed = preconditioner * residual
            previous, alignment = alignment, np.vecdot(residual, smoothed)
            moving &= (gain > self.tolerance * objective) & (alignment > 0)
            direction *= _ratio(alignment, previous, moving)[:, None]
            direction += smoothed

        intercepts = target_mean[:, 0] - np.vecdot(means, weights)
        for problem, solved, intercept in zip(passes.problems, weights, intercepts, strict=True):
            store_linear(passes.name, problem.place, solved, intercept)

    def _moments(self, blocks: Blocks, given: Arrays, *, width: int, lanes: int) -> Arrays:
        x_and_xy, xx = aligned_zeros(width, 2 * lanes), aligned_zeros(width, lanes)
        y, yy = np.zeros(lanes), np.zeros(lanes)
        for views, target, mask in blocks:
            inputs, ones = self.select(views), np.tile(mask, (len(target), 1))
            add_transposed(inputs, np.hstack([ones, ones * target[:, None]]), x_and_xy)
            add_transposed([view.scaled(view.values) for view in inputs], ones, xx)
            y += mask * target.sum(dtype=np.float64)
            yy += mask * np.square(target, dtype=np.float64).sum()
        return {
            "x": _by_lane(x_and_xy[:, :lanes]),
            "xy": _by_lane(x_and_xy[:, lanes:]),
            "xx": _by_lane(xx),
            "y": y,
            "yy": yy,
        }

    def _normal_product(self, blocks: Blocks, given: Arrays) -> Arrays:
        """`X.T @ X @ direction`, for centred X."""
        lanes, width = given["direction"].shape
        direction, product = aligned_zeros(width, lanes), aligned_zeros(width, lanes)
        direction[:] = given["direction"].T
        for views, _, mask in blocks:
            inputs = self.select(views)
            add_transposed(inputs, (multiply(inputs, direction) - given["mean"]) * mask, product)
        return {"product": _by_lane(product)}


def _by_lane(by_column: Matrix) -> Matrix:
    return np.ascontiguousarray(by_column.T)


def _ratio(above: np.ndarray, below: np.ndarray, moving: np.ndarray) -> np.ndarray:
    """A lane that has converged stays put, so its answer doesn't depend on the other lanes."""
    ratio: np.ndarray = np.divide(
        above, below, out=np.zeros_like(above), where=moving & (below > 0)
    )
    return ratio
