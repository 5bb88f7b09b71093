"""Ranges around a prediction, by conformal calibration on held-out rows.

A small ridge learns how large an error to expect from a row's categories, its prediction and how
much the models disagree. Held-out errors, each divided by the size expected by a copy that didn't
see it, then say how many times that size a range has to reach.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil
from typing import Self

import numpy as np
import pyarrow as pa

from shardfit.ensemble.weights import Blend
from shardfit.errors import InputError
from shardfit.features.feature import Feature, Rows
from shardfit.features.hashed import Categories
from shardfit.metrics import Numbers
from shardfit.prepare.target import ClassTarget, Target
from shardfit.storage import Arrays, Place

FILE = "_ranges.arrow"
MOST_ROWS = 30_000
_PARTS = 4
_PENALTY = 100.0  # errors are noisy: a category needs about this many rows to get its own size
_LEAST_SIZE = 0.25  # of the mean error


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
        rows = Rows(cleaned)
        crosses = [c for f in features.values() if isinstance(f, Categories) for c in f.columns]
        hashes = [rows.category(cross, seed).hashes for seed, cross in enumerate(crosses)]
        blended = blend(predictions)[:, 0]
        gaps = [w * (predictions[n][:, 0] - blended) ** 2 for n, w in blend.weights.items() if w]
        disagreement = np.sqrt(sum(gaps, np.zeros(len(blended))))
        numbers = np.column_stack([blended, np.abs(blended), disagreement])
        return cls(np.array(hashes, np.uint32).reshape(len(hashes), len(blended)).T, numbers)


@dataclass(frozen=True)
class Ranges:
    state: Arrays

    @classmethod
    def fit(cls, clues: Clues, errors: Numbers) -> Self:
        """`errors` are the sizes of held-out errors on the models' scale, in random order."""
        parts = np.arange(len(errors)) % _PARTS
        ratios = np.empty(len(errors))
        for part in range(min(_PARTS, len(errors))):
            held = parts == part
            ratios[held] = errors[held] / _sizes(_learn(clues, errors, ~held), clues)[held]
        state = _learn(clues, errors, np.ones(len(errors), bool))
        return cls(state | {"ratios": np.sort(ratios).astype(np.float32)})

    @classmethod
    def read(cls, model: Place) -> Self:
        return cls((model / FILE).read_arrays())

    def write(self, model: Place) -> None:
        (model / FILE).write_arrays(self.state)

    def multiple(self, level: float) -> float:
        """How many expected sizes a range must reach to hold this share of the truths."""
        if not 0 < level < 1:
            raise InputError(f"--interval is a share between 0 and 1, such as 0.8, not {level:g}.")
        ratios = self.state["ratios"]
        if (rank := ceil((len(ratios) + 1) * level)) > len(ratios):
            raise InputError(
                f"The run's {len(ratios):,} held-out rows are too few for --interval {level:g}. "
                f"They support up to {np.floor(1e4 * len(ratios) / (len(ratios) + 1)) / 1e4:g}."
            )
        return float(ratios[rank - 1])

    def reach(self, clues: Clues, level: float) -> Numbers:
        return self.multiple(level) * _sizes(self.state, clues)


def check_interval(model: Place, target: Target, level: float | None) -> None:
    """Refuse a range that can't be given, before any rows are read."""
    if level is None:
        return
    if isinstance(target, ClassTarget):
        raise InputError("--interval is for numbers. This run predicts classes.")
    Ranges.read(model).multiple(level)


def _learn(clues: Clues, errors: Numbers, chosen: np.ndarray) -> Arrays:
    from scipy import sparse
    from scipy.sparse.linalg import lsqr

    chosen = chosen if chosen.any() else ~chosen
    categories, numbers, errors = clues.categories[chosen], clues.numbers[chosen], errors[chosen]
    known, columns = np.unique(categories.ravel(), return_inverse=True)
    starts = np.arange(len(errors) + 1) * categories.shape[1]
    one_hot = sparse.csr_array((np.ones(len(columns)), columns, starts), (len(errors), len(known)))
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


def _sizes(state: Arrays, clues: Clues) -> Numbers:
    at = np.searchsorted(state["known"], clues.categories)
    shifts = state["shifts"][at] * (state["known"][at] == clues.categories)
    intercept, least = state["levels"]
    sizes: Numbers = np.maximum(
        intercept + clues.numbers @ state["slopes"] + shifts.sum(axis=1), least
    )
    return sizes
