"""Multinomial naive Bayes: a linear classifier whose weights are counted in one pass."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar, Literal

import numpy as np
from pydantic import PositiveFloat

from shardfit.errors import InputError
from shardfit.metrics import Task
from shardfit.models.calibration import fit_calibrated
from shardfit.models.linear import Linear, store_linear
from shardfit.models.losses import one_hot
from shardfit.models.model import Problem, Training
from shardfit.models.passes import Blocks, Passes, fit_in_lanes
from shardfit.models.products import add_transposed, aligned_zeros
from shardfit.storage.place import Arrays

_ABSENT_CLASS_ROWS = 1e-3


class NaiveBayes(Linear):
    """`alpha` is added to every count. Its overconfident scores are then calibrated."""

    tasks: ClassVar[tuple[Task, ...]] = ("classification",)

    kind: Literal["naive_bayes"]
    alpha: PositiveFloat = 1.0

    def fit(self, problems: Sequence[Problem], training: Training) -> None:
        fit_calibrated(self, self.fit_uncalibrated, problems, training)

    def fit_uncalibrated(self, problems: Sequence[Problem], training: Training) -> None:
        classes = training.target.outputs
        fit = partial(self._fit, scales=self.scale_by_column(training.widths), classes=classes)
        memory = self.memory(training.widths) * max(1, classes // 6)
        fit_in_lanes(fit, problems, training, memory, classes)

    def _fit(self, passes: Passes, *, scales: np.ndarray, classes: int) -> None:
        shape = len(scales), len(passes.problems), classes
        totals = passes.total(partial(self._sums, name=passes.name, shape=shape))
        for lane, problem in enumerate(passes.problems):
            counts = totals["counts"][:, lane] * scales[:, None] + np.float32(self.alpha)
            counts /= counts.sum(axis=0, dtype=np.float64).astype(np.float32)
            weights = np.log(counts, out=counts)
            # Only differences between classes matter, and small numbers round less.
            weights -= weights.mean(axis=1, keepdims=True)
            priors = np.log(np.maximum(totals["rows"][lane], _ABSENT_CLASS_ROWS))
            store_linear(passes.name, problem.place, weights * scales[:, None], priors)

    def _sums(
        self, blocks: Blocks, given: Arrays, *, name: str, shape: tuple[int, int, int]
    ) -> Arrays:
        width, problems, classes = shape
        counts, rows = aligned_zeros(width, problems * classes), np.zeros((problems, classes))
        for views, target, weights in blocks:
            inputs = self.select(views)
            for each, view in zip(self.inputs, inputs, strict=True):
                if view.values.min(initial=0) < 0:
                    raise InputError(
                        f"models.{name}: {each!r} has negative values, and naive Bayes needs "
                        "counts. Leave it out, or turn it into categories with the step 'bands'."
                    )
            by_row = weights[:, :, None] * one_hot(target, classes)[:, None, :]
            add_transposed(inputs, by_row.reshape(-1, problems * classes), counts)
            rows += by_row.sum(axis=0, dtype=np.float64)
        return {"counts": counts.reshape(shape), "rows": rows}
