"""The cleaning step that straightens long tails."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
import pyarrow as pa
from pydantic import Field

from shardfit.metrics import Numbers
from shardfit.prepare.step import Columns, EachColumn, LearnedStep
from shardfit.prepare.summaries import Sample, matrix_of

# Within this range neither tail is ever flattened to a constant, nor raised past its square.
_POWERS = np.linspace(0, 2, 41)
_FITTED_ROWS = 20_000


def yeo_johnson(numbers: Numbers, power: Numbers | float) -> Numbers:
    """For numbers from 0 up, this is the Box-Cox transform of 1 more than each."""
    logs = np.log1p(np.abs(numbers))
    powers = np.where(numbers < 0, 2 - power, power)
    bent = np.where(powers == 0, logs, np.expm1(logs * powers) / np.where(powers == 0, 1, powers))
    return np.asarray(np.copysign(bent, numbers))


class Unskew(EachColumn, LearnedStep):
    """The likeliest Yeo-Johnson transform of each column that is more skewed than `above`."""

    takes = gives = "number"

    step: Literal["unskew"]
    above: float = Field(0.5, ge=0)
    suffix: str = ""

    @property
    def ending(self) -> str:
        return self.suffix

    def summarise(self, table: pa.Table) -> list[Sample]:
        return [Sample.known(table, name, room=_FITTED_ROWS) for name in self.columns]

    def merge(self, summaries: Sequence[list[Sample]]) -> list[Sample]:
        return [Sample.merged(parts) for parts in zip(*summaries, strict=True)]

    def finish(self, summary: list[Sample]) -> pa.Table:
        return pa.table({"power": [self._power(sample.values[:, 0]) for sample in summary]})

    def bind(self, state: pa.Table) -> Callable[[pa.Table], Columns]:
        powers = state["power"].to_numpy()

        def unskew(table: pa.Table) -> Columns:
            bent = yeo_johnson(matrix_of(table, self.columns), powers).T
            return {name + self.suffix: pa.array(bent[at]) for at, name in enumerate(self.columns)}

        return unskew

    def _power(self, numbers: Numbers) -> float:
        if not len(numbers) or not (spread := numbers.std()):
            return 1.0
        if abs(np.mean(((numbers - numbers.mean()) / spread) ** 3)) <= self.above:
            return 1.0
        stretch = np.copysign(np.log1p(np.abs(numbers)), numbers).mean()
        with np.errstate(all="ignore"):
            spreads = np.log([yeo_johnson(numbers, power).std() for power in _POWERS])
        likelihoods = np.where(np.isfinite(spreads), (_POWERS - 1) * stretch - spreads, -np.inf)
        return float(_POWERS[likelihoods.argmax()])
