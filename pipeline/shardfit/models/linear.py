"""What the linear models share: their stored form, and predicting from it."""

from typing import ClassVar

import numpy as np

from shardfit.features.blocks import Views
from shardfit.features.sparse import split_by_view
from shardfit.jit import Floats, Matrix
from shardfit.models.model import Fitted, Model, refuse_if_diverged
from shardfit.models.products import multiply
from shardfit.storage import Place

_FILE = "weights.arrow"


class Linear(Model):
    """With `parts`, models stacked on it also get each input's share of the prediction."""

    is_linear: ClassVar[bool] = True

    parts: bool = False

    def load(self, place: Place) -> Fitted:
        stored = (place / _FILE).read_arrays()

        def predict(views: Views) -> Matrix:
            inputs = self.select(views)
            weights = split_by_view(stored["weights"].reshape(-1, 1), inputs)
            parts = [multiply([view], part) for view, part in zip(inputs, weights, strict=True)]
            prediction = sum(parts, stored["intercept"])
            return np.hstack([prediction, *parts]) if self.parts else prediction

        return predict


def store_linear(name: str, place: Place, weights: Floats, intercept: float) -> None:
    """Store weights that apply to the inputs unscaled."""
    arrays = {"weights": weights.astype(np.float32), "intercept": np.array([intercept], "f4")}
    refuse_if_diverged(name, arrays, "Lower its rate or the scales of its inputs.")
    (place / _FILE).write_arrays(arrays)
