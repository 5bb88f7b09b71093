"""A run's score on a table: overall, by segment, and beside another run's."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce
from operator import add
from typing import Self

import numpy as np
import pyarrow as pa

from shardfit.errors import InputError
from shardfit.metrics import Metric, Numbers

LOTS = 100
"""Rows are dealt into lots by hash, so two runs' totals pair up without keeping any row."""
_MOST_SEGMENTS = 10_000
_CONFIDENCE = 0.95


@dataclass(frozen=True)
class Errors:
    """`bias` is the mean of prediction less truth, in the target's own units.

    `relative_bias` is how far the predictions' sum is from the true one. `log_bias` is the mean
    error between logarithms, for RMSLE. Classes have none of these.
    """

    rows: int
    score: float
    bias: float | None
    relative_bias: float | None
    log_bias: float | None


@dataclass(frozen=True)
class Comparison:
    """`difference` is this run's score less the other's, with its 95% confidence interval."""

    run: str
    score: float
    difference: float
    low: float
    high: float
    verdict: str
    trained_on: int | None
    segments: dict[str, Errors]


@dataclass(frozen=True)
class Evaluation(Errors):
    """`rows` were scored. `filtered` failed the recipe's `keep`; `set_aside` had no target.

    `trained_on` of the table's rows were in the training table; an exported model can't tell.
    """

    metric: str
    filtered: int
    set_aside: int
    trained_on: int | None
    warnings: list[str]
    segments: dict[str, Errors]
    against: Comparison | None = None


@dataclass(frozen=True)
class Sums:
    """The metric's totals; then rows, weight, and the weighted truth, error and log error."""

    totals: Numbers
    moments: Numbers

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(self.totals + other.totals, self.moments + other.moments)


@dataclass(frozen=True)
class Judge:
    """A metric, and the threshold at which a run chooses a class."""

    metric: Metric
    threshold: float | None

    def sums(self, truth: Numbers, predicted: Numbers, weights: Numbers) -> Sums:
        errors = predicted[:, 0] - truth
        logs = self.metric.transform == "log1p"
        log_errors = np.log1p(predicted[:, 0]) - np.log1p(truth) if logs else errors
        weighted = weights @ np.column_stack([np.ones(len(truth)), truth, errors, log_errors])
        return Sums(self.metric.totals(truth, predicted, weights), np.append(len(truth), weighted))

    def score(self, totals: Numbers) -> float:
        return self.metric.score(totals, self.threshold)

    def errors(self, sums: Sums) -> Errors:
        rows, weight, truth, error, log_error = sums.moments.tolist()
        if self.metric.task == "classification":
            return Errors(int(rows), self.score(sums.totals), None, None, None)
        log_bias = log_error / weight if self.metric.transform == "log1p" else None
        relative = error / truth if truth > 0 else None
        return Errors(int(rows), self.score(sums.totals), error / weight, relative, log_bias)


@dataclass
class Tally:
    """Sums by lot and by segment. Those of partitions add up."""

    judge: Judge
    lots: dict[int, Sums] = field(default_factory=dict)
    segments: dict[str, Sums] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        judge: Judge,
        scored: tuple[Numbers, Numbers, Numbers],
        lots: np.ndarray,
        segments: pa.Array | None,
    ) -> Self:
        """`scored` are the rows' truth, predictions and weights."""

        def by(groups: np.ndarray) -> Iterator[tuple[int, Sums]]:
            order = np.argsort(groups, kind="stable")
            present, starts = np.unique(groups[order], return_index=True)
            for group, rows in zip(present.tolist(), np.split(order, starts[1:]), strict=False):
                yield group, judge.sums(*(column[rows] for column in scored))

        tally = cls(judge, dict(by(lots)))
        if segments is not None:
            encoded = segments.dictionary_encode()
            names = _few_enough(encoded.dictionary).to_pylist()
            tally.segments = {names[at]: sums for at, sums in by(np.asarray(encoded.indices))}
        return tally

    def extend(self, other: Self) -> None:
        for lot, sums in other.lots.items():
            self.lots[lot] = self.lots[lot] + sums if lot in self.lots else sums
        for name, sums in other.segments.items():
            self.segments[name] = self.segments[name] + sums if name in self.segments else sums
        _few_enough(self.segments)

    @property
    def whole(self) -> Sums:
        return reduce(add, self.lots.values())

    def by_segment(self) -> dict[str, Errors]:
        """Largest first. A segment whose rows all weigh nothing has no score."""
        largest = sorted(self.segments.items(), key=lambda item: (-item[1].moments[0], item[0]))
        return {name: self.judge.errors(sums) for name, sums in largest if sums.moments[1]}


def compare(new: Tally, old: Tally, old_name: str, trained_on: int | None) -> Comparison:
    """The paired difference, with a jackknife over the lots for its interval."""
    from scipy.special import stdtrit

    rows = [{lot: sums.moments[0] for lot, sums in each.lots.items()} for each in (new, old)]
    if rows[0] != rows[1]:
        raise InputError(
            f"The runs score different rows: {sum(rows[0].values()):,.0f} and, for {old_name}, "
            f"{sum(rows[1].values()):,.0f}. Compare them on rows that both recipes keep."
        )
    if (lots := len(new.lots)) < 2:
        raise InputError("There are too few rows, or groups of rows, to compare two runs on.")
    new_whole, old_whole = new.whole.totals, old.whole.totals
    without_each = [
        new.judge.score(new_whole - new.lots[lot].totals)
        - old.judge.score(old_whole - old.lots[lot].totals)
        for lot in new.lots
    ]
    old_score = old.judge.score(old_whole)
    difference = new.judge.score(new_whole) - old_score
    margin = float(
        stdtrit(lots - 1, (1 + _CONFIDENCE) / 2) * np.std(without_each) * (lots - 1) ** 0.5
    )
    is_better = (difference > 0) == new.judge.metric.higher_is_better
    verdict = (
        "no clear difference" if abs(difference) <= margin else "better" if is_better else "worse"
    )
    low, high = difference - margin, difference + margin
    return Comparison(
        old_name, old_score, difference, low, high, verdict, trained_on, old.by_segment()
    )


def _few_enough(segments: "pa.Array | dict[str, Sums]") -> pa.Array:
    if len(segments) > _MOST_SEGMENTS:
        raise InputError(f"--by makes more than {_MOST_SEGMENTS:,} segments. Use a coarser column.")
    return segments
