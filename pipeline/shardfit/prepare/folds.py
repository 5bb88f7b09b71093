"""Which rows validate which models.

Every row belongs to one fold. A split holds one fold out and trains on the others, which also
serve as its inner folds for cross-fitting. With a holdout, fold 0 is the only one ever held out.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import Field

from shardfit.prepare.hashing import hash_strings, scramble
from shardfit.settings import Settings
from shardfit.tables.values import as_category

_SMALL_TABLE = 50_000
_FOLDS = 5
_INNER_FOLDS = 5
_HOLDOUT = 0.05
_MOST_HELD_OUT = 100_000


@dataclass(frozen=True)
class Scheme:
    """The folds' shares of the rows, and how many of them, from the first, are held out in turn."""

    shares: tuple[float, ...]
    splits: int

    def describe(self) -> str:
        return f"{self.splits} folds" if self.splits > 1 else f"{self.shares[0]:.1%} holdout"

    def is_trained_on(self, fold: int) -> bool:
        """Whether any split trains on the fold."""
        return self.splits > 1 or fold > 0


class Validation(Settings):
    """A recipe's `[validation]` table. Rows that share `group` stay in one fold."""

    folds: int | None = Field(None, ge=3, le=20)
    holdout: float | None = Field(None, gt=0, le=0.5)
    group: str | None = None
    seed: int = Field(0, ge=0)

    def model_post_init(self, context: object) -> None:
        if self.folds and self.holdout:
            raise ValueError("Give folds or holdout, not both.")

    def scheme(self, rows: int) -> Scheme:
        if self.folds or (self.holdout is None and rows < _SMALL_TABLE):
            folds = self.folds or _FOLDS
            return Scheme((1 / folds,) * folds, folds)
        held = self.holdout or min(_HOLDOUT, _MOST_HELD_OUT / rows)
        return Scheme((held, *[(1 - held) / _INNER_FOLDS] * _INNER_FOLDS), 1)

    def assign(self, keys: Iterable[pa.ChunkedArray], scheme: Scheme) -> NDArray[np.intp]:
        """Each row's fold, from its own values alone."""
        hashes = np.zeros(1, np.uint64)
        for key in keys:
            hashes = scramble(hashes ^ hash_strings(as_category(key)), self.seed)
        return np.searchsorted(np.cumsum(scheme.shares[:-1]), hashes / 2.0**64, side="right")
