"""Models that learn nothing, for others to be compared with."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, Literal

import numpy as np

from shardfit.features.blocks import Views
from shardfit.features.feature import Feature
from shardfit.features.featurizer import STATE_FILE
from shardfit.features.numbers import Numbers
from shardfit.jit import Matrix
from shardfit.models.model import Fitted, Model, Problem, Training
from shardfit.models.products import to_dense
from shardfit.prepare.moments import Moments
from shardfit.prepare.target import NumberTarget, Target
from shardfit.storage.place import Place, unnest

_FILE = "units.json"


class Plain(Model):
    def model_post_init(self, context: object) -> None:
        super().model_post_init(context)
        for key in ("binary", "root", "selection"):
            if getattr(self, key):
                raise ValueError(f"{key}: A model of the kind {self.kind!r} has no use for this.")


class Mean(Plain):
    """The plain mean of other models' predictions, on the scale that they share."""

    kind: Literal["mean"]

    def check_inputs(self, features: Mapping[str, Feature], models: Mapping[str, Model]) -> None:
        for name in self.inputs:
            if name not in models or not models[name].predicts:
                raise ValueError(f"{name!r} is not a model that predicts, so it can't be averaged.")

    def fit(self, problems: Sequence[Problem], training: Training) -> None:
        """There is nothing to store."""

    def load(self, place: Place, target: Target) -> Fitted:
        def predict(views: Views) -> Matrix:
            predictions = [to_dense([view])[:, : target.outputs] for view in self.select(views)]
            mean: Matrix = np.mean(predictions, axis=0)
            return mean

        return predict


class Rule(Plain):
    """The first column of a `numbers` feature, in its own units, as the value or as the last
    class's probability. Where that is missing, the naive baseline."""

    threshold: ClassVar[float | None] = 0.5

    kind: Literal["rule"]

    def check_inputs(self, features: Mapping[str, Feature], models: Mapping[str, Model]) -> None:
        feature = features.get(next(iter(self.inputs)))
        if len(self.inputs) > 1 or not isinstance(feature, Numbers) or feature.log:
            raise ValueError("A rule's one input must be of the kind 'numbers', without log.")

    def fit(self, problems: Sequence[Problem], training: Training) -> None:
        assert training.features is not None
        state = unnest((training.features / STATE_FILE).read_arrays())[next(iter(self.inputs))]
        column = Moments(*state["moments"][0])
        units = [float(column.mean), float(column.scale or 1)] if column.count else [0, 1]
        for problem in problems:
            (problem.place / _FILE).write_json(units)

    def load(self, place: Place, target: Target) -> Fitted:
        mean, scale = (place / _FILE).read_json()

        def predict(views: Views) -> Matrix:
            values = to_dense(self.select(views), np.nan)[:, :1].astype(np.float64) * scale + mean
            if isinstance(target, NumberTarget):
                outputs = target.encode(values.clip(*target.decode(np.array([-np.inf, np.inf]))))
            else:
                last, others = values.clip(0, 1), target.baseline[:-1]
                outputs = np.hstack([(1 - last) * others / others.sum(), last])
            return np.where(np.isnan(values), target.baseline, outputs).astype(np.float32)

        return predict
