"""The target as models learn it: a standardised number, or a class's position.

A model gives a row of outputs for each row, which the target decodes into a prediction: the
value in the user's units, or a probability for each class.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardfit.errors import InputError, suggest
from shardfit.metrics import Numbers
from shardfit.prepare.moments import Moments

MOST_CLASSES = 500
_FEWEST_TO_LEARN = 5
_LEAST_PROBABILITY = 1e-6


@dataclass(frozen=True)
class Transform:
    forward: Callable[[Numbers], Numbers]
    back: Callable[[Numbers], Numbers]
    takes_negatives: bool


TRANSFORMS = {
    "none": Transform(np.positive, np.positive, takes_negatives=True),
    "log1p": Transform(np.log1p, np.expm1, takes_negatives=False),
    "sqrt": Transform(np.sqrt, np.square, takes_negatives=False),
}


@dataclass(frozen=True)
class NumberTarget:
    """`moments` are those of the transformed target, on training rows."""

    transform: str
    moments: Moments

    @classmethod
    def of(cls, cells: pa.ChunkedArray, weights: Numbers, transform: str) -> Self:
        return cls(transform, Moments.of(TRANSFORMS[transform].forward(cells.to_numpy()), weights))

    def __add__(self, other: Self) -> Self:
        return type(self)(self.transform, self.moments + other.moments)

    @property
    def outputs(self) -> int:
        return 1

    @property
    def weight(self) -> float:
        return self.moments.count

    @property
    def baseline(self) -> Numbers:
        """The outputs that predict the mean."""
        return np.zeros(1)

    @property
    def only_value(self) -> str | None:
        same = self.moments.low == self.moments.high
        return f"{self.decode(self.baseline)[0]:g}" if same else None

    def on_scale_of(self, earlier: Self) -> Self:
        """With this range, but the encoding that an earlier blend's weights are for."""
        moments = replace(earlier.moments, low=self.moments.low, high=self.moments.high)
        return type(self)(self.transform, moments)

    def column_names(self, name: str) -> list[str]:
        return [name]

    def truth(self, cells: pa.ChunkedArray) -> Numbers:
        return np.asarray(cells)

    def encode(self, values: Numbers) -> Numbers:
        transformed = TRANSFORMS[self.transform].forward(values)
        return (transformed - self.moments.mean) / self.moments.scale

    def decode(self, outputs: NDArray[Any]) -> Numbers:
        """Back in the user's units, and within the range that training saw."""
        transformed = outputs.astype(np.float64) * self.moments.scale + self.moments.mean
        within = np.clip(transformed, self.moments.low, self.moments.high)
        return TRANSFORMS[self.transform].back(within)


@dataclass(frozen=True)
class ClassTarget:
    """Each class's rows and weight in training. A class met only in held-out rows has none."""

    rows: dict[str, int]
    weights: dict[str, float]

    @classmethod
    def of(cls, cells: pa.ChunkedArray, weights: Numbers) -> Self:
        table = pa.table({"label": cells, "weight": weights, "counts": weights > 0})
        sums = table.group_by("label", use_threads=False).aggregate(
            [("counts", "sum"), ("weight", "sum")]
        )
        labels = sums["label"].to_pylist()
        rows, totals = (sums[name].to_pylist() for name in ("counts_sum", "weight_sum"))
        return cls(dict(zip(labels, rows, strict=True)), dict(zip(labels, totals, strict=True)))

    def __post_init__(self) -> None:
        if len(self.rows) > MOST_CLASSES:
            raise InputError(
                f"The target has more than {MOST_CLASSES} classes, which is the limit. If it is a "
                "quantity, choose a metric such as rmse; if not, merge its rare classes."
            )

    def __add__(self, other: Self) -> Self:
        rows, weights = Counter(self.rows), Counter(self.weights)
        rows.update(other.rows)
        weights.update(other.weights)
        return type(self)(dict(rows), dict(weights))

    def in_order(self, positive: str | None) -> Self:
        """Numbers by size and then text, with the `positive` class last."""
        if positive is not None and positive not in self.rows:
            raise InputError(
                f"positive: No row is of class {positive!r}. {suggest(positive, self.rows)}"
            )
        labels = sorted(self.rows, key=lambda label: (label == positive, _size(label), label))
        rows = {label: self.rows[label] for label in labels}
        return type(self)(rows, {label: self.weights[label] for label in labels})

    @property
    def labels(self) -> list[str]:
        return list(self.rows)

    @property
    def outputs(self) -> int:
        return len(self.rows)

    @property
    def weight(self) -> float:
        return sum(self.weights.values())

    @property
    def baseline(self) -> Numbers:
        """The classes' shares, as if each had half a row more."""
        half_row = self.weight / sum(self.rows.values()) / 2
        weights = np.array(list(self.weights.values())) + half_row
        shares: Numbers = weights / weights.sum()
        return shares

    @property
    def only_value(self) -> str | None:
        seen = [label for label, rows in self.rows.items() if rows]
        return repr(seen[0]) if len(seen) == 1 else None

    def on_scale_of(self, earlier: Self) -> Self:
        return self

    def column_names(self, name: str) -> list[str]:
        return [f"{name}_{label}" for label in self.rows]

    def truth(self, cells: pa.ChunkedArray) -> Numbers:
        positions = pc.index_in(cells, pa.array(self.labels, cells.type)).fill_null(-1)
        return np.asarray(positions, np.float64)

    def encode(self, values: Numbers) -> Numbers:
        return values

    def decode(self, outputs: NDArray[Any]) -> Numbers:
        """Probabilities that add up to 1, where a class too rare to learn keeps its share."""
        rare = np.array(list(self.rows.values())) < _FEWEST_TO_LEARN
        rare &= (~rare).sum() > 1
        fixed = self.baseline * rare
        learned = np.maximum(outputs.astype(np.float64), _LEAST_PROBABILITY) * ~rare
        probabilities: Numbers = fixed + learned * (1 - fixed.sum()) / learned.sum(
            -1, keepdims=True
        )
        return probabilities


Target = NumberTarget | ClassTarget


def _size(label: str) -> float:
    is_number = label.removeprefix("-").replace(".", "", 1).isdecimal()
    return float(label) if is_number else np.inf
