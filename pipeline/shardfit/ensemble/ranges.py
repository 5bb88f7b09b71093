"""Ranges around a prediction, by conformal calibration on held-out rows.

Two small ridges learn how large an error to expect: one from a row's categories, its prediction
and how much the models disagree, and one from its common categories alone. Held-out errors, each
divided by the size expected by copies that didn't see it, then say how far a range has to reach.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from shardfit.ensemble.weights import Blend
from shardfit.errors import InputError
from shardfit.features.feature import Feature, Rows
from shardfit.features.hashed import Categories
from shardfit.metrics import Numbers
from shardfit.prepare.target import ClassTarget, Target
from shardfit.storage.place import Arrays, Place, nest, unnest

FILE = "_ranges.arrow"
MOST_ROWS = 30_000
_PARTS = 4
_PENALTY = 100.0  # errors are noisy: a category needs about this many rows to get its own size
_LEAST_SIZE = 0.25  # of the mean error
_COMMON = 0.02
_LARGEST_ERROR = 2.5  # times the mean: it is the bulk of a category's errors that sets its range
# Ranges in proportion to the expected error are wider on average than a constant one. These powers
# keep the level in each common category, and follow the rest only as far as makes ranges narrower.
_POWERS = {"fine": 0.4, "common": 0.7}


@dataclass(frozen=True)
class Clues:
    """For each row: the hashes of its categories, and numbers from the models' predictions."""

    categories: np.ndarray
    numbers: Numbers

    @classmethod
    def of(
        cls,
        cleaned: pa.Table,
        features: Mapping[str, Feature],
        predictions: Mapping[str, Numbers],
        blend: Blend,
    ) -> Self:
        blended = blend(predictions)[:, 0]
        gaps = [w * (predictions[n][:, 0] - blended) ** 2 for n, w in blend.weights.items() if w]
        disagreement = np.sqrt(sum(gaps, np.zeros(len(blended))))
        numbers = np.column_stack([blended, np.abs(blended), disagreement])
        return cls(categories_of(cleaned, features, len(blended)), numbers)


def categories_of(cleaned: pa.Table, features: Mapping[str, Feature], count: int) -> np.ndarray:
    crosses = [c for f in features.values() if isinstance(f, Categories) for c in f.columns]
    return Rows(cleaned).categories(crosses).reshape(count, len(crosses))


@dataclass(frozen=True)
class Ranges:
    state: Arrays

    @classmethod
    def fit(
        cls, clues: Clues, errors: Numbers, more: tuple[np.ndarray, Numbers] | None = None
    ) -> Self:
        """`errors` are truth less prediction on the models' scale, in random order.

        `more` are the categories and errors of other rows, by any model that hadn't seen them.
        """
        from_more = more and _learn_common(*more)

        def learn(rows: np.ndarray) -> dict[str, Arrays]:
            categories = clues.categories[rows]
            fine = _learn(categories, clues.numbers[rows], np.abs(errors[rows]))
            return {"fine": fine, "common": from_more or _learn_common(categories, errors[rows])}

        parts, ratios = np.arange(len(errors)) % _PARTS, np.empty(len(errors))
        for part in range(min(_PARTS, len(errors))):
            held = parts == part
            ridges = learn(held if held.all() else ~held)
            own = Clues(clues.categories[held], clues.numbers[held])
            ratios[held] = errors[held] / _sizes(ridges, own)
        # Errors are skewed, so the shortest range isn't centred on the prediction.
        middle = np.median(ratios, keepdims=True)
        reaches: Arrays = {
            "middle": middle,
            "ratios": np.sort(np.abs(ratios - middle)).astype(np.float32),
        }
        return cls(nest(learn(parts >= 0) | {"reach": reaches}))

    @classmethod
    def read(cls, model: Place) -> Self:
        return cls((model / FILE).read_arrays())

    def write(self, model: Place) -> None:
        (model / FILE).write_arrays(self.state)

    def multiple(self, level: float) -> float:
        """How many expected sizes a range must reach to hold this share of the truths."""
        if not 0 < level < 1:
            raise InputError(f"--interval is a share between 0 and 1, such as 0.8, not {level:g}.")
        ratios = self.state["reach/ratios"]
        if (rank := ceil((len(ratios) + 1) * level)) > len(ratios):
            raise InputError(
                f"The run's {len(ratios):,} held-out rows are too few for --interval {level:g}. "
                f"They support up to {np.floor(1e4 * len(ratios) / (len(ratios) + 1)) / 1e4:g}."
            )
        return float(ratios[rank - 1])

    def offsets(self, clues: Clues, level: float) -> tuple[Numbers, Numbers]:
        """What to add to each prediction for the ends of its range, which always holds it."""
        sizes, reach = _sizes(unnest(self.state), clues), self.multiple(level)
        middle = float(self.state["reach/middle"][0])
        return min(middle - reach, 0) * sizes, max(middle + reach, 0) * sizes


def check_interval(model: Place, target: Target, level: float | None) -> None:
    """Refuse a range that can't be given, before any rows are read."""
    if level is None:
        return
    if isinstance(target, ClassTarget):
        raise InputError("--interval is for numbers. This run predicts classes.")
    Ranges.read(model).multiple(level)


def _learn_common(categories: np.ndarray, errors: Numbers) -> Arrays:
    sizes = np.minimum(np.abs(errors), _LARGEST_ERROR * np.abs(errors).mean())
    return _learn(categories, np.zeros((len(errors), 0)), sizes, _COMMON)


def _learn(categories: np.ndarray, numbers: Numbers, errors: Numbers, share: float = 0) -> Arrays:
    """A ridge on the numbers, and on the categories that over this share of the rows have."""
    from scipy import sparse
    from scipy.sparse.linalg import lsqr

    columns, known = pd.factorize(categories.ravel(), sort=True)
    rows = np.bincount(columns, minlength=len(known))
    starts = np.arange(len(errors) + 1) * categories.shape[1]
    one_hot = sparse.csr_array((np.ones(len(columns)), columns, starts), (len(errors), len(known)))
    kept = np.flatnonzero(rows > share * len(errors))
    if len(kept) < len(known):
        known, one_hot = known[kept], one_hot[:, kept]
    centre, spread, mean = numbers.mean(axis=0), numbers.std(axis=0) + 0.01, errors.mean()
    matrix = sparse.hstack([sparse.csr_array((numbers - centre) / spread), one_hot], format="csr")
    weights = lsqr(matrix, errors - mean, _PENALTY**0.5, atol=1e-3, btol=1e-3)[0]
    slopes, shifts = np.split(weights, [len(centre)])
    return {
        # A last entry stands for every category that isn't known.
        "known": np.append(known, np.iinfo(np.uint32).max).astype(np.uint32),
        "shifts": np.append(shifts, 0),
        "slopes": slopes / spread,
        "levels": np.array([mean - centre @ (slopes / spread), _LEAST_SIZE * mean + 1e-9]),
    }


def _sizes(ridges: Mapping[str, Arrays], clues: Clues) -> Numbers:
    sizes = np.ones(len(clues.numbers))
    for name, power in _POWERS.items():
        ridge = ridges[name]
        at = np.searchsorted(ridge["known"], clues.categories)
        shifts = ridge["shifts"][at] * (ridge["known"][at] == clues.categories)
        intercept, least = ridge["levels"]
        sloped = clues.numbers[:, : len(ridge["slopes"])] @ ridge["slopes"]
        sizes *= np.maximum(intercept + sloped + shifts.sum(axis=1), least) ** power
    return sizes
