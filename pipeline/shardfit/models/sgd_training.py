"""Fitting an SGD model through dask-ml's `Incremental`, and checking it through `ParallelPostFit`.

The Dask arrays that they are given hold references to blocks, which the estimator loads itself.
Arrays of the blocks' contents would all be read ahead of the serial fit, and fill the workers.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import dask.array as da
import numpy as np
from dask_ml.wrappers import Incremental, ParallelPostFit
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.linear_model import SGDRegressor

from shardfit.features.blocks import Block
from shardfit.features.sparse import side_by_side
from shardfit.models.linear import CURE_FOR_DIVERGING, store_linear
from shardfit.models.model import Inputs, Problem, Training, diverged

if TYPE_CHECKING:
    from shardfit.models.sgd import Sgd

_BLOCKS_CHECKED = 2


class BlockRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A regressor whose samples are positions in `blocks`. It predicts their squared errors."""

    def __init__(self, regressor: Any, inputs: Inputs, blocks: Sequence[Block]) -> None:
        self.regressor = regressor
        self.inputs = inputs
        self.blocks = blocks

    def fit(self, positions: np.ndarray, y: object = None) -> Self:
        self.regressor_ = clone(self.regressor)
        return self.partial_fit(positions)

    def partial_fit(self, positions: np.ndarray, y: object = None) -> Self:
        if not hasattr(self, "regressor_"):
            return self.fit(positions)
        for matrix, target, weights in map(self._load, positions[:, 0]):
            try:
                self.regressor_.partial_fit(matrix, target, weights)
            except ValueError as error:
                if "overflow" not in str(error):
                    raise
                raise FloatingPointError(error) from error
        return self

    def predict(self, positions: np.ndarray) -> np.ndarray:
        loaded = map(self._load, positions[:, 0])
        return np.array([np.mean(w * (self.regressor_.predict(x) - y) ** 2) for x, y, w in loaded])

    def _load(self, position: int) -> tuple[Any, np.ndarray, np.ndarray]:
        views, target, weights = self.blocks[position].load()
        return side_by_side(self.inputs.select_scaled(views)), target.copy(), weights.copy()


def fit_sgd(model: "Sgd", problem: Problem, training: Training) -> None:
    """Call it within the cluster's scope."""
    regressor = SGDRegressor(
        loss=model.loss,
        epsilon=model.epsilon,
        alpha=model.alpha,
        learning_rate="constant",
        eta0=model.rate,
        average=True,
        shuffle=False,  # a block's rows are in random order already
        random_state=training.seed,
    )
    estimator = BlockRegressor(regressor, model, problem.blocks)
    incremental = Incremental(estimator, random_state=np.random.RandomState(training.seed))
    positions = da.arange(len(problem.blocks), chunks=1)
    for epoch in range(1, model.epochs + 1):
        try:
            incremental.partial_fit(positions[:, None], positions)
        except FloatingPointError:
            raise diverged(training.name, CURE_FOR_DIVERGING) from None
        if problem.is_first:
            checker = ParallelPostFit(incremental.estimator_, predict_meta=np.zeros(0))
            losses = checker.predict(positions[:_BLOCKS_CHECKED, None]).compute()
            training.progress.loss(training.name, epoch, losses.mean())
    fitted = incremental.estimator_.regressor_
    weights = fitted.coef_ * model.scale_by_column(training.widths)
    store_linear(training.name, problem.place, weights, fitted.intercept_[0])
