"""Which rows validate which models.

Every row belongs to one fold. A split holds one fold out and trains on the others, which also
serve as its inner folds for cross-fitting. With a holdout, fold 0 is the only one ever held out;
in a refit, it is empty.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pydantic import Field

from shardfit.errors import InputError
from shardfit.settings import Role, Settings
from shardfit.tables.hashing import combine, hash_categories, number_bits
from shardfit.tables.values import TEXT, as_category

GAP = -1
"""The fold of rows just before a holdout by time, which are neither trained on nor scored."""
FEWEST_FOLDS, MOST_FOLDS = 3, 20  # it takes one to hold out, and two to cross-fit

_SMALL_TABLE = 50_000
_FOLDS = 5
_INNER_FOLDS = 5
_HOLDOUT = 0.05
_SMALL_HOLDOUT = 0.2
_MOST_HELD_OUT = 100_000
_MOST_SPELLED = 32


@dataclass(frozen=True)
class Scheme:
    """The folds' shares of the rows, and how many of them, from the first, are held out in turn.

    Under validation by time, rows from `cutoff` on are held out. With folds from a column,
    `values` names them.
    """

    shares: tuple[float, ...]
    splits: int
    detail: str = ""
    cutoff: float | None = None
    values: tuple[str, ...] = ()

    @classmethod
    def holding_out(cls, share: float, detail: str = "", cutoff: float | None = None) -> "Scheme":
        return cls((share, *[(1 - share) / _INNER_FOLDS] * _INNER_FOLDS), 1, detail, cutoff)

    def describe(self) -> str:
        kind = f"{self.splits} folds" if self.splits > 1 else f"{self.shares[0]:.1%} holdout"
        return kind + self.detail

    def is_trained_on(self, fold: int) -> bool:
        """Whether any split trains on the fold."""
        return self.splits > 1 or fold > 0


REFIT = Scheme.holding_out(0.0)


class Validation(Settings):
    """A recipe's `[validation]` table. Rows that share `group` stay in one fold.

    Without a group, so do rows that are alike in all of `duplicates`, whatever their ids.
    """

    folds: int | None = Field(None, ge=FEWEST_FOLDS, le=MOST_FOLDS)
    holdout: float | None = Field(None, gt=0, le=0.5)
    group: str | None = None
    duplicates: tuple[str, ...] = ()
    time: str | None = None
    gap_days: float = Field(0, ge=0)
    column: str | None = None
    seed: int = Field(0, ge=0)

    def model_post_init(self, context: object) -> None:
        for first, others in {
            "folds": ["holdout", "time", "column"],
            "column": ["holdout", "time", "group"],
        }.items():
            for other in others:
                if getattr(self, first) and getattr(self, other):
                    raise ValueError(f"Give {first} or {other}, not both.")
        if self.gap_days and not self.time:
            raise ValueError("gap_days goes with time, the column that says when a row arose.")

    @property
    def reads(self) -> Mapping[str, Role]:
        roles: list[tuple[str | None, Role]]
        roles = [(name, "text") for name in (*self.duplicates, self.group, self.column)]
        roles.append((self.time, "date"))
        return {name: role for name, role in roles if name}

    def scheme(self, rows: int, sample: pa.Array | None = None) -> Scheme:
        """`sample` is of the `time` column, or holds every value of the fold `column`."""
        by_group = f" by {self.group}" if self.group else ""
        held = self.holdout or min(_HOLDOUT, _MOST_HELD_OUT / rows)
        if sample is not None and self.column:
            return self._by_column(sorted(set(sample.to_pylist())))
        if sample is not None:
            small = self.holdout is None and rows < _SMALL_TABLE
            return self._by_time(np.asarray(sample), _SMALL_HOLDOUT if small else held)
        if self.folds or (self.holdout is None and rows < _SMALL_TABLE):
            folds = self.folds or _FOLDS
            return Scheme((1 / folds,) * folds, folds, by_group)
        return Scheme.holding_out(held, by_group)

    def folds_of(self, table: pa.Table, keys: Iterable[str], scheme: Scheme) -> NDArray[np.intp]:
        """Each row's fold, from its own values alone. Rows alike in `keys` hash alike."""
        if scheme.values:
            cells = as_category(table[self.column])
            return np.array(pc.index_in(cells, pa.array(scheme.values, TEXT)), np.intp)
        if scheme.cutoff is None:
            return self.assign((table[key] for key in keys), scheme)
        times = table[self.time].to_numpy()
        folds = self.assign((table[key] for key in keys), REFIT)
        folds[times >= scheme.cutoff - self.gap_days] = GAP
        folds[times >= scheme.cutoff] = 0
        return folds

    def assign(self, keys: Iterable[pa.ChunkedArray], scheme: Scheme) -> NDArray[np.intp]:
        keys = list(keys)
        # Spelling numbers out lets a key read either way fold alike, but is slow on a wide row.
        is_wide = len(keys) > _MOST_SPELLED
        by_column = (
            number_bits(key) if is_wide and key.type == pa.float64() else hash_categories(key)
            for key in keys
        )
        hashes = combine(by_column, self.seed)
        return np.searchsorted(np.cumsum(scheme.shares[:-1]), hashes / 2.0**64, side="right")

    def _by_column(self, values: list[str]) -> Scheme:
        if not FEWEST_FOLDS <= len(values) <= MOST_FOLDS or "" in values:
            raise InputError(
                f"validation.column: {self.column!r} must name one of {FEWEST_FOLDS} to "
                f"{MOST_FOLDS} folds in every row. Its values include {values[: MOST_FOLDS + 1]}."
            )
        shares = (1 / len(values),) * len(values)
        return Scheme(shares, len(values), f" from {self.column}", values=tuple(values))

    def _by_time(self, times: NDArray[np.float64], held: float) -> Scheme:
        known = np.sort(times[~np.isnan(times)])
        later = known[known - self.gap_days > known[:1].min(initial=np.inf)]
        if not len(later):
            raise InputError(
                f"validation.time: {self.time!r} has no dates more than {self.gap_days:g} days "
                "apart, so no rows are newer than those to train on."
            )
        cutoff = float(later[-min(len(later), max(1, round(held * len(times))))])
        moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(days=cutoff)
        start = f"{moment:%Y-%m-%d %H:%M}".removesuffix(" 00:00")
        gap = f", after a gap of {self.gap_days:g} days" if self.gap_days else ""
        share = float(np.mean(times >= cutoff))
        return Scheme.holding_out(
            share, f" of the newest rows: {self.time} from {start}{gap}", cutoff
        )
