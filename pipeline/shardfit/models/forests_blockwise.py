"""A forest for more rows than one task holds, through dask-ml's blockwise ensemble.

As for SGD, the Dask array holds only positions, and each copy of the estimator loads its own rows.
"""

from collections.abc import Sequence
from typing import Self

import dask.array as da
import numpy as np
from dask_ml.ensemble import BlockwiseVotingRegressor
from sklearn.base import BaseEstimator, RegressorMixin

from shardfit.models.forests_training import Grove, Grower
from shardfit.models.model import Problem


class PartGrower(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Grows a share of the trees on the part whose position it is given."""

    def __init__(self, grower: Grower, parts: Sequence[Problem]) -> None:
        self.grower = grower
        self.parts = parts

    def fit(self, positions: np.ndarray, y: object = None) -> Self:
        part = int(positions.item())
        trees = len(range(part, self.grower.model.tree_count, len(self.parts)))
        self.grove_ = self.grower.grow(self.parts[part].blocks, trees, part)
        return self


def grow_blockwise(grower: Grower, parts: Sequence[Problem]) -> list[Grove]:
    positions = da.arange(len(parts), chunks=1)
    voting = BlockwiseVotingRegressor(PartGrower(grower, parts))
    voting.fit(positions[:, None], positions)
    return [each.grove_ for each in voting.estimators_]
