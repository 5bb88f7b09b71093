"""Count and target encodings.

They read the target, so they are models: like any model that another stacks on, they are
cross-fitted, and no training row ever sees an encoding that includes itself.
"""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar, Literal

import numpy as np
from pydantic import PositiveFloat

from shardfit.features.blocks import Views
from shardfit.features.sparse import Sparse, split_by_view
from shardfit.jit import Floats, Indices, Matrix, Offsets, kernel, span
from shardfit.models.model import Fitted, Model, Problem, Training
from shardfit.models.passes import Blocks, Passes, fit_in_lanes
from shardfit.models.products import add_transposed, aligned_zeros
from shardfit.storage import Arrays, Place

_FILE = "statistics.arrow"


class Encoding(Model):
    """The target's moments by column, drawn towards those of all rows by `smoothing` rows."""

    predicts: ClassVar[bool] = False
    powers: ClassVar[int]

    smoothing: PositiveFloat = 5.0

    def fit(self, problems: Sequence[Problem], training: Training) -> None:
        fit = partial(self._fit, width=self.width(training.widths))
        fit_in_lanes(fit, problems, training, self.memory(training.widths))

    def _fit(self, passes: Passes, *, width: int) -> None:
        sums = passes.total(partial(self._sums, width=width, lanes=len(passes.rows)))["sums"]
        for lane, problem in enumerate(passes.problems):
            count, *totals = sums.reshape(width, len(passes.rows), self.powers)[:, lane].T
            # The target is standardised, so over all rows its mean is 0 and its mean square 1.
            moments = [
                (total + prior * self.smoothing) / (count + self.smoothing)
                for prior, total in enumerate(totals)
            ]
            table = np.column_stack([count / problem.rows, *moments]).astype(np.float32)
            (problem.place / _FILE).write_arrays({"table": table})

    def _sums(self, blocks: Blocks, given: Arrays, *, width: int, lanes: int) -> Arrays:
        sums = aligned_zeros(width, lanes * self.powers)
        for views, target, mask in blocks:
            by_row = np.kron(mask, np.vander(target, self.powers, increasing=True))
            add_transposed(
                [views[name].binary() for name in self.inputs], by_row.astype("f4"), sums
            )
        return {"sums": sums}


class CategoryEncoding(Encoding):
    """For each category or cross of its inputs: how common it is, and its mean and spread."""

    kind: Literal["category_encoding"]
    powers: ClassVar[int] = 3

    def load(self, place: Place) -> Fitted:
        share, mean, square = (place / _FILE).read_arrays()["table"].T
        # Shares below one in a million look alike, on a log scale of about unit size.
        commonness = np.log10(share + np.float32(1e-6)) / 2 + 1.5
        table = np.column_stack([commonness, mean, np.sqrt(np.maximum(square - mean**2, 0))])

        def encode(views: Views) -> Matrix:
            inputs = self.select(views)
            pairs = zip(inputs, split_by_view(table, inputs), strict=True)
            return np.hstack([part[view.columns].reshape(view.rows, -1) for view, part in pairs])

        return encode


class TermEncoding(Encoding):
    """For each input: the average, lowest and highest of the mean targets of a row's terms."""

    kind: Literal["term_encoding"]
    powers: ClassVar[int] = 2

    def load(self, place: Place) -> Fitted:
        means = np.ascontiguousarray((place / _FILE).read_arrays()["table"][:, 1])

        def encode(views: Views) -> Matrix:
            inputs: list[Sparse] = self.select(views)
            pairs = zip(inputs, split_by_view(means, inputs), strict=True)
            return np.hstack([_summarise(view.starts, view.columns, part) for view, part in pairs])

        return encode


@kernel
def _summarise(starts: Offsets, columns: Indices, means: Floats) -> Matrix:
    # Starting from 0, the mean of all rows, makes an unseen term the same as an absent one.
    summary = np.empty((len(starts) - 1, 3), np.float32)
    for row in range(len(summary)):
        total = lowest = highest = np.float32(0)
        for at in span(starts, row):
            mean = means[np.uint32(columns[at])]
            total, lowest, highest = total + mean, min(lowest, mean), max(highest, mean)
        summary[row, 0] = total / max(starts[row + 1] - starts[row], 1)
        summary[row, 1], summary[row, 2] = lowest, highest
    return summary
