"""Count and target encodings.

They read the target, so they are models: like any model that another stacks on, they are
cross-fitted, and no training row ever sees an encoding that includes itself.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import ClassVar, Literal

import numpy as np
from pydantic import PositiveFloat

from shardfit.errors import InputError
from shardfit.features.blocks import Views
from shardfit.features.feature import Feature
from shardfit.features.hashed import Categories
from shardfit.features.sparse import Sparse, split_by_view
from shardfit.jit import Floats, Indices, Matrix, Offsets, kernel, span
from shardfit.models.model import Fitted, Model, Problem, Training
from shardfit.models.passes import Blocks, Passes, fit_in_lanes
from shardfit.models.products import add_transposed, aligned_zeros
from shardfit.prepare.target import Target
from shardfit.storage.place import Arrays, Place

_FILE = "statistics.arrow"


class Encoding(Model):
    """The target's moments by column, drawn towards those of all rows by `smoothing` rows."""

    predicts: ClassVar[bool] = False
    powers: ClassVar[int]

    smoothing: PositiveFloat = 5.0

    def fit(self, problems: Sequence[Problem], training: Training) -> None:
        if training.target.outputs > 2:
            raise InputError(
                f"models.{training.name}: An encoding needs a number or two classes as its target. "
                "For more classes, stack on a naive_bayes model."
            )
        fit = partial(self._fit, width=self.width(training.widths))
        fit_in_lanes(fit, problems, training, self.memory(training.widths))

    def _fit(self, passes: Passes, *, width: int) -> None:
        shape = len(passes.problems), self.powers
        totals = passes.total(partial(self._sums, width=width, lanes=shape[0] * shape[1]))
        for lane, problem in enumerate(passes.problems):
            sums = totals["sums"].reshape(width, *shape)[:, lane]
            overall = totals["overall"].reshape(shape)[lane]
            prior = overall / overall[0]
            moments = (sums + self.smoothing * prior) / (sums[:, :1] + self.smoothing)
            table = [sums[:, 0] / overall[0], moments[:, 1] - prior[1]]
            if self.powers > 2:
                table.append(np.sqrt(np.maximum(moments[:, 2] - moments[:, 1] ** 2, 0)))
            (problem.place / _FILE).write_arrays({"table": np.array(table, np.float32)})

    def _sums(self, blocks: Blocks, given: Arrays, *, width: int, lanes: int) -> Arrays:
        sums, overall = aligned_zeros(width, lanes), np.zeros(lanes)
        for views, target, weights in blocks:
            powers = np.vander(target, self.powers, increasing=True).astype(np.float32)
            by_row = (weights[:, :, None] * powers[:, None, :]).reshape(-1, lanes)
            add_transposed([views[name].binary() for name in self.inputs], by_row, sums)
            overall += by_row.sum(axis=0, dtype=np.float64)
        return {"sums": sums, "overall": overall}


class CategoryEncoding(Encoding):
    """For each category or cross of its inputs: how common it is, and its mean and spread."""

    kind: Literal["category_encoding"]
    powers: ClassVar[int] = 3

    def check_inputs(self, features: Mapping[str, Feature], models: Mapping[str, Model]) -> None:
        if self.selection:
            raise ValueError("selection: Every category is encoded, so none can be left out.")
        for name in self.inputs:
            if not isinstance(features.get(name), Categories):
                raise ValueError(f"{name!r} is not of the kind 'categories'.")

    def load(self, place: Place, target: Target) -> Fitted:
        share, mean, spread = (place / _FILE).read_arrays()["table"]
        # Shares below one in a million look alike, on a log scale of about unit size.
        commonness = np.log10(share + np.float32(1e-6)) / 2 + 1.5
        table = np.column_stack([commonness, mean, spread])

        def encode(views: Views) -> Matrix:
            inputs = self.select(views)
            pairs = zip(inputs, split_by_view(table, inputs), strict=True)
            return np.hstack([part[view.columns].reshape(view.rows, -1) for view, part in pairs])

        return encode


class TermEncoding(Encoding):
    """For each input: the average, lowest and highest of the mean targets of a row's terms."""

    kind: Literal["term_encoding"]
    powers: ClassVar[int] = 2

    def load(self, place: Place, target: Target) -> Fitted:
        means = (place / _FILE).read_arrays()["table"][1]

        def encode(views: Views) -> Matrix:
            inputs: list[Sparse] = self.select(views)
            pairs = zip(inputs, split_by_view(means, inputs), strict=True)
            return np.hstack([_summarise(view.starts, view.columns, part) for view, part in pairs])

        return encode


@kernel
def _summarise(starts: Offsets, columns: Indices, means: Floats) -> Matrix:
    # Means are measured from that of all rows, so a row without terms gets zeros.
    summary = np.empty((len(starts) - 1, 3), np.float32)
    for row in range(len(summary)):
        total = lowest = highest = np.float32(0)
        for at in span(starts, row):
            mean = means[np.uint32(columns[at])]
            total, lowest, highest = total + mean, min(lowest, mean), max(highest, mean)
        summary[row, 0] = total / max(starts[row + 1] - starts[row], 1)
        summary[row, 1], summary[row, 2] = lowest, highest
    return summary
