"""Gradient-boosted trees, by XGBoost."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, PositiveInt

from shardfit.features.blocks import Views
from shardfit.features.sparse import side_by_side
from shardfit.jit import Matrix
from shardfit.models.model import Fitted, Model, Problem, Training
from shardfit.models.products import to_dense
from shardfit.prepare.target import Target
from shardfit.storage.place import Place

FILE = "booster.ubj"
_NARROW = 256

Share = Annotated[float, Field(gt=0, le=1)]


class Trees(Model):
    """Meant for narrow inputs: other models' outputs, encodings and numbers."""

    kind: Literal["trees"]
    rounds: PositiveInt = 100
    depth: int = Field(7, ge=1, le=64)
    rate: Share = 0.1
    min_leaf_rows: float = Field(30, ge=0)
    column_share: Share = 0.4
    row_share: Share = 1.0
    l2: float = Field(1.0, ge=0)
    seed: int = Field(0, ge=0, lt=2**31)
    """Added to the recipe's seed, to tell apart models that are otherwise alike."""
    patience: PositiveInt | None = None
    """With it, `rounds` is a ceiling: a trial finds where more stop helping an inner fold."""
    bins: int = Field(64, ge=2, le=1024)
    one_task_rows: int = Field(50_000, ge=0)
    """Up to this many rows, one worker trains faster than all of them together."""
    max_rows: PositiveInt | None = None

    def fit(self, problems: Sequence[Problem], training: Training) -> None:
        # XGBoost's Dask interface takes seconds to import, and predicting doesn't need it.
        from shardfit.models.trees_training import fit_trees

        if self.max_rows:
            problems = [training.sample(problem, self.max_rows) for problem in problems]
        fit_trees(self, problems, training)

    def load(self, place: Place, target: Target) -> Fitted:
        import xgboost

        booster = xgboost.Booster({"nthread": 1}, model_file=bytearray((place / FILE).read_bytes()))

        def predict(views: Views) -> Matrix:
            outputs = booster.inplace_predict(self.matrix(views, self.prefers_dense(views)))
            outputs = np.reshape(outputs, (len(outputs), -1))
            return np.hstack([1 - outputs, outputs]) if target.outputs == 2 else outputs

        return predict

    def memory(self, widths: Mapping[str, int]) -> int:
        """The least that is of use: it trains on as many rows as fit."""
        return 50 * 10**6

    def prefers_dense(self, views: Views) -> bool:
        """Whether the inputs are narrow, or so full that the sparse form would be the larger."""
        inputs = self.select(views)
        width, entries = sum(view.width for view in inputs), sum(len(v.values) for v in inputs)
        return width <= _NARROW or 2 * entries > width * inputs[0].rows

    def matrix(self, views: Views, dense: bool) -> Any:
        """The inputs side by side. An absent entry is a missing value in either form."""
        inputs = self.select(views)
        return to_dense(inputs, np.nan) if dense else side_by_side(inputs)

    def parameters(self, seed: int, target: Target) -> dict[str, Any]:
        objective: dict[str, Any] = {"base_score": 0.0}
        if target.outputs == 2:
            objective = {"objective": "binary:logistic", "base_score": target.baseline[1]}
        elif target.outputs > 2:
            objective = {"objective": "multi:softprob", "num_class": target.outputs}
        return objective | {
            "max_depth": self.depth,
            "eta": self.rate,
            "min_child_weight": self.min_leaf_rows,
            "colsample_bynode": self.column_share,
            "subsample": self.row_share,
            "max_bin": self.bins,
            "lambda": self.l2,
            "seed": seed + self.seed,
        }
