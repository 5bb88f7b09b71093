"""scikit-learn's tree models. They are stored as arrays, so only fitting needs that library."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from shardfit.features.blocks import Views
from shardfit.jit import Matrix
from shardfit.models.losses import softmax
from shardfit.models.model import Fitted, Model, Problem, Training
from shardfit.models.tree_arrays import sum_leaves
from shardfit.models.trees import Share
from shardfit.prepare.target import Target
from shardfit.storage.place import Arrays, Place

FILE = "trees.arrow"


class Grown(Model):
    """Trees that one task grows on up to `max_rows` rows, in whole blocks."""

    is_averaged: ClassVar[bool] = True
    """Whether its trees are independent, so that tasks can each grow some on rows of their own."""

    depth: PositiveInt | None = None
    min_split_rows: int = Field(2, ge=2)
    min_leaf_rows: PositiveInt = 1
    column_share: Share = 1.0
    seed: int = Field(0, ge=0, lt=2**31)
    max_rows: PositiveInt = 100_000

    @property
    def tree_count(self) -> int:
        return 1

    def fit(self, problems: Sequence[Problem], training: Training) -> None:
        from shardfit.models.forests_training import fit_grown

        fit_grown(self, problems, training)

    def load(self, place: Place, target: Target) -> Fitted:
        stored = (place / FILE).read_arrays()
        return lambda views: self.predict(stored, views)

    def predict(self, stored: Arrays, views: Views) -> Matrix:
        start = stored["start"]
        sums: Matrix = sum_leaves(stored, self.select(views), len(start)) + start
        return sums if self.is_averaged or len(start) == 1 else softmax(sums)

    def memory(self, widths: Mapping[str, int]) -> int:
        return 150 * 10**6


class DecisionTree(Grown):
    kind: Literal["decision_tree"]
    min_leaf_rows: PositiveInt = 5


class Ensemble(Grown):
    trees: PositiveInt = 100

    @property
    def tree_count(self) -> int:
        return self.trees


class Forest(Ensemble):
    """A random forest or, with `extra`, extremely randomised trees."""

    kind: Literal["forest"]
    extra: bool = False
    min_leaf_rows: PositiveInt = 3
    column_share: Share = 0.3


class Bagging(Ensemble):
    """Each tree gets its own draw of the rows, and of the columns."""

    kind: Literal["bagging"]
    trees: PositiveInt = 30
    min_leaf_rows: PositiveInt = 3
    row_share: Share = 1.0


class GradientBoosting(Ensemble):
    """`loss` is for a number; classes are always boosted on log loss."""

    is_averaged: ClassVar[bool] = False

    kind: Literal["gradient_boosting"]
    depth: PositiveInt = 3
    rate: Share = 0.1
    row_share: Share = 1.0
    loss: Literal["squared_error", "huber", "absolute_error"] = "squared_error"


class AdaBoost(Ensemble):
    """A number is the weighted median of the trees' answers; classes are voted on."""

    is_averaged: ClassVar[bool] = False

    kind: Literal["adaboost"]
    trees: PositiveInt = 50
    depth: PositiveInt = 3
    rate: PositiveFloat = 1.0

    def predict(self, stored: Arrays, views: Views) -> Matrix:
        if "votes" not in stored:
            return super().predict(stored, views)
        answers = sum_leaves(stored, self.select(views), len(stored["votes"]))
        order = answers.argsort(axis=1)
        votes = stored["votes"][order].cumsum(axis=1)
        middle = (votes >= votes[:, -1:] / 2).argmax(axis=1, keepdims=True)
        return np.take_along_axis(answers, np.take_along_axis(order, middle, 1), 1)
