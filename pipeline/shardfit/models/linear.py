"""What the linear models share: their stored form, and predicting from it."""

from typing import ClassVar

import numpy as np

from shardfit.features.blocks import Views
from shardfit.features.sparse import split_by_view
from shardfit.jit import Matrix
from shardfit.models.losses import softmax
from shardfit.models.model import Fitted, Model, refuse_if_diverged
from shardfit.models.products import multiply
from shardfit.prepare.target import Target
from shardfit.storage.place import Arrays, Place

CURE_FOR_DIVERGING = "Lower its rate or the scales of its inputs."
_FILE = "weights.arrow"


class Linear(Model):
    """With `parts`, models stacked on it also get each input's share of the prediction."""

    is_linear: ClassVar[bool] = True

    parts: bool = False

    def load(self, place: Place, target: Target) -> Fitted:
        stored = read_linear(place)

        def predict(views: Views) -> Matrix:
            inputs = self.select(views)
            weights = split_by_view(stored["weights"], inputs)
            parts = [multiply([view], part) for view, part in zip(inputs, weights, strict=True)]
            scores = sum(parts, stored["intercept"])
            prediction = scores if target.outputs == 1 else softmax(scores)
            return np.hstack([prediction, *parts]) if self.parts else prediction

        return predict


def store_linear(
    name: str, place: Place, weights: np.ndarray, intercept: np.ndarray | float
) -> None:
    """Store weights for the unscaled inputs, by input column and output."""
    intercepts = np.array(intercept, np.float32, ndmin=1)
    by_output = np.asarray(weights, np.float32).reshape(-1, len(intercepts))
    arrays = {"weights": by_output, "intercept": intercepts}
    refuse_if_diverged(name, arrays, CURE_FOR_DIVERGING)
    (place / _FILE).write_arrays(arrays)


def read_linear(place: Place) -> Arrays:
    return (place / _FILE).read_arrays()
